#pragma once

// One tile of a sum of products, computed by a block whose warps share the terms and add up in shared memory.
// A small tile is for matrices where latency costs more than traffic: each warp loads its terms straight into the
// tensor cores' registers. Larger tiles are staged through shared memory.

#include "backend/cuda/kernels/block_kernels.hpp"
#include "backend/cuda/kernels/block_table.hpp"
#include "backend/cuda/kernels/mma.cuh"
#include "backend/cuda/kernels/tile_stream.cuh"

namespace tenfold::cuda::kernels {

constexpr int tile_warps = 8;
constexpr int tile_threads = 32 * tile_warps;

/// Loads past the L1 cache, which would serve no second use.
__device__ inline double fresh(const double* from) { return __ldcg(from); }
__device__ inline WideComplex fresh(const WideComplex* from) {
  const double2 parts = __ldcg(reinterpret_cast<const double2*>(from));
  return {parts.x, parts.y};
}

/// The terms of a sum, of which the first are products, and where the tile lies in matrices of `rows` × `columns`.
struct TileTask {
  const PackedTerm* terms;
  int products;
  int count;
  int matrix;
  int row;
  int column;
  int rows;
  int columns;

  // Past the matrix's edge, the last row or column is read again, and the result is not stored.
  __device__ int row_at(int offset) const { return min(row + offset, rows - 1); }
  __device__ int column_at(int offset) const { return min(column + offset, columns - 1); }
};

/// Calls `body` with the size as a constant. Complex square tiles are also the wide ones, so they are compiled once.
#pragma nv_exec_check_disable
template <typename T, typename Body>
TENFOLD_HOST_DEVICE void with_tile_size(TileSize size, const Body& body) {
  if (size == TileSize::small) return body(std::integral_constant<TileSize, TileSize::small>{});
  if (size == TileSize::large) return body(std::integral_constant<TileSize, TileSize::large>{});
  if constexpr (!complex_type<T>) {
    if (size == TileSize::wide) return body(std::integral_constant<TileSize, TileSize::wide>{});
  }
  body(std::integral_constant<TileSize, TileSize::square>{});
}

template <typename T, TileSize Size>
class BlockTile {
 public:
  static constexpr int rows = TileShape(Size, complex_type<T>).rows;
  static constexpr int columns = TileShape(Size, complex_type<T>).columns;

  /// Calls finish(row, column, value, look(row, column)) for each entry. The looks come first, so that their loads
  /// overlap, and may repeat an entry. All threads of the block must call it.
  template <typename Look, typename Finish>
  static __device__ void sum(const TileTask& task, std::byte* shared, const Look& look, const Finish& finish) {
    __syncthreads();  // the last tile has been read
    T* parts = reinterpret_cast<T*>(shared);
    if constexpr (Size == TileSize::small) {
      BlockTile tile(task);
      tile.add_directly();
      tile.store(parts);
    } else {
      store_staged(task, static_cast<unsigned>(__cvta_generic_to_shared(shared)));
    }
    T seen[own_entries];
    for_own_entries(
        [&](int entry, int row, int column) { seen[entry] = look(task.row_at(row), task.column_at(column)); });
    T totals[own_entries] = {};
    for (int number = task.products; Size != TileSize::small && number < task.count; ++number) {
      const PackedTerm term = task.terms[number];
      for_own_entries([&](int entry, int row, int column) {
        totals[entry] = multiply_add(factor_of(term), single_entry(task, term.left, row, column), totals[entry]);
      });
    }
    __syncthreads();
    for_own_entries([&](int entry, int row, int column) {
#pragma unroll
      for (int part = 0; part < shares; ++part)
        totals[entry] = totals[entry] + parts[(part * rows + row) * pitch + column];
    });
    for_own_entries([&](int entry, int row, int column) {
      if (task.row + row < task.rows && task.column + column < task.columns)
        finish(task.row + row, task.column + column, totals[entry], seen[entry]);
    });
  }

 private:
  /// A warp has `bands` of 16 rows and `strips` of 8 columns, and one of `shares` parts of the terms.
  static constexpr int bands = Size == TileSize::small ? 1 : 2;
  static constexpr int strips = Size == TileSize::small || complex_type<T> ? 2 : 4;
  static constexpr int warps_across = columns / (8 * strips);
  static constexpr int warps_per_share = warps_across * rows / (16 * bands);
  static constexpr int shares = tile_warps / warps_per_share;
  static constexpr int pitch = columns + (complex_type<T> ? 1 : 8);
  static constexpr int own_entries = rows * columns / tile_threads;
  static_assert(shares * rows * pitch * sizeof(T) <= (Size == TileSize::small ? small_tile_bytes : staged_tile_bytes));

