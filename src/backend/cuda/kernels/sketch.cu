// Each thread owns a few entries of one column of the sketch, and gathers them from every segment: no atomics, and
// every element of the block is read once, by coalesced loads at any alignment.

#include "backend/conventions.hpp"
#include "backend/cuda/kernels/launch.cuh"

namespace tenfold::cuda::kernels {
namespace {

constexpr int threads = 256;

/// Enough loads in flight to fill the memory bus, and to pay for the two hashes that they share.
template <typename T>
constexpr int rows_per_thread = 64 / sizeof(T);

/// A block's tile. Lanes run along whichever of the matrix's modes is contiguous.
struct Tiling {
  int lanes_on_rows;
  unsigned tiles_along;
  unsigned tiles;
  Divisor slab_columns;
};

template <typename T>
__device__ T add_signed(T sum, float sign, T value) {
  if constexpr (complex_type<T>) {
    return {sum.re + sign * value.re, sum.im + sign * value.im};
  } else {
    return sum + sign * value;
  }
}

/// With `Slabs`, the matrices of the block stand side by side.
template <typename T, bool Slabs>
__global__ void __launch_bounds__(threads, 3)
    add_segments(Matrices block, Matrices out, Tiling tiling, SketchOptions options, double* energies) {
  constexpr int rows = rows_per_thread<T>;
  const unsigned entry = blockIdx.x / tiling.tiles;
  const unsigned tile = blockIdx.x % tiling.tiles;
  const int lanes = tiling.lanes_on_rows;
  const Index row = Index{tile / tiling.tiles_along} * rows * lanes + threadIdx.x % lanes;
  const Index bucket = Index{tile % tiling.tiles_along} * (threads / lanes) + threadIdx.x / lanes;
  const Index width = out.columns;
  const int valid = bucket < width ? static_cast<int>(min(Index{rows}, ceil_div(block.rows - row, lanes))) : 0;
  const T* from = reinterpret_cast<const T*>(block.data) + entry * block.stride + row * block.row_stride;
  const Index row_step = lanes * block.row_stride;

  T sums[rows] = {};
  double energy = 0;
  const Index end = options.first_column + (Slabs ? block.count : 1) * block.columns;
  for (Index segment = options.first_column / width; segment * width < end; ++segment) {
    const Index offset = bucket - sketch_shift(options.seed, segment, width);
    const Index column = segment * width + (offset < 0 ? offset + width : offset);
    if (column < options.first_column || column >= end) continue;
    Index slab = column - options.first_column;
    const T* source = from + (Slabs ? tiling.slab_columns.split(slab) : slab) * block.column_stride;
    if (Slabs) source += slab * block.stride;
    T values[rows];
#pragma unroll
    for (int i = 0; i < rows; ++i, source += row_step) values[i] = i < valid ? *source : T{};
    const float sign = sketch_sign(options.seed, column);
    double segment_energy = 0;
#pragma unroll
    for (int i = 0; i < rows; ++i) {
      sums[i] = add_signed(sums[i], sign, values[i]);
      segment_energy += squared(widen(values[i]));
    }
    energy += segment_energy;
  }

  T* to = reinterpret_cast<T*>(out.data) + entry * out.stride + row * out.row_stride + bucket * out.column_stride;
#pragma unroll
  for (int i = 0; i < rows; ++i) {
    T* target = to + i * lanes * out.row_stride;
    if (i < valid) *target = options.first_column == 0 ? sums[i] : add_signed(sums[i], 1, *target);
  }
  energy = block_total(energy);
  if (threadIdx.x == 0) energies[blockIdx.x] = energy;
}

}  // namespace

void sketch(const Queue& queue, const Matrices& block, const Matrices& out, const Tensor& energy,
            const SketchOptions& options) {
  with_type(block.dtype, [&](auto element) {
    using T = decltype(element);
    const int lanes = block.row_major() ? 1 : 32;
    const auto tiles_along = static_cast<unsigned>(ceil_div(out.columns, threads / lanes));
    const auto tiles = static_cast<unsigned>(tiles_along * ceil_div(block.rows, lanes * rows_per_thread<T>));
    const Tensor partial = queue.backend.allocate({out.count * tiles}, DType::float64);
    launch(queue, out.count < block.count ? add_segments<T, true> : add_segments<T, false>, {partial.size(), threads},
           block, out, Tiling{lanes, tiles_along, tiles, block.columns}, options, partial.data<double>());
    add_sums(queue, partial, energy);
  });
}

}  // namespace tenfold::cuda::kernels
