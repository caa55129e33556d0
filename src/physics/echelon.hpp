#pragma once

#include <vector>

#include "tenfold/hamiltonian.hpp"

namespace tenfold::physics {

using Columns = std::vector<std::vector<Number>>;

/// It is 1 at its own pivot, and 0 at those of the others.
struct EchelonVector {
  Index pivot;
  std::vector<Number> entries;
};

/// A basis of columns of one length, by Gauss-Jordan elimination with complete pivoting. To within `threshold` in each
/// entry, a column is the sum of the vectors, each times the column's entry at that vector's pivot.
std::vector<EchelonVector> echelon_basis(Columns columns, double threshold);

}  // namespace tenfold::physics
