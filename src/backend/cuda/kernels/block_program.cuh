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
  int tile_bytes;

  /// How much each block copies to its shared memory: all or nothing.
  int shared_bytes;
};

/// The argument and the grid for a kernel that runs a table, and keeps `own_bytes` of shared memory before the table's.
struct TableLaunch {
  TableLaunch(const Queue& queue, const BlockTable& table, int own_bytes, bool cooperative) {
    const auto bytes = static_cast<Index>(table.bytes.size());
    argument.tile_bytes = table.staged ? staged_tile_bytes : small_tile_bytes;
    const int fixed = own_bytes + argument.tile_bytes;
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

/// Without `Staged`, all tiles must be small, and the kernel is far shorter.
template <typename T, bool Staged>
class BlockProgram {
 public:
  __device__ BlockProgram(const TableArgument& argument, std::byte* shared) : shared_(shared), count_(argument.stages) {
    const std::byte* table = argument.far != nullptr ? argument.far : argument.near;
    if (argument.shared_bytes > 0) {
      std::byte* copy = shared + argument.tile_bytes;
      for (int i = threadIdx.x; i < argument.shared_bytes / 16; i += tile_threads)
        reinterpret_cast<int4*>(copy)[i] = reinterpret_cast<const int4*>(table)[i];
      __syncthreads();
      table = copy;
    }
    stages_ = reinterpret_cast<const PackedStage*>(table);
    sums_ = reinterpret_cast<const PackedSum*>(stages_ + count_);
    terms_ = reinterpret_cast<const PackedTerm*>(sums_ + argument.sums);
  }

  /// No barrier follows the last stage. That stage fills `out`: returns this thread's share of Re ⟨in, out⟩, if given.
  __device__ double run(const T* in = nullptr, const T* out = nullptr) const {
    double dot = 0;
    for (int number = 0; number < count_; ++number) {
      if (number > 0) grid_barrier();
      const PackedStage stage = stages_[number];
      const PackedSum* sum = sums_ + stage.first_sum;
      for (int tile = blockIdx.x, first = 0; tile < stage.tiles; tile += gridDim.x) {
        while (tile >= sum->end_tile) first = sum++->end_tile;
        const auto run = [&](auto size) {
          dot += run_tile<decltype(size)::value>(*sum, tile - first, number + 1 == count_ ? in : nullptr, out);
        };
        if constexpr (Staged) {
          with_tile_size<T>(sum->size, run);
        } else {
          run(std::integral_constant<TileSize, TileSize::small>{});
        }
      }
    }
    return dot;
  }

 private:
  template <TileSize Size>
  __device__ double run_tile(const PackedSum& sum, int tile, const T* in, const T* whole_out) const {
    using Tile = BlockTile<T, Size>;
    const int within = tile % sum.tiles_per_matrix;
    const TileTask task{terms_ + sum.first_term,
                        sum.products,
                        sum.terms,
                        tile / sum.tiles_per_matrix,
                        within / sum.tiles_across * Tile::rows,
                        within % sum.tiles_across * Tile::columns,
                        sum.rows,
                        sum.columns};
    T* out = static_cast<T*>(sum.data) + Index{task.matrix} * sum.stride;
    const Index pitch = sum.row_stride;
    double dot = 0;
    Tile::sum(
        task, shared_,
        [&](int row, int column) { return in == nullptr ? T{} : fresh(in + (out - whole_out) + row * pitch + column); },
        [&](int row, int column, T value, T partner) {
          out[row * pitch + column] = value;
          dot += real(conjugated(partner) * value);
        });
    return dot;
  }

  std::byte* shared_;
  int count_;
  const PackedStage* stages_;
  const PackedSum* sums_;
  const PackedTerm* terms_;
};

}  // namespace tenfold::cuda::kernels
