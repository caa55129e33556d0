#include "backend/cuda/kernels/launch.cuh"
#include "backend/cuda/kernels/words.cuh"

namespace tenfold::cuda::kernels {
namespace {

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
/// are known without reading them, so the warp finds 32 at a time, and has `Depth` loads in flight.
template <typename Word, int Length, int Depth>
__device__ void follow(const CyclePlan& plan, CyclePlan::Term term, unsigned start, Index offset, int available, bool marked) {
  Piece<Word, Length> closing{};
  if (!marked) closing.load(plan.vector(start) + offset, available);
  unsigned filled = start;
  for (int steps = 32; steps == 32;) {
    // Lane i fills `hole` from `source` at step i.
    unsigned hole = 0;
    unsigned source = start;
    unsigned place = filled;
    for (unsigned step = 0; step < 32; ++step) {
      if (threadIdx.x == step) hole = place;
      place = __reduce_add_sync(all_lanes, term.of(place));
      if (threadIdx.x == step) source = place;
      if (place == start) break;
    }
    const unsigned ends = __ballot_sync(all_lanes, marked ? plan.is_mark(source) : source == start);
    steps = ends == 0 ? 32 : __ffs(ends) - 1;
    if (marked && threadIdx.x <= steps && offset == threadIdx.x * sizeof(Word)) {
      atomicOr(plan.visited + hole / 32, 1U << (hole % 32));
    }
    if (marked && steps < 32) closing.load(plan.saved_vector(__shfl_sync(all_lanes, source, steps)) + offset, available);
    for (int first = 0; first < steps; first += Depth) {
      Piece<Word, Length> pieces[Depth] = {};
#pragma unroll
      for (int i = 0; i < Depth; ++i) {
        pieces[i].load(plan.vector(__shfl_sync(all_lanes, source, first + i)) + offset, first + i < steps ? available : 0);
      }
#pragma unroll
      for (int i = 0; i < Depth; ++i) {
        pieces[i].store(plan.vector(__shfl_sync(all_lanes, hole, first + i)) + offset, first + i < steps ? available : 0);
      }
    }
    filled = steps == 32 ? place : __shfl_sync(all_lanes, hole, steps);
  }
  closing.store(plan.vector(filled) + offset, available);
}

/// A block is one warp, so that a long chain keeps no other from being replaced.
template <typename Word, int Length, int Depth>
__global__ void __launch_bounds__(32) move_pieces(const __grid_constant__ CyclePlan plan, Phase phase, Index tasks, Divisor pieces) {
  Index task = blockIdx.x;
  const Index first = pieces.split(task) * 32 * Length + threadIdx.x;
  const Index offset = first * sizeof(Word);
  const auto available = static_cast<int>(min(plan.length - first, Index{32 * Length}));
  if (task >= tasks) return;
  if (phase == Phase::save) {
    Piece<Word, Length> piece{};
    piece.load(plan.vector(plan.mark(task)) + offset, available);
    piece.store(plan.saved_vector(plan.mark(task)) + offset, available);
  return;
  }
  // First vectors crowd at low places, so a task takes candidates from the whole range.
  const bool marked = phase == Phase::chains;
  const Index candidate = marked ? plan.mark(task) : task + threadIdx.x * tasks;
  const bool starts = marked ? threadIdx.x == 0 : candidate < plan.count && plan.leads(candidate);
  const unsigned found_all = __ballot_sync(all_lanes, starts);
  if (found_all == 0) return;
  CyclePlan::Term term;
  for (int i = 0; i < plan.order; ++i) {
    if (i == threadIdx.x) term = plan.terms[i];
  }
  for (unsigned found = found_all; found != 0; found &= found - 1) {
    follow<Word, Length, Depth>(plan, term, __shfl_sync(all_lanes, candidate, __ffs(found) - 1), offset, available, marked);
  }
}

template <typename Word, int Length, int Depth>
void run(const Queue& queue, const CyclePlan& plan, Phase phase) {
  const Index pieces = ceil_div(plan.length, 32 * Length);
  const Index tasks = phase == Phase::cycles ? ceil_div(plan.count, 32) : plan.marks;
  launch(queue, move_pieces<Word, Length, Depth>, {std::max<Index>(tasks * pieces, 1), 32}, plan, phase, tasks,
         Divisor(pieces));
}

}  // namespace

void prepare(const CyclePlan& plan) {
}

void move_vectors(const Queue& queue, const CyclePlan& plan) {
  check(cudaMemsetAsync(plan.visited, 0, CyclePlan::least_scratch(plan.count), queue.stream), "clear memory");
  with_words(plan.word, [&]<typename Word>(Word) {
    constexpr int length = sizeof(Word) < 4 ? 4 : 16 / sizeof(Word);
    for (const Phase phase : {Phase::save, Phase::chains, Phase::cycles}) {
      const char* v = getenv(phase == Phase::cycles ? "TF_CYC" : "TF_CHAIN");
      const int shape = plan.length <= 32 * length ? 0 : v ? atoi(v) : 1;
      (shape == 0 ? run<Word, length, 8> : shape == 1 ? run<Word, 2 * length, 4> : run<Word, 2 * length, 8>)(queue, plan, phase);
    }
  });
}

}  // namespace tenfold::cuda::kernels
