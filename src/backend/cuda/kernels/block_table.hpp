#pragma once

// A program of block sums as one array of bytes, which a kernel reads: its stages, then their sums, then their terms.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "backend/blocks/program.hpp"
#include "backend/cuda/kernels/kernels.hpp"

namespace tenfold::cuda::kernels {

enum class TileSize : std::uint8_t { small, square, wide, large };

struct TileShape {
  TENFOLD_HOST_DEVICE constexpr TileShape(TileSize size, bool complex)
      : rows(size == TileSize::small   ? 16
             : size == TileSize::large ? 64
                                       : 32),
        columns(size == TileSize::small               ? 16
                : size == TileSize::square || complex ? 32
                                                      : 64) {}

  int rows;
  int columns;
};

/// The shared memory that each needs.
constexpr int small_tile_bytes = 36 << 10;
constexpr int staged_tile_bytes = 108 << 10;

/// The size that finishes soonest, given how many tiles each would make, and the terms of an entry's sum.
TileSize best_tile_size(const Queue& queue, const std::function<Index(TileSize)>& tiles, Index depth);

struct PackedMatrix {
  const void* data;
  int row_stride;
  int column_stride;
  int stride;
  int conjugate;
};

struct alignas(16) PackedTerm {
  double re;
  double im;
  PackedMatrix left;
  PackedMatrix right;
  int depth;
  int pairs;
};

/// Its products come first. The other terms have their matrix, if any, on the left.
struct alignas(16) PackedSum {
  void* data;
  int rows;
  int columns;
  int row_stride;
  int stride;
  int first_term;
  int products;
  int terms;

  /// Its tiles are those of the stage up to this one. They go by rows, and then through the stack.
  int end_tile;
  int tiles_across;
  int tiles_per_matrix;
  TileSize size;
};

struct alignas(16) PackedStage {
  int first_sum;
  int tiles;
};

struct BlockTable {
  BlockTable(const Queue& queue, const blocks::Program& program);

  std::vector<std::byte> bytes;
  int stages = 0;
  int sums = 0;
  int most_tiles = 0;
  bool staged = false;
  DType dtype = DType::float64;
};

}  // namespace tenfold::cuda::kernels
