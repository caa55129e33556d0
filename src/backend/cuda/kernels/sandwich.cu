// Sums of products of three matrices of up to 64 × 64. A group of four warps keeps one middle matrix while the outer
// ones stream past, and the product of the first two goes from its registers straight into the next product.

#include <algorithm>
#include <cmath>

#include "backend/cuda/kernels/half_tiles.cuh"
#include "backend/cuda/kernels/packet_ring.cuh"

namespace tenfold::cuda::kernels {
namespace {

constexpr int groups = 2;
constexpr int threads = groups * group_threads;
constexpr int resident = 2;

/// One matrix, padded with zeros.
template <int Planes>
struct Packet {
  HalfTile<tile_side, Planes> tile;
  float scale;
};

/// The stacks that one launch packs, one after the other.
struct Stacks {
  struct One {
    const float* data;
    Index member_stride;
    Divisor count;
    int rows, columns;
    Index end;
  };

  One list[4];
};

template <typename Work>
struct Share {
  const Work& work;
  Index number;
};

/// The work whose blocks this one is among, and its number there.
template <typename Work>
__device__ Share<Work> find_share(const Work* list) {
  Index first = 0;
  while (blockIdx.x >= list->end) first = list++->end;
  return {*list, blockIdx.x - first};
}

/// Also clears the counters.
template <int Planes>
__global__ void __launch_bounds__(256)
    pack_matrices(const __grid_constant__ Stacks stacks, Packet<Planes>* packets, unsigned* counters, Index count) {
  for (Index i = thread_index(); i < count; i += thread_count()) counters[i] = 0;
  const auto [stack, number] = find_share(stacks.list);
  Index member = number;
  const Index index = stack.count.split(member);
  const float* matrix = stack.data + member * stack.member_stride + index * stack.rows * stack.columns;
  const int octet = threadIdx.x % 8;
  float values[2][8];
  float largest = 0;
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const int row = threadIdx.x / 8 + i / 8 * 32;
    const int column = 8 * octet + i % 8;
    values[i / 8][i % 8] = row < stack.rows && column < stack.columns ? matrix[row * stack.columns + column] : 0;
    largest = fmaxf(largest, fabsf(values[i / 8][i % 8]));
  }
  const HalfScale scale(block_largest(largest));
  Packet<Planes>& packet = packets[blockIdx.x];
#pragma unroll
  for (int i = 0; i < 2; ++i) packet.tile.store(threadIdx.x / 8 + 32 * i, octet, values[i], scale.up);
  if (threadIdx.x == 0) packet.scale = scale.down;
}

/// Where a stack's packets start, and how far apart its members' are.
struct Packed {
  Index first;
  Index member_stride;
};

/// One sum. Its blocks are numbered by (member, part of the sum, middle matrices).
struct Problem {
  Packed left, middle, right;
  float* out;
  const float* offsets;
  Index offsets_stride;
  Index count, steps;
  Divisor blocks_across, parts;
  int rows, columns;
  bool transposed;