  __device__ explicit BlockTile(const TileTask& task) : task_(task) {}

  /// Inlined, its loop would lose registers to all that the caller hoists.
  static __device__ __noinline__ void store_staged(TileTask task, unsigned address) {
    auto* shared = static_cast<std::byte*>(__cvta_shared_to_generic(address));
    BlockTile tile(task);
    tile.add_in_stages(shared);
    tile.store(reinterpret_cast<T*>(shared));
  }

  __device__ void store(T* parts) {
    for_sums([&](int row, int column, T& value) { parts[(share() * rows + row) * pitch + column] = value; });
  }

  static __device__ int share() { return threadIdx.x / 32 / warps_per_share; }
  static __device__ int lane_row() {
    return threadIdx.x / 32 % warps_per_share / warps_across * 16 * bands + threadIdx.x % 32 / 4;
  }
  static __device__ int warp_column() { return threadIdx.x / 32 % warps_across * 8 * strips; }

  template <typename Visit>
  __device__ void for_sums(const Visit& visit) {
#pragma unroll
    for (int i = 0; i < bands * strips * 4; ++i) {
      const int band = i / (4 * strips);
      const int strip = i / 4 % strips;
      visit(lane_row() + 16 * band + i % 4 / 2 * 8, warp_column() + 8 * strip + 2 * (threadIdx.x % 4) + i % 2,
            sums_[band][strip][i % 4]);
    }
  }

  /// The entries that a thread finishes. A warp takes patches of 4 × 8, so that a mirror image is also whole sectors.
  template <typename Visit>
  static __device__ void for_own_entries(const Visit& visit) {
    const int first_row = threadIdx.x / 32 / (columns / 8) * 4 + threadIdx.x % 32 / 8;
    const int column = threadIdx.x / 32 % (columns / 8) * 8 + threadIdx.x % 8;
#pragma unroll
    for (int number = 0; number < own_entries; ++number) {
      visit(number, first_row + number * (tile_threads / columns), column);
    }
  }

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

  /// An entry of a term that is no product.
  static __device__ T single_entry(const TileTask& task, const PackedMatrix& matrix, int row, int column) {
    const Index offset = Index{task.matrix} * matrix.stride + Index{task.row_at(row)} * matrix.row_stride +
                         Index{task.column_at(column)} * matrix.column_stride;
    if (matrix.data == nullptr) return convert<T>(task.row + row == task.column + column ? 1.0 : 0.0);
    return as_stated(matrix, fresh(static_cast<const T*>(matrix.data) + offset));
  }

  /// Of `Steps` times 4 terms, a lane has every fourth, in every eighth line.
  template <int Steps, int Lines>
  struct Fragments {
    template <typename Entry>
    __device__ void load(const Entry& entry) {
#pragma unroll
      for (int i = 0; i < Steps * Lines; ++i) at[i / Lines][i % Lines] = entry(i % Lines * 8, i / Lines * 4);
    }

    /// The layout is chosen once, so that all offsets are constants.
    template <typename Staged>
    __device__ void load(const std::byte* staged, bool along_depth, int line, int k) {
      const T* first = reinterpret_cast<const T*>(staged);
      if (along_depth)
        return load([&](int down, int on) { return first[(line + down) * Staged::line_pitch + k + on]; });
      load([&](int down, int on) { return first[(k + on) * Staged::depth_pitch + line + down]; });
    }

    T at[Steps][Lines];
  };

  template <int Steps>
  __device__ void multiply(const PackedTerm& term, const Fragments<Steps, 2 * bands>& left,
                           const Fragments<Steps, strips>& right) {
    const T factor = factor_of(term);
    const auto a = [&](int step, int i) { return as_stated(term.left, left.at[step][i]); };
    const auto b = [&](int step, int i) { return factor * as_stated(term.right, right.at[step][i]); };
#pragma unroll
    for (int i = 0; i < Steps / 2 * strips * bands; ++i) {
      const int step = i / (strips * bands) * 2;
      const int strip = i / bands % strips;
      const int band = i % bands;
      mma(sums_[band][strip],
          {a(step, 2 * band), a(step, 2 * band + 1), a(step + 1, 2 * band), a(step + 1, 2 * band + 1)},
          {b(step, strip), b(step + 1, strip)});
    }
  }

