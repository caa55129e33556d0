#include "backend/cuda/kernels/block_table.hpp"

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

struct Tiling {
  Tiling(const Matrices& out, bool large)
      : across(ceil_div(out.columns, large && !is_complex(out.dtype) ? large_tile : small_tile)),
        per_matrix(across * ceil_div(out.rows, large ? large_tile : small_tile)),
        all(per_matrix * out.count) {}

  Index across;
  Index per_matrix;
  Index all;
};

}  // namespace

BlockTable::BlockTable(const blocks::Program& program, int multiprocessors) {
  std::vector<PackedStage> packed_stages;
  std::vector<PackedSum> packed_sums;
  std::vector<PackedTerm> packed_terms;
  for (const blocks::Stage& stage : program) {
    if (stage.empty()) continue;
    dtype = stage.front().out.dtype;
    Index small_tiles = 0;
    for (const blocks::Sum& sum : stage) small_tiles += Tiling(sum.out, false).all;
    const bool large = small_tiles > 2 * multiprocessors;
    Index tiles = 0;
    for (const blocks::Sum& sum : stage) {
      const Tiling tiling(sum.out, large);
      tiles += tiling.all;
      packed_sums.push_back({sum.out.data, narrowed(sum.out.rows), narrowed(sum.out.columns),
                             narrowed(sum.out.row_stride), narrowed(sum.out.stride), narrowed(std::ssize(packed_terms)),
                             narrowed(std::ssize(sum.terms)), narrowed(tiles), narrowed(tiling.across),
                             narrowed(tiling.per_matrix)});
      for (const blocks::Term& term : sum.terms) {
        const bool product = term.is_product();
        packed_terms.push_back({term.factor.real(), term.factor.imag(), packed(term.single()), packed(term.right),
                                product ? narrowed(term.left.columns) : 0, product ? narrowed(sum.pairs(term)) : 1});
      }
    }
    packed_stages.push_back({sums, narrowed(tiles), large ? 1 : 0});
    sums = narrowed(std::ssize(packed_sums));
    most_tiles = std::max(most_tiles, narrowed(tiles));
  }
  stages = narrowed(std::ssize(packed_stages));
  for (const auto part : {std::as_bytes(std::span(packed_stages)), std::as_bytes(std::span(packed_sums)),
                          std::as_bytes(std::span(packed_terms))})
    bytes.insert(bytes.end(), part.begin(), part.end());
}

}  // namespace tenfold::cuda::kernels
