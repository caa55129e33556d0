#pragma once

#include "backend/sparse/layout.hpp"

namespace tenfold::sparse {

/// The quadratic penalty on a row's K unknowns x, for a slice of n entries. All are row-major.
struct Penalty {
  /// K × K. The penalty has n xᵀ W x.
  const double* per_entry;

  /// K × (2 + K). Its product with the row, from the covariates on, is the prior's gradient. So its last K columns are
  /// the prior's curvature.
  const double* prior;
};

TENFOLD_HOST_DEVICE constexpr int system_size(int rank) { return (rank + 1) * (rank + 2); }

/// Moves a row to the minimum of its penalised squares. With features z = (1, the product of the other modes' rows)
/// and residuals e, `system` holds [Σ z zᵀ, Σ z e], and is destroyed. `Lanes` threads share the work.
///
/// Solving for the change means that rounding in the sums slows convergence, but does not move the minimum.
template <int Lanes, typename Barrier>
TENFOLD_HOST_DEVICE void solve_row(double* system, float* row, int rank, const Penalty& penalty, int lane,
                                   const Barrier& barrier) {
  constexpr double damping = 1e-4;  // more than that rounding, so that the system stays definite
  const int size = rank + 1;
  const auto line = [&](int i) { return system + i * (size + 1); };
  const double count = system[0];
  barrier();
  for (int i = lane; i < size; i += Lanes) {
    const double* prior = penalty.prior + i * (size + 2);
    double* sums = line(i);
    double pull = prior[0] * row[Column::popularity] + prior[1];
    sums[i] *= 1 + damping;
    for (int j = 0; j < size; ++j) {
      const double curvature = count * penalty.per_entry[i * size + j] + prior[2 + j];
      sums[j] += curvature;
      pull += curvature * row[Column::bias + j];
    }
    sums[size] -= pull;
  }
  for (int pivot = 0; pivot < size; ++pivot) {
    barrier();
    const double* top = line(pivot);
    const double inverse = top[pivot] > 0 ? 1 / top[pivot] : 0;
    for (int i = pivot + 1; i < size; ++i) {
      const double factor = top[i] * inverse;
      double* sums = line(i);
      for (int j = i + lane; j <= size; j += Lanes) sums[j] -= factor * top[j];
    }
  }
  for (int pivot = size - 1; pivot >= 0; --pivot) {
    barrier();
    const double change = line(pivot)[pivot] > 0 ? line(pivot)[size] / line(pivot)[pivot] : 0;
    for (int i = lane; i < pivot; i += Lanes) line(i)[size] -= change * line(i)[pivot];
    if (lane == 0) row[Column::bias + pivot] += static_cast<float>(change);
  }
}

}  // namespace tenfold::sparse
