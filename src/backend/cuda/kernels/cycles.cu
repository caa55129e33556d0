#include "backend/cuda/kernels/launch.cuh"
#include "backend/cuda/kernels/words.cuh"

namespace tenfold::cuda::kernels {
namespace {

constexpr int most_warps = 4;

enum class Phase : std::uint8_t { save, chains, cycles };

/// One lane's part of the piece of a vector that a warp moves. It has `available` words from its first on.
template <typename Word, int Length>
struct Piece {
  __device__ void load(const std::byte* first, int available) {
#pragma unroll
    for (int i = 0; i < Length; ++i) {
      if (32 * i < available) words[i] = reinterpret_cast<const Word*>(first)[32 * i];
    }
  }

  __device__ void store(std::byte* first, int available) const {
#pragma unroll
    for (int i = 0; i < Length; ++i) {
      if (32 * i < available) reinterpret_cast<Word*>(first)[32 * i] = words[i];
    }
  }

  Word words[Length];
};

/// Fills `start` from its source, that from its own, and so on to a mark, or else back to `start`. The places ahead
/// are known without reading them, so a warp finds 32 at a time, with a term in each lane, and keeps loads in flight.
template <typename Word, int Length>
__device__ void follow(const CyclePlan& plan, CyclePlan::Term term, unsigned start, Index offset, int available,
                       bool marked) {
  constexpr int in_flight = 8;
  const int lane = threadIdx.x % 32;
  const auto vector_in = [&](unsigned places, int of_lane) {
    return plan.vector(__shfl_sync(all_lanes, places, of_lane)) + offset;
  };
  Piece<Word, Length> closing{};
  if (!marked) closing.load(plan.vector(start) + offset, available);
  unsigned unfilled = start;
  for (int steps = 32; steps == 32;) {
    // Lane i notes that step i fills `hole` from `source`.
    unsigned hole = 0;
    unsigned source = start;
    unsigned place = unfilled;
    for (int step = 0; step < 32; ++step) {
      if (lane == step) hole = place;
      place = __reduce_add_sync(all_lanes, term.of(place));
      if (lane == step) source = place;
      if (place == start) break;
    }
    const unsigned ends = __ballot_sync(all_lanes, marked ? plan.is_mark(source) : source == start);
    steps = ends == 0 ? 32 : __ffs(ends) - 1;
    if (marked && lane <= steps && offset == lane * sizeof(Word)) atomicOr(plan.visited + hole / 32, 1U << (hole % 32));
    if (marked && steps < 32)
      closing.load(plan.saved_vector(__shfl_sync(all_lanes, source, steps)) + offset, available);
    for (int first = 0; first < steps; first += in_flight) {
      Piece<Word, Length> pieces[in_flight] = {};
#pragma unroll
      for (int i = 0; i < in_flight; ++i)
        pieces[i].load(vector_in(source, first + i), first + i < steps ? available : 0);
      __syncthreads();  // keeps neighbouring pieces together, so that the sectors they share are fetched once
#pragma unroll
      for (int i = 0; i < in_flight; ++i)
        pieces[i].store(vector_in(hole, first + i), first + i < steps ? available : 0);
    }
    unfilled = steps == 32 ? place : __shfl_sync(all_lanes, hole, steps);
  }
  closing.store(plan.vector(unfilled) + offset, available);
}

/// A block has one task, so that a long chain keeps no other from being replaced. Its warps take neighbouring pieces.
template <typename Word, int Length>
__global__ void __launch_bounds__(32 * most_warps)
    move_pieces(const __grid_constant__ CyclePlan plan, Phase phase, Index tasks, Divisor blocks_per_task) {
  const int lane = threadIdx.x % 32;
  Index task = blockIdx.x;
  const Index first = (blocks_per_task.split(task) * blockDim.x + threadIdx.x - lane) * Length + lane;
  const Index offset = first * sizeof(Word);
  const auto available = static_cast<int>(min(plan.length - first, Index{32 * Length}));
  if (phase == Phase::save) {
    Piece<Word, Length> piece{};
    piece.load(plan.vector(plan.mark(task)) + offset, available);
    return piece.store(plan.saved_vector(plan.mark(task)) + offset, available);
  }
  // First vectors crowd at low places, so a task takes candidates from the whole range.
  const bool marked = phase == Phase::chains;
  const Index candidate = marked ? plan.mark(task) : task + lane * tasks;
  unsigned starts = __ballot_sync(all_lanes, marked ? lane == 0 : candidate < plan.count && plan.leads(candidate));
  CyclePlan::Term term;
  for (int i = 0; starts != 0 && i < plan.order; ++i) {
    if (i == lane) term = plan.terms[i];
  }
  for (; starts != 0; starts &= starts - 1) {
    follow<Word, Length>(plan, term, __shfl_sync(all_lanes, candidate, __ffs(starts) - 1), offset, available, marked);
  }
}

/// Calls body(kernel, warps for each vector).
template <typename Body>
void with_kernel(const CyclePlan& plan, const Body& body) {
  with_words(plan.word, [&]<typename Word>(Word) {
    constexpr int length = sizeof(Word) < 4 ? 4 : 16 / sizeof(Word);
    plan.length <= 32 * length ? body(move_pieces<Word, length>, 1)
                               : body(move_pieces<Word, 2 * length>, ceil_div(plan.length, 64 * length));
  });
}

}  // namespace

void prepare(const CyclePlan& plan) {
  with_kernel(plan, [](auto kernel, Index /*warps*/) {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel), "load a kernel");
  });
}

void move_vectors(const Queue& queue, const CyclePlan& plan) {
  check(cudaMemsetAsync(plan.visited, 0, CyclePlan::least_scratch(plan.count), queue.stream), "clear memory");
  with_kernel(plan, [&](auto kernel, Index warps) {
    const Index blocks = ceil_div(warps, most_warps);
    for (const Phase phase : {Phase::save, Phase::chains, Phase::cycles}) {
      const Index tasks = phase == Phase::cycles ? ceil_div(plan.count, 32) : plan.marks;
      if (tasks == 0) continue;
      launch(queue, kernel, {tasks * blocks, static_cast<int>(32 * ceil_div(warps, blocks))}, plan, phase, tasks,
             Divisor(blocks));
    }
  });
}

}  // namespace tenfold::cuda::kernels
