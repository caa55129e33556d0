#pragma once

#include "backend/sparse/layout.hpp"

namespace tenfold::sparse {

/// The quadratic penalty on a row's K unknowns x, for a slice of n entries. All are row-major.
struct Penalty {
  /// K × K, symmetric. The penalty has n xᵀ W x.
  const double* per_entry;

  /// (2 + K) × K. The row, from the covariates on, times this is the prior's gradient. So the last K rows are the
  /// prior's curvature.
  const double* prior;
};

/// A system has K lines of K + 1 numbers, padded so that they start in different banks of shared memory.
TENFOLD_HOST_DEVICE constexpr int system_width(int rank) { return (rank + 2) | 1; }
TENFOLD_HOST_DEVICE constexpr int system_size(int rank) { return (rank + 1) * system_width(rank); }

TENFOLD_HOST_DEVICE inline void subtract_multiple(double* __restrict__ line, const double* __restrict__ top,
                                                  double factor, int begin, int end) {
  for (int j = begin; j < end; ++j) line[j] -= factor * top[j];
}

/// Moves a row to the minimum of its penalised squares. With features z = (1, the product of the other modes' rows)
/// and residuals e, `system` holds [Σ z zᵀ, Σ z e], and is destroyed. `Lanes` threads share the work.
///
/// Solving for the change means that rounding in the sums slows convergence, but does not move the minimum.
template <int Lanes, typename Barrier>
TENFOLD_HOST_DEVICE void solve_row(double* system, float* row, int rank, const Penalty& penalty, int lane,
                                   const Barrier& barrier) {
  constexpr double damping = 1e-4;  // more than that rounding, so that the system stays definite
  const int size = rank + 1;
  const auto line = [&](int i) { return system + i * system_width(rank); };
  const double count = system[0];
  barrier();
  for (int i = lane; i < size; i += Lanes) {
    const double* prior = penalty.prior + i;
    double* sums = line(i);
    double pull = prior[0] * row[Column::popularity] + prior[size];
    sums[i] *= 1 + damping;
    for (int j = 0; j < size; ++j) {
      const double curvature = count * penalty.per_entry[j * size + i] + prior[(2 + j) * size];
      sums[j] += curvature;
      pull += curvature * row[Column::bias + j];
    }
    sums[size] -= pull;
  }
  for (int pivot = 0; pivot < size; ++pivot) {
    barrier();
    const double* top = line(pivot);
    const double inverse = top[pivot] > 0 ? 1 / top[pivot] : 0;
    // Only the upper triangle is needed, but lanes are fastest in step.
    for (int i = pivot + 1 + lane; i < size; i += Lanes)
      subtract_multiple(line(i), top, top[i] * inverse, Lanes == 1 ? i : pivot + 1, size + 1);
  }
  for (int pivot = size - 1; pivot >= 0; --pivot) {
    barrier();
    const double change = line(pivot)[pivot] > 0 ? line(pivot)[size] / line(pivot)[pivot] : 0;
    for (int i = lane; i < pivot; i += Lanes) line(i)[size] -= change * line(i)[pivot];
    if (lane == 0) row[Column::bias + pivot] += static_cast<float>(change);
  }
}

}  // namespace tenfold::sparse
