#pragma once

// A program of block sums as one array of bytes, which a kernel reads: its stages, then their sums, then their terms.

#include <cstddef>
#include <vector>

#include "backend/blocks/program.hpp"

namespace tenfold::cuda::kernels {

struct PackedMatrix {
  const void* data;
  int row_stride;
  int column_stride;
  int stride;
  int conjugate;
};

/// A term that is not a product has a depth of 0, and its matrix, if any, on the left.
struct alignas(16) PackedTerm {
  double re;
  double im;
  PackedMatrix left;
  PackedMatrix right;
  int depth;
  int pairs;
};

struct alignas(16) PackedSum {
  void* data;
  int rows;
  int columns;
  int row_stride;
  int stride;
  int first_term;
  int terms;

  /// Its tiles are those of the stage up to this one. They go by rows, and then through the stack.
  int end_tile;
  int tiles_across;
  int tiles_per_matrix;
};

struct alignas(16) PackedStage {
  int first_sum;
  int tiles;
  int large_tiles;
};

/// The rows of a tile. It has as many columns, unless it is large and complex, when it has those of a small one.
constexpr int small_tile = 16;
constexpr int large_tile = 32;

struct BlockTable {
  /// Tiles are large in a stage that has enough of them for the multiprocessors.
  BlockTable(const blocks::Program& program, int multiprocessors);

  std::vector<std::byte> bytes;
  int stages = 0;
  int sums = 0;
  int most_tiles = 0;
  DType dtype = DType::float64;
};

}  // namespace tenfold::cuda::kernels
