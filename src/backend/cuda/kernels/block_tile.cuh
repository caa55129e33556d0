#pragma once

// One tile of a sum of products, for matrices that fit the L2 cache, where latency costs more than traffic. The warps
// of a block share the terms, load their parts straight into the tensor cores' registers, and add up in shared memory.
// Loads skip the L1 cache, since other blocks of the same launch may have written the data.

#include "backend/cuda/kernels/block_kernels.hpp"
#include "backend/cuda/kernels/block_table.hpp"
#include "backend/cuda/kernels/launch.cuh"
#include "backend/cuda/kernels/mma.cuh"

namespace tenfold::cuda::kernels {

constexpr int tile_warps = 8;
constexpr int tile_threads = 32 * tile_warps;

__device__ inline double fresh(const double* from) { return __ldcg(from); }
__device__ inline WideComplex fresh(const WideComplex* from) {
  const double2 parts = __ldcg(reinterpret_cast<const double2*>(from));
  return {parts.x, parts.y};
}

/// Where a tile lies in a stack of matrices of `rows` × `columns`.
struct TilePlace {
  int matrix;
  int row;
  int column;
  int rows;
  int columns;
};

template <typename T, bool Large>
class BlockTile {
 public:
  static constexpr int rows = Large ? large_tile : small_tile;
  static constexpr int columns = complex_type<T> ? small_tile : rows;
  static constexpr int pitch = columns + (complex_type<T> ? 1 : 8);
  static constexpr int scratch_bytes = tile_warps * rows * pitch * sizeof(T);

  /// Calls finish(row, column, value) for each entry. All threads of the block must call it.
  template <typename Finish>
  static __device__ void sum(const PackedTerm* terms, int count, TilePlace place, T* scratch, const Finish& finish) {
    const int warp = threadIdx.x / 32;
    BlockTile tile{place};
    int pieces = 0;  // so far, which the warps take in turn
    for (const PackedTerm* term = terms; term < terms + count; ++term) {
      const int per_pair = term->depth == 0 ? 1 : (term->depth + depth - 1) / depth;
      for (int piece = (warp - pieces) & (tile_warps - 1); piece < per_pair * term->pairs; piece += tile_warps) {
        if (term->depth == 0) {
          tile.add_matrix(*term);
        } else {
          tile.add_product(*term, place.matrix + piece / per_pair, piece % per_pair * depth);
        }
      }
      pieces += per_pair * term->pairs;
    }

    __syncthreads();  // the last tile has been read
    tile.for_entries([&](int row, int column, T& value) { scratch[(warp * rows + row) * pitch + column] = value; });
    __syncthreads();
#pragma unroll
    for (int i = threadIdx.x; i < rows * columns; i += tile_threads) {
      T total{};
#pragma unroll
      for (int part = 0; part < tile_warps; ++part)
        total = total + scratch[(part * rows + i / columns) * pitch + i % columns];
      const int row = place.row + i / columns;
      const int column = place.column + i % columns;
      if (row < place.rows && column < place.columns) finish(row, column, total);
    }
  }

 private:
  static constexpr int bands = rows / 16;
  static constexpr int strips = columns / 8;

  /// The terms that a warp loads at once.
  static constexpr int depth = Large || complex_type<T> ? 16 : 32;

  __device__ explicit BlockTile(TilePlace place) : place_(place) {}

  static __device__ T factor_of(const PackedTerm& term) {
    if constexpr (complex_type<T>) {
      return {term.re, term.im};
    } else {
      return term.re;
    }
  }

  static __device__ T as_stated(const PackedMatrix& matrix, T value) {
    return matrix.conjugate != 0 ? conjugated(value) : value;
  }

  template <typename Visit>
  __device__ void for_entries(const Visit& visit) {
#pragma unroll
    for (int i = 0; i < bands * strips * 4; ++i) {
      const int band = i / (4 * strips);
      const int strip = i / 4 % strips;
      visit(16 * band + i % 4 / 2 * 8 + threadIdx.x % 32 / 4, 8 * strip + 2 * (threadIdx.x % 4) + i % 2,
            sums_[band][strip][i % 4]);
    }
  }

  // Past the matrix's edge, the last row or column is read again, and the result is not stored.
  __device__ int row_at(int offset) const { return min(place_.row + offset, place_.rows - 1); }
  __device__ int column_at(int offset) const { return min(place_.column + offset, place_.columns - 1); }

  __device__ void add_matrix(const PackedTerm& term) {
    const PackedMatrix matrix = term.left;
    const T factor = factor_of(term);
    if (matrix.data == nullptr) {
      return for_entries(
          [&](int row, int column, T& sum) { sum = row_at(row) == column_at(column) ? sum + factor : sum; });
    }
    const T* first = static_cast<const T*>(matrix.data) + Index{place_.matrix} * matrix.stride;
    for_entries([&](int row, int column, T& sum) {
      const T* entry = first + Index{row_at(row)} * matrix.row_stride + Index{column_at(column)} * matrix.column_stride;
      sum = multiply_add(factor, as_stated(matrix, fresh(entry)), sum);
    });
  }

  __device__ void add_product(const PackedTerm& term, int matrix, int start) {
    const PackedMatrix left = term.left;
    const PackedMatrix right = term.right;
    const int g = threadIdx.x % 32 / 4;
    const int k = start + threadIdx.x % 4;
    const int remaining = term.depth - k;
    const T* a = static_cast<const T*>(left.data) + Index{matrix} * left.stride + Index{k} * left.column_stride;
    const T* b = static_cast<const T*>(right.data) + Index{matrix} * right.stride + Index{k} * right.row_stride;

    T of_rows[depth / 4][2 * bands];
    T of_columns[depth / 4][strips];
#pragma unroll
    for (int step = 0; step < depth / 4; ++step, a += Index{4} * left.column_stride, b += Index{4} * right.row_stride) {
#pragma unroll
      for (int i = 0; i < 2 * bands; ++i)
        of_rows[step][i] = 4 * step < remaining ? fresh(a + Index{row_at(8 * i + g)} * left.row_stride) : T{};
#pragma unroll
      for (int i = 0; i < strips; ++i)
        of_columns[step][i] = 4 * step < remaining ? fresh(b + Index{column_at(8 * i + g)} * right.column_stride) : T{};
    }

    const T factor = factor_of(term);
#pragma unroll
    for (int step = 0; step < depth / 4; step += 2) {
#pragma unroll
      for (int strip = 0; strip < strips; ++strip) {
        const T column[] = {factor * as_stated(right, of_columns[step][strip]),
                            factor * as_stated(right, of_columns[step + 1][strip])};
#pragma unroll
        for (int band = 0; band < bands; ++band) {
          const T row[] = {as_stated(left, of_rows[step][2 * band]), as_stated(left, of_rows[step][2 * band + 1]),
                           as_stated(left, of_rows[step + 1][2 * band]),
                           as_stated(left, of_rows[step + 1][2 * band + 1])};
          mma(sums_[band][strip], row, column);
        }
      }
    }
  }

  TilePlace place_;
  T sums_[bands][strips][4] = {};
};

}  // namespace tenfold::cuda::kernels
