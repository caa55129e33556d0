#include "backend/cuda/kernels/block_table.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <span>

#include "core/integer.hpp"
#include "tenfold/error.hpp"

namespace tenfold::cuda::kernels {
namespace {

int narrowed(Index value) {
  if (value > INT_MAX) throw InvalidArgument("a block is too large for the GPU's 32-bit strides; lower max_rank");
  return static_cast<int>(value);
}

PackedMatrix packed(const Matrices& matrix) {
  return {matrix.data, narrowed(matrix.row_stride), narrowed(matrix.column_stride), narrowed(matrix.stride),
          matrix.conjugate ? 1 : 0};
}

/// A narrow matrix takes small tiles whatever its stage does.
struct Tiling {
  Tiling(const Matrices& out, TileSize wanted)
      : size(std::min(out.rows, out.columns) <= 16 ? TileSize::small : wanted) {
    const TileShape shape(size, is_complex(out.dtype));
    across = ceil_div(out.columns, shape.columns);
    per_matrix = across * ceil_div(out.rows, shape.rows);
  }

  TileSize size;
  Index across;
  Index per_matrix;
};

TileSize size_for(const Queue& queue, const blocks::Stage& stage) {
  const auto tiles = [&](TileSize size) {
    Index count = 0;
    for (const blocks::Sum& sum : stage) count += Tiling(sum.out, size).per_matrix * sum.out.count;
    return count;
  };
  Index depth = 0;
  for (const blocks::Sum& sum : stage) depth += sum.depth();
  return best_tile_size(queue, tiles, depth / std::ssize(stage));
}

}  // namespace

TileSize best_tile_size(const Queue& queue, const std::function<Index(TileSize)>& tiles, Index depth) {
  if (queue.shared_memory < staged_tile_bytes + (16 << 10) || tiles(TileSize::small) <= queue.multiprocessors)
    return TileSize::small;

  // Clock cycles on an H200, for a tile and for each term.
  constexpr std::array<Index, 4> fixed{2000, 3000, 3500, 4500};
  constexpr std::array<Index, 4> per_term{12, 15, 24, 42};
  return std::ranges::min({TileSize::small, TileSize::square, TileSize::wide, TileSize::large}, {}, [&](TileSize size) {
    const auto number = static_cast<std::size_t>(size);
    return ceil_div(tiles(size), queue.multiprocessors) * (fixed[number] + per_term[number] * depth);
  });
}

BlockTable::BlockTable(const Queue& queue, const blocks::Program& program) {
  std::vector<PackedStage> packed_stages;
  std::vector<PackedSum> packed_sums;
  std::vector<PackedTerm> packed_terms;
  const auto pack_terms = [&](const blocks::Sum& sum, bool products) {
    for (const blocks::Term& term : sum.terms) {
      if (term.is_product() != products) continue;
      packed_terms.push_back({term.factor.real(), term.factor.imag(), packed(term.single()), packed(term.right),
                              narrowed(term.left.columns), narrowed(sum.pairs(term))});
    }
    return narrowed(std::ssize(packed_terms));
  };
  for (const blocks::Stage& stage : program) {
    if (stage.empty()) continue;
    dtype = stage.front().out.dtype;
    const TileSize size = size_for(queue, stage);
    staged = staged || size != TileSize::small;
    Index tiles = 0;
    for (const blocks::Sum& sum : stage) {
      const Tiling tiling(sum.out, size);
      tiles += tiling.per_matrix * sum.out.count;
      const int first = narrowed(std::ssize(packed_terms));
      packed_sums.push_back({sum.out.data, narrowed(sum.out.rows), narrowed(sum.out.columns),
                             narrowed(sum.out.row_stride), narrowed(sum.out.stride), first,
                             pack_terms(sum, true) - first, pack_terms(sum, false) - first, narrowed(tiles),
                             narrowed(tiling.across), narrowed(tiling.per_matrix), tiling.size});
    }
    packed_stages.push_back({sums, narrowed(tiles)});
    sums = narrowed(std::ssize(packed_sums));
    most_tiles = std::max(most_tiles, narrowed(tiles));
  }
  stages = narrowed(std::ssize(packed_stages));
  for (const auto part : {std::as_bytes(std::span(packed_stages)), std::as_bytes(std::span(packed_sums)),
                          std::as_bytes(std::span(packed_terms))})
    bytes.insert(bytes.end(), part.begin(), part.end());
}

}  // namespace tenfold::cuda::kernels