  /// Where its blocks end. If it has parts, where their sums start, and the counters of those that are done.
  Index end, first_part, first_counter;
};

/// A block's sums, as its threads hold them.
struct Part {
  float4 strips[8][threads];
};

struct Problems {
  Problem list[3];
  Part* parts;
  unsigned* counters;
};

template <int Planes>
struct Shared {
  Slot<Packet<Planes>> middles[groups];
  PacketRing<Packet<Planes>, 8 / Planes> ring;
  PhaseBarrier loaded;
};

/// Adds up the `count` steps that start at `left` and `right`.
template <bool Transposed, int Planes>
__device__ void sum_steps(float (&sums)[8][4], Shared<Planes>& shared, const Packet<Planes>* left_packets,
                          const Packet<Planes>* right_packets, unsigned count) {
  auto& ring = shared.ring;
  const auto fill = [&](unsigned number) {
    if (threadIdx.x == 0 && number < 2 * count)
      ring.fill(number, (number % 2 == 0 ? left_packets : right_packets) + number / 2);
    __syncwarp();
  };
  for (unsigned number = 0; number < ring.lead; ++number) fill(number);
  shared.loaded.await(0);
  const Packet<Planes>& middle = shared.middles[__shfl_sync(all_lanes, threadIdx.x / group_threads, 0)].packet;

#pragma unroll 1
  for (unsigned number = 0; number < 2 * count; number += 2) {
    float inner[8][4];
    const Packet<Planes>& left = ring.await(number);
    const float left_scale = left.scale;
    for_half_products<Planes>([&](int left_plane, int right_plane, int step, int add) {
      half_mma<Transposed, true>(inner, left.tile.template describe<Transposed>(left_plane, step),
                                 middle.tile.template describe<true>(right_plane, step), add);
    });
    fill(number + ring.lead);
    await_group_mma(inner);
    ring.release(number);

    HalfRows<Planes> rows;
    rows.assign([&](int strip, int i) { return inner[strip][i]; });
    const Packet<Planes>& right = ring.await(number + 1);
    const float right_scale = right.scale;
    for (float& scale : rows.scales) scale = scale * left_scale * middle.scale;
    rows.template multiply<Transposed>(right.tile, inner);
    fill(number + 1 + ring.lead);
    await_group_mma(inner);
    ring.release(number + 1);
    rows.add_product(sums, inner, right_scale);
  }
}

/// The last of a sum's blocks to finish adds all their parts, in a fixed order. Returns whether this is it.
__device__ bool gather_parts(float (&sums)[8][4], Part* parts, Index own, Index count, unsigned* counter) {
#pragma unroll
  for (int i = 0; i < 8; ++i) parts[own].strips[i][threadIdx.x] = {sums[i][0], sums[i][1], sums[i][2], sums[i][3]};
  __threadfence();
  __syncthreads();
  if (__syncthreads_or(threadIdx.x == 0 && atomicAdd(counter, 1) + 1 == count) == 0) return false;
  __threadfence();
#pragma unroll
  for (int i = 0; i < 32; ++i) sums[i / 4][i % 4] = 0;
#pragma unroll 2
  for (Index part = 0; part < count; ++part) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float4 strip = __ldcg(&parts[part].strips[i][threadIdx.x]);
      const float terms[] = {strip.x, strip.y, strip.z, strip.w};
      for (int k = 0; k < 4; ++k) sums[i][k] += terms[k];
    }
  }
  return true;
}

__device__ void store_matrix(float* out, const float (&sums)[8][4], const float* offsets, int rows, int columns) {
  const bool paired = columns % 2 == 0 && reinterpret_cast<std::uintptr_t>(out) % sizeof(float2) == 0;
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const int row = threadIdx.x % group_threads / 32 * 16 + threadIdx.x % 32 / 4 + i % 2 * 8;
    const int column = i / 2 * 8 + threadIdx.x % 4 * 2;
    if (row >= rows || column >= columns) continue;
    const int place = row * columns + column;
    const bool both = column + 1 < columns;
    float2 pair{sums[i / 2][i % 2 * 2], sums[i / 2][i % 2 * 2 + 1]};
    if (offsets != nullptr) pair = {pair.x + __ldg(offsets + place), pair.y + __ldg(offsets + place + (both ? 1 : 0))};
    if (paired) {
      *reinterpret_cast<float2*>(out + place) = pair;
    } else {
      out[place] = pair.x;
      if (both) out[place + 1] = pair.y;
    }
  }
}

template <int Planes>
__global__ void __launch_bounds__(threads, resident)
    sum_sandwiches(const Packet<Planes>* packets, const __grid_constant__ Problems problems) {
  if constexpr (has_group_mma) {
    auto& shared = aligned_shared<Shared<Planes>>();
    const auto [problem, number] = find_share(problems.list);
    Index member = number;
    const Index across = problem.blocks_across.split(member);
    const Index part = problem.parts.split(member);
    const auto at = [&](const Packed& stack) { return packets + stack.first + member * stack.member_stride; };
    if (threadIdx.x == 0) {
      shared.ring.start();
      shared.loaded.start(groups);
      for (int i = 0; i < groups; ++i) {
        shared.loaded.arrive_with(&shared.middles[i], at(problem.middle) + min(across * groups + i, problem.count - 1),
                                  sizeof(Packet<Planes>));
      }
    }
    __syncthreads();

    const Index first = part * problem.steps / problem.parts;
    const auto count = static_cast<unsigned>((part + 1) * problem.steps / problem.parts - first);
    float sums[8][4] = {};
    problem.transposed ? sum_steps<true>(sums, shared, at(problem.left) + first, at(problem.right) + first, count)
                       : sum_steps<false>(sums, shared, at(problem.left) + first, at(problem.right) + first, count);

    const Index which = member * problem.blocks_across + across;
    if (problem.parts > 1 && !gather_parts(sums, problems.parts + problem.first_part + which * problem.parts, part,
                                           problem.parts, problems.counters + problem.first_counter + which))
      return;
    const Index middle = across * groups + threadIdx.x / group_threads;
    if (middle >= problem.count) return;
    store_matrix(problem.out + (member * problem.count + middle) * problem.rows * problem.columns, sums,
                 problem.offsets + member * problem.offsets_stride, problem.rows, problem.columns);
  }
}

