#pragma once

// Many small products in one operation, for algorithms whose cost would otherwise be launches.

#include <complex>
#include <vector>

#include "backend/matrices.hpp"

namespace tenfold::blocks {

/// factor · left · right, where a matrix without data stands for the identity. The factors of a product are stacks as
/// `Backend::product` takes them, with contiguous rows or columns.
struct Term {
  std::complex<double> factor = 1;
  Matrices left{};
  Matrices right{};

  bool is_product() const { return left.data != nullptr && right.data != nullptr; }

  /// The one matrix, if any, of a term that is not a product.
  const Matrices& single() const { return left.data != nullptr ? left : right; }
};

/// Overwrites a row-major stack with the sum of the terms. If it is one matrix, products are summed over their stacks.
struct Sum {
  Matrices out;
  std::vector<Term> terms;

  /// How many pairs of matrices a product adds to each matrix of `out`.
  Index pairs(const Term& term) const { return out.count == 1 ? std::max(term.left.count, term.right.count) : 1; }

  /// Multiplications for each entry.
  Index depth() const {
    Index total = 0;
    for (const Term& term : terms) total += term.is_product() ? pairs(term) * term.left.columns : 1;
    return total;
  }
};

/// Sums that read nothing that any of them writes.
using Stage = std::vector<Sum>;

/// Stages that run in turn, on memory of one wide dtype that the caller keeps alive.
using Program = std::vector<Stage>;

/// A contiguous tensor as one matrix, whose columns are its last mode.
inline Matrices matrix_of(const Tensor& tensor) {
  return Matrices(tensor.reshaped({1, -1, tensor.extent(tensor.order() - 1)}));
}

}  // namespace tenfold::blocks
