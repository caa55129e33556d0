#pragma once

#include <vector>

#include "linalg/budget.hpp"
#include "linalg/bulk.hpp"
#include "linalg/schedule.hpp"

namespace tenfold::linalg {

/// A ≈ U · projection, where the orthonormal U is a product of bases.
struct Truncation {
  /// One for each step: wide, of shape (batch, the product of the step's extents, rank).
  std::vector<Tensor> bases;

  /// Uᴴ A, as contiguous slabs in the source's dtype. If nothing is cut, it may be the source's own memory.
  Bulk projection;

  /// The share that each matrix lost.
  std::vector<Loss> losses;
};

/// The truncation engine: finds the leading left subspace of the source within the budget, and projects onto it.
///
/// Each step is one truncation, applied to what the earlier ones kept, but together they cost the passes of one.
/// Several steps need rows <= columns. A batch shares its ranks, and spends the budget of its worst matrix.
Truncation truncate(Call& call, Source& source, const Schedule& schedule, Budget& budget);

/// One truncation of all the rows.
inline Truncation truncate(Call& call, Source& source, Budget& budget) {
  return truncate(call, source, Schedule::chain({source.rows()}), budget);
}

/// Uᴴ A for a basis that was found elsewhere. Its measured loss is spent as one truncation.
Tensor project_onto(Call& call, Source& source, const Tensor& basis, Budget& budget);

}  // namespace tenfold::linalg
