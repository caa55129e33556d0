#pragma once

// Runs a table of block sums inside a kernel, with a barrier between stages in place of a launch.

#include <cstring>

#include "backend/cuda/kernels/grid_sum.cuh"

namespace tenfold::cuda::kernels {

/// A short table travels among the kernel's arguments, which spares a copy before the launch.
struct TableArgument {
  static constexpr int inline_bytes = 3840;

  alignas(16) std::byte near[inline_bytes];
  const std::byte* far;
  int stages;
  int sums;

  /// How much each block copies to its shared memory: all or nothing.
  int shared_bytes;
};

/// The argument and the grid for a kernel that runs a table, and keeps `own_bytes` of shared memory before the table's.
template <typename T>
struct TableLaunch {
  TableLaunch(const Queue& queue, const BlockTable& table, int own_bytes, bool cooperative) {
    const auto bytes = static_cast<Index>(table.bytes.size());
    const int fixed = own_bytes + BlockTile<T, true>::scratch_bytes;
    const bool shared = bytes <= std::min(queue.shared_memory - static_shared_bytes - fixed, 64 << 10);
    argument.far = nullptr;
    argument.stages = table.stages;
    argument.sums = table.sums;
    argument.shared_bytes = shared ? static_cast<int>(bytes) : 0;
    if (bytes <= TableArgument::inline_bytes) {
      std::memcpy(argument.near, table.bytes.data(), bytes);
    } else {
      uploaded = queue.backend.allocate_raw({1, round_up(bytes, 4096)}, 1);
      check(cudaMemcpyAsync(uploaded.data(), table.bytes.data(), bytes, cudaMemcpyHostToDevice, queue.stream),
            "upload");
      argument.far = static_cast<const std::byte*>(uploaded.data());
    }
    grid = {std::min(table.most_tiles, queue.multiprocessors), tile_threads, fixed + argument.shared_bytes,
            cooperative};
  }

  TableArgument argument;
  RawTensor uploaded;
  Grid grid{};
};

template <typename T>
class BlockProgram {
 public:
  __device__ BlockProgram(const TableArgument& argument, std::byte* shared)
      : scratch_(reinterpret_cast<T*>(shared)), count_(argument.stages) {
    const std::byte* table = argument.far != nullptr ? argument.far : argument.near;
    if (argument.shared_bytes > 0) {
      std::byte* copy = shared + BlockTile<T, true>::scratch_bytes;
      for (int i = threadIdx.x; i < argument.shared_bytes / 16; i += tile_threads)
        reinterpret_cast<int4*>(copy)[i] = reinterpret_cast<const int4*>(table)[i];
      __syncthreads();
      table = copy;
    }
    stages_ = reinterpret_cast<const PackedStage*>(table);
    sums_ = reinterpret_cast<const PackedSum*>(stages_ + count_);
    terms_ = reinterpret_cast<const PackedTerm*>(sums_ + argument.sums);
  }

  /// The last stage also calls observe(address, value) for what it stores. No barrier follows it.
  template <typename Observe>
  __device__ void run(const Observe& observe) const {
    for (int number = 0; number < count_; ++number) {
      if (number > 0) grid_barrier();
      const PackedStage stage = stages_[number];
      const PackedSum* sum = sums_ + stage.first_sum;
      for (int tile = blockIdx.x, first = 0; tile < stage.tiles; tile += gridDim.x) {
        while (tile >= sum->end_tile) first = sum++->end_tile;
        const bool last = number + 1 == count_;
        stage.large_tiles != 0 ? run_tile<true>(*sum, tile - first, last, observe)
                               : run_tile<false>(*sum, tile - first, last, observe);
      }
    }
  }

 private:
  template <bool Large, typename Observe>
  __device__ void run_tile(const PackedSum& sum, int tile, bool observed, const Observe& observe) const {
    using Tile = BlockTile<T, Large>;
    const int within = tile % sum.tiles_per_matrix;
    const TilePlace place{tile / sum.tiles_per_matrix, within / sum.tiles_across * Tile::rows,
                          within % sum.tiles_across * Tile::columns, sum.rows, sum.columns};
    T* out = static_cast<T*>(sum.data) + Index{place.matrix} * sum.stride;
    const Index pitch = sum.row_stride;
    Tile::sum(terms_ + sum.first_term, sum.terms, place, scratch_, [&](int row, int column, T value) {
      if (observed) observe(out + row * pitch + column, value);
      out[row * pitch + column] = value;
    });
  }

  T* scratch_;
  int count_;
  const PackedStage* stages_;
  const PackedSum* sums_;
  const PackedTerm* terms_;
};

}  // namespace tenfold::cuda::kernels