/// Finds each stack's place among the packets. One that several sums read is packed once.
class Packing {
 public:
  Packed place(const Tensor& stack) {
    const Index members = stack.stride(0) == 0 ? 1 : stack.extent(0);
    const auto is_same = [&](const Tensor* other) {
      return other->data() == stack.data() && other->shape() == stack.shape() && other->stride(0) == stack.stride(0);
    };
    const std::size_t which = std::ranges::find_if(seen_, is_same) - seen_.begin();
    if (which == seen_.size()) {
      count_ += members * stack.extent(1);
      stacks_.list[which] = {stack.data<float>(),
                             stack.stride(0),
                             stack.extent(1),
                             static_cast<int>(stack.extent(2)),
                             static_cast<int>(stack.extent(3)),
                             count_};
      seen_.push_back(&stack);
    }
    return {which == 0 ? 0 : stacks_.list[which - 1].end, members == 1 ? 0 : stack.extent(1)};
  }

  const Stacks& stacks() const { return stacks_; }
  Index count() const { return count_; }

 private:
  std::vector<const Tensor*> seen_;
  Stacks stacks_{};
  Index count_ = 0;
};

template <int Planes>
void run(const Queue& queue, const std::vector<Sandwich>& sums) {
  Packing packing;
  Problems problems{};
  Problem* problem = problems.list;
  Index blocks = 0;
  Index parts_in_all = 0;
  Index counters = 0;
  for (const Sandwich& sum : sums) {
    const Index blocks_across = ceil_div(sum.out.extent(1), groups);
    const Index wholes = sum.out.extent(0) * blocks_across;
    const Index steps = sum.left.extent(1);
    // One block adds the parts, each in about half the time of a step.
    const Index parts = std::min(best_parts(wholes, steps, Index{resident} * queue.multiprocessors),
                                 static_cast<Index>(std::sqrt(2 * steps)));
    blocks += wholes * parts;
    *problem++ = {.left = packing.place(sum.left),
                  .middle = packing.place(sum.middle),
                  .right = packing.place(sum.right),
                  .out = sum.out.data<float>(),
                  .offsets = sum.offsets ? sum.offsets->data<float>() : nullptr,
                  .offsets_stride = sum.offsets ? sum.offsets->stride(0) : 0,
                  .count = sum.out.extent(1),
                  .steps = steps,
                  .blocks_across = blocks_across,
                  .parts = parts,
                  .rows = static_cast<int>(sum.out.extent(2)),
                  .columns = static_cast<int>(sum.out.extent(3)),
                  .transposed = sum.transposed,
                  .end = blocks,
                  .first_part = parts_in_all,
                  .first_counter = counters};
    if (parts == 1) continue;
    parts_in_all += wholes * parts;
    counters += wholes;
  }

  const auto bytes =
      packing.count() * sizeof(Packet<Planes>) + parts_in_all * sizeof(Part) + counters * sizeof(unsigned);
  const RawTensor memory = queue.backend.allocate_raw({static_cast<Index>(bytes)}, 1);
  auto* packets = static_cast<Packet<Planes>*>(memory.data());
  problems.parts = reinterpret_cast<Part*>(packets + packing.count());
  problems.counters = reinterpret_cast<unsigned*>(problems.parts + parts_in_all);
  launch(queue, pack_matrices<Planes>, {packing.count()}, packing.stacks(), packets, problems.counters, counters);
  launch(queue, sum_sandwiches<Planes>, {blocks, threads, aligned_shared_bytes<Shared<Planes>>}, packets, problems);
}

}  // namespace

void sandwiches(const Queue& queue, const std::vector<Sandwich>& sums, Precision precision) {
  precision == Precision::reduced ? run<1>(queue, sums) : run<2>(queue, sums);
}

}  // namespace tenfold::cuda::kernels
