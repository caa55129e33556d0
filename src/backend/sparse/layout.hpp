#pragma once

// The memory of a sparse fit, as kernels see it.

#include <bit>
#include <cstdint>

#include "core/integer.hpp"
#include "tenfold/raw_tensor.hpp"

namespace tenfold::sparse {

constexpr int max_order = 10;
constexpr int max_core_rank = 128;

/// Least squares holds a row's Gram matrix in one warp's registers.
constexpr int max_least_squares_rank = 64;

/// A mode's table has a row for each index: two covariates of the prior, the bias, and the row of C = A B.
/// The bias and C are the row's *unknowns*. C starts a sector, and is padded with zeros to the end of one.
struct Column {
  static constexpr int popularity = 5;
  static constexpr int one = 6;
  static constexpr int bias = 7;
  static constexpr int cache = 8;
};

TENFOLD_HOST_DEVICE constexpr int padded_rank(int rank) { return (rank + 7) / 8 * 8; }
TENFOLD_HOST_DEVICE constexpr int table_width(int rank) { return Column::cache + padded_rank(rank); }

/// Tables, or gradients laid out like them, by level of an index.
struct Tables {
  TENFOLD_HOST_DEVICE float* row(int level, Index index) const { return of_level[level] + index * table_width(rank); }

  float* of_level[max_order] = {};
  int rank = 0;
};

/// Entries sorted into slices of the root level, and those into fibres, which share all levels but the leaf.
struct Fibres {
  /// Set in the leaf index of an entry that is held out.
  static constexpr std::uint32_t held_out = 1U << 31U;

  TENFOLD_HOST_DEVICE bool starts_fibre(Index entry) const { return (starts[entry >> 5] >> (entry & 31)) % 2 == 1; }

  TENFOLD_HOST_DEVICE int fibre_of(Index entry) const {
    const std::uint32_t so_far = starts[entry >> 5] << (31 - (entry & 31));
#ifdef __CUDA_ARCH__
    return fibres_before[entry >> 5] + __popc(so_far) - 1;
#else
    return fibres_before[entry >> 5] + std::popcount(so_far) - 1;
#endif
  }

  /// For the levels between the root and the leaf.
  TENFOLD_HOST_DEVICE int& middle(int level, Index fibre) const { return middles[(level - 1) * fibre_count + fibre]; }

  int order;
  std::uint32_t* leaves;
  float* values;

  /// For each 32 entries, a bit for those that start a fibre, and the number of earlier fibres.
  std::uint32_t* starts;
  int* fibres_before;

  int* middles;
  Index fibre_count;
};

/// The work of one warp or thread: a slice, or an even share of a heavy one.
struct alignas(16) Piece {
  int row;
  int begin;
  int end;

  /// Its number among the shares of heavy slices, or -1.
  int share;
};

struct HeavySlice {
  int row;
  int first_share;
  int shares;
};

/// One pass over balanced compressed sparse fibres.
struct Sweep {
  Fibres fibres;
  Tables tables;
  const Piece* pieces;
  Index piece_count;
  const HeavySlice* heavy;
  Index heavy_count;
  Index share_count;
  Index entry_count;
  bool skips_held_out;

  /// Receives the norm of each piece's residuals.
  float* residual_norms;
};

/// Where a sweep adds the gradients of the unknowns. A level has several copies, so that fewer additions collide.
struct Gradients {
  TENFOLD_HOST_DEVICE Tables copy(Index number, int order) const {
    Tables chosen = tables;
    for (int level = 0; level < order; ++level)
      chosen.of_level[level] = tables.row(level, number % copies[level] * rows[level]);
    return chosen;
  }

  Tables tables;
  Index rows[max_order] = {};
  int copies[max_order] = {};
};

}  // namespace tenfold::sparse