  /// The warps take turns at pieces of the products, and then at the other terms.
  __device__ void add_directly() {
    constexpr int depth = complex_type<T> ? 16 : 32;
    const int g = threadIdx.x % 32 / 4;
    int taken = 0;
    for (const PackedTerm* next = task_.terms; next < task_.terms + task_.products; ++next) {
      const int per_pair = (next->depth + depth - 1) / depth;
      const int pieces = per_pair * next->pairs;
      for (int piece = (share() - taken) & (shares - 1); piece < pieces; piece += shares) {
        const PackedTerm term = *next;
        const Index matrix = task_.matrix + piece / per_pair;
        const int k = piece % per_pair * depth + threadIdx.x % 4;
        const T* a = static_cast<const T*>(term.left.data) + matrix * term.left.stride;
        const T* b = static_cast<const T*>(term.right.data) + matrix * term.right.stride;
        Fragments<depth / 4, 2 * bands> left;
        Fragments<depth / 4, strips> right;
        left.load([&](int row, int on) {
          return k + on < term.depth ? fresh(a + Index{task_.row_at(row + g)} * term.left.row_stride +
                                             Index{k + on} * term.left.column_stride)
                                     : T{};
        });
        right.load([&](int column, int on) {
          return k + on < term.depth ? fresh(b + Index{task_.column_at(column + g)} * term.right.column_stride +
                                             Index{k + on} * term.right.row_stride)
                                     : T{};
        });
        multiply(term, left, right);
      }
      taken += pieces;
    }
    for (int number = task_.products + ((share() - taken) & (shares - 1)); number < task_.count; number += shares) {
      const PackedTerm term = task_.terms[number];
      for_sums([&](int row, int column, T& sum) {
        sum = multiply_add(factor_of(term), single_entry(task_, term.left, row, column), sum);
      });
    }
  }

  /// Loads run ahead of the products by all stages but one, also from one term into the next.
  __device__ void add_in_stages(std::byte* shared) {
    constexpr int depth = std::max(8 * shares, complex_type<T> ? 16 : 32);
    using LeftStream = TileStream<T, rows, depth, tile_threads>;
    using RightStream = TileStream<T, columns, depth, tile_threads>;
    constexpr int stage_bytes = LeftStream::bytes + RightStream::bytes;
    constexpr int stages = std::min(4, staged_tile_bytes / stage_bytes);
    static_assert(stages >= 3);

    const PackedTerm* end = task_.terms + task_.products;
    const PackedTerm* loading = task_.terms;
    int pair = 0;
    int remaining = 0;
    LeftStream left;
    RightStream right;
    const auto load_next = [&](int stage) {
      if (remaining <= 0 && loading < end) {
        const PackedTerm term = *loading;
        const Index matrix = task_.matrix + pair;
        left.open(static_cast<const T*>(term.left.data) + matrix * term.left.stride, term.left.row_stride,
                  term.left.column_stride, task_.row, task_.rows);
        right.open(static_cast<const T*>(term.right.data) + matrix * term.right.stride, term.right.column_stride,
                   term.right.row_stride, task_.column, task_.columns);
        remaining = term.depth;
        pair = pair + 1 == term.pairs ? 0 : pair + 1;
        loading += pair == 0 ? 1 : 0;
      }
      if (remaining > 0) {
        left.load(shared + stage * stage_bytes, remaining);
        right.load(shared + stage * stage_bytes + LeftStream::bytes, remaining);
        remaining -= depth;
      }
      commit_copies();
    };
    TENFOLD_ROLLED
    for (int stage = 0; stage < stages - 1; ++stage) load_next(stage);
    const int k = share() * (depth / shares) + threadIdx.x % 4;
    int stage = 0;
    for (const PackedTerm* next = task_.terms; next < end; ++next) {
      const PackedTerm term = *next;
      for (int step = term.pairs * ((term.depth + depth - 1) / depth); step > 0;
           --step, stage = stage + 1 == stages ? 0 : stage + 1) {
        await_copies<stages - 2>();
        __syncthreads();
        Fragments<depth / shares / 4, 2 * bands> of_rows;
        Fragments<depth / shares / 4, strips> of_columns;
        of_rows.template load<LeftStream>(shared + stage * stage_bytes, term.left.column_stride == 1, lane_row(), k);
        of_columns.template load<RightStream>(shared + stage * stage_bytes + LeftStream::bytes,
                                              term.right.row_stride == 1, warp_column() + threadIdx.x % 32 / 4, k);
        // The two warps of a tensor core take turns at it.
        if (threadIdx.x < tile_threads / 2) multiply(term, of_rows, of_columns);
        load_next(stage == 0 ? stages - 1 : stage - 1);
        if (threadIdx.x >= tile_threads / 2) multiply(term, of_rows, of_columns);
      }
    }
    __syncthreads();
  }

  const TileTask& task_;
  T sums_[bands][strips][4] = {};
};

}  // namespace tenfold::cuda::kernels
