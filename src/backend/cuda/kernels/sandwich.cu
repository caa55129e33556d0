// Sums of products of three matrices of up to 64 × 64. A group of four warps keeps one middle matrix while the outer
// ones stream past, and the product of the first two goes from its registers straight into the next product.

#include <algorithm>

#include "backend/cuda/kernels/contraction.cuh"
#include "backend/cuda/kernels/half_tiles.cuh"
#include "backend/cuda/kernels/packet_ring.cuh"

namespace tenfold::cuda::kernels {
namespace {

constexpr int most_groups = 2;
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

template <int Planes>
__global__ void __launch_bounds__(256) pack_matrices(const __grid_constant__ Stacks stacks, Packet<Planes>* packets) {
  int which = 0;
  while (blockIdx.x >= stacks.list[which].end) ++which;
  const Stacks::One& stack = stacks.list[which];
  Index member = blockIdx.x - (which == 0 ? 0 : stacks.list[which - 1].end);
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

/// Blocks are numbered by (member, part of the sum, middle matrices).
struct Problem {
  Packed left, middle, right;
  float* out;
  double* partial;
  Index size;
  Index count, steps;
  Divisor blocks_across, parts;
  int rows, columns;
};

template <int Planes>
struct Shared {
  Slot<Packet<Planes>> middles[most_groups];
  PacketRing<Packet<Planes>, 8 / Planes> ring;
  PhaseBarrier loaded;
};

template <typename T>
__device__ void store_matrix(T* out, const float (&sums)[8][4], int rows, int columns) {
  struct alignas(2 * sizeof(T)) Pair {
    T first, second;
  };
  const bool paired = columns % 2 == 0 && reinterpret_cast<std::uintptr_t>(out) % sizeof(Pair) == 0;
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const int row = threadIdx.x % group_threads / 32 * 16 + threadIdx.x % 32 / 4 + i % 2 * 8;
    const int column = i / 2 * 8 + threadIdx.x % 4 * 2;
    const Pair pair{sums[i / 2][i % 2 * 2], sums[i / 2][i % 2 * 2 + 1]};
    if (row >= rows || column >= columns) continue;
    T* to = out + row * columns + column;
    if (paired) {
      *reinterpret_cast<Pair*>(to) = pair;
    } else {
      to[0] = pair.first;
      if (column + 1 < columns) to[1] = pair.second;
    }
  }
}

template <int Planes, bool Transposed>
__global__ void __launch_bounds__(most_groups* group_threads, resident)
    sum_sandwiches(const Packet<Planes>* packets, const __grid_constant__ Problem problem) {
  if constexpr (has_group_mma) {
    auto& shared = aligned_shared<Shared<Planes>>();
    auto& ring = shared.ring;
    const int groups = blockDim.x / group_threads;
    const int group = __shfl_sync(all_lanes, threadIdx.x / group_threads, 0);
    Index member = blockIdx.x;
    const Index first_middle = problem.blocks_across.split(member) * groups;
    const Index part = problem.parts.split(member);
    const Index first_step = problem.steps * part / problem.parts;
    const auto total = static_cast<unsigned>(2 * (problem.steps * (part + 1) / problem.parts - first_step));
    const auto at = [&](const Packed& stack) { return packets + stack.first + member * stack.member_stride; };
    const auto fill = [&](unsigned number) {
      if (threadIdx.x == 0 && number < total)
        ring.fill(number, at(number % 2 == 0 ? problem.left : problem.right) + first_step + number / 2);
      __syncwarp();
    };

    if (threadIdx.x == 0) {
      ring.start();
      shared.loaded.start(groups);
      for (int i = 0; i < groups; ++i) {
        shared.loaded.arrive_with(&shared.middles[i], at(problem.middle) + min(first_middle + i, problem.count - 1),
                                  sizeof(Packet<Planes>));
      }
    }
    for (unsigned number = 0; number < ring.lead; ++number) fill(number);
    __syncthreads();
    shared.loaded.await(0);
    const Packet<Planes>& middle = shared.middles[group].packet;

    float sums[8][4] = {};
#pragma unroll 1
    for (unsigned number = 0; number < total; number += 2) {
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

    if (first_middle + group >= problem.count) return;
    const Index offset = (member * problem.count + first_middle + group) * problem.rows * problem.columns;
    if (problem.parts == 1) return store_matrix(problem.out + offset, sums, problem.rows, problem.columns);
    store_matrix(problem.partial + part * problem.size + offset, sums, problem.rows, problem.columns);
  }
}

/// Finds each stack's place among the packets. One that several sums read is packed once.
class Packing {
 public:
  Packed place(const Tensor& stack) {
    const Index members = stack.stride(0) == 0 ? 1 : stack.extent(0);
    const auto is_same = [&](const Tensor& other) {
      return other.data() == stack.data() && other.shape() == stack.shape() && other.stride(0) == stack.stride(0);
    };
    const std::size_t which = std::ranges::find_if(seen_, is_same) - seen_.begin();
    if (which == seen_.size()) {
      if (which == std::size(stacks_.list)) throw InvalidArgument("sandwiches can share at most four stacks");
      count_ += members * stack.extent(1);
      stacks_.list[which] = {stack.data<float>(),
                             stack.stride(0),
                             stack.extent(1),
                             static_cast<int>(stack.extent(2)),
                             static_cast<int>(stack.extent(3)),
                             count_};
      seen_.push_back(stack);
    }
    return {which == 0 ? 0 : stacks_.list[which - 1].end, members == 1 ? 0 : stack.extent(1)};
  }

  const Stacks& stacks() const { return stacks_; }
  Index count() const { return count_; }

 private:
  std::vector<Tensor> seen_;
  Stacks stacks_{};
  Index count_ = 0;
};

template <int Planes>
void run(const Queue& queue, const std::vector<Sandwich>& sums) {
  Packing packing;
  for (const Sandwich& sum : sums) {
    for (const Tensor* stack : {&sum.left, &sum.middle, &sum.right}) packing.place(*stack);
  }
  const RawTensor memory = queue.backend.allocate_raw({packing.count(), sizeof(Packet<Planes>)}, 1);
  auto* packets = static_cast<Packet<Planes>*>(memory.data());
  launch(queue, pack_matrices<Planes>, {packing.count()}, packing.stacks(), packets);

  for (const Sandwich& sum : sums) {
    const Index members = sum.out.extent(0);
    const Index count = sum.out.extent(1);
    const Index steps = sum.left.extent(1);
    // Short sums are not worth a second launch, so few of them are spread thinly instead.
    const bool is_long = steps > 32;
    const Index groups = count > 1 && (is_long || members * count > queue.multiprocessors) ? most_groups : 1;
    const Index blocks = members * ceil_div(count, groups);
    const Index parts = is_long ? best_parts(blocks, steps, Index{resident} * queue.multiprocessors) : 1;
    sum_in_parts(queue, sum.out, parts, [&](const Sums& to) {
      const Problem problem{.left = packing.place(sum.left),
                            .middle = packing.place(sum.middle),
                            .right = packing.place(sum.right),
                            .out = sum.out.data<float>(),
                            .partial = static_cast<double*>(to.partial),
                            .size = to.size,
                            .count = count,
                            .steps = steps,
                            .blocks_across = ceil_div(count, groups),
                            .parts = parts,
                            .rows = static_cast<int>(sum.out.extent(2)),
                            .columns = static_cast<int>(sum.out.extent(3))};
      launch(queue, sum.transposed ? sum_sandwiches<Planes, true> : sum_sandwiches<Planes, false>,
             {blocks * parts, static_cast<int>(groups) * group_threads, aligned_shared_bytes<Shared<Planes>>}, packets,
             problem);
    });
  }
}

}  // namespace

void sandwiches(const Queue& queue, const std::vector<Sandwich>& sums, Precision precision) {
  if (sums.empty()) return;
  precision == Precision::reduced ? run<1>(queue, sums) : run<2>(queue, sums);
}

}  // namespace tenfold::cuda::kernels
