#pragma once

// The Lanczos method, written once for a host that issues operations and for a kernel that runs it whole.
//
// Vectors are not reorthogonalised. Once a value converges it may then appear twice, which does no harm here: the
// result is a function of the tridiagonal matrix applied to the start, and that is stable in finite precision.

#include <cmath>

#include "core/integer.hpp"

namespace tenfold::blocks {

struct LanczosOptions {
  /// The most products with the operator.
  int steps;

  /// The rounding error of one product. A new vector of less norm means that the space is invariant.
  double rounding;

  /// It stops early once the residual is under `residual`, or under `reduction` times the start's.
  double residual = 0;
  double reduction = 0;
};

/// The operator in the Lanczos basis, and its lowest eigenpair.
struct Tridiagonal {
  static constexpr int capacity = 256;

  double diagonal[capacity];

  /// The norm of each vector as it is stored. From the second on, they are also the off-diagonal.
  double norms[capacity];

  double inverse_pivots[capacity];
  double vector[capacity];

  /// A lower bound on the lowest eigenvalue of the leading `solved` rows, within rounding of it.
  double lowest;
  int solved;

  /// Factors T - shift, which must be positive definite, and returns Laguerre's step toward the lowest eigenvalue.
  /// From below it never passes that value. Returns a negative number if rounding has.
  TENFOLD_HOST_DEVICE double factor(int size, double shift) {
    double sum = 0;      // of 1 / (λ - shift)
    double squares = 0;  // and of their squares
    double inverse = 0;
    double slope = 0;  // the pivot's derivatives, divided by the pivot and negated
    double curve = 0;
    for (int k = 0; k < size; ++k) {
      const double coupling = k == 0 ? 0 : norms[k] * norms[k] * inverse;
      const double pivot = diagonal[k] - shift - coupling;
      if (!(pivot > 0)) return -1;
      inverse_pivots[k] = inverse = 1 / pivot;
      curve = coupling * (curve + 2 * slope * slope) * inverse;
      slope = (1 + coupling * slope) * inverse;
      sum += slope;
      squares += slope * slope + curve;
    }
    return size / (sum + sqrt(fmax(0.0, (size - 1) * (size * squares - sum * sum))));
  }

  /// Finds the lowest eigenpair of the leading `size` rows.
  TENFOLD_HOST_DEVICE void solve(int size, double rounding) {
    for (; solved < size; ++solved) {  // each new row lowers it at most as it would a 2 × 2 matrix
      const double half_gap = (diagonal[solved] - lowest) / 2;
      lowest =
          solved == 0 ? diagonal[0] : lowest + half_gap - sqrt(half_gap * half_gap + norms[solved] * norms[solved]);
    }
    double margin = rounding;
    for (int round = 0; round < 200; ++round) {
      const double step = factor(size, lowest - margin);
      if (step < 0) {
        margin *= 4;
      } else if (step < 2 * margin) {
        break;
      } else {
        lowest += step - margin;
      }
    }
    for (int k = 0; k < size; ++k) vector[k] = k == 0 ? 1 : 0;
    for (int round = 0; round < 3; ++round) {
      for (int k = 1; k < size; ++k) vector[k] -= norms[k] * inverse_pivots[k - 1] * vector[k - 1];
      double energy = 0;
      for (int k = size - 1; k >= 0; --k) {
        vector[k] = (vector[k] - (k + 1 < size ? norms[k + 1] * vector[k + 1] : 0)) * inverse_pivots[k];
        energy += vector[k] * vector[k];
      }
      const double scale = 1 / sqrt(energy);
      for (int k = 0; k < size; ++k) vector[k] *= scale;
    }
  }
};

/// Replaces the space's start by the unit vector of least energy in its Krylov space. The space keeps vectors u₀, u₁,
/// ...
///   start()               sets u₀, and returns ‖u₀‖²
///   apply()               sets y = H u for the last u, and returns ⟨u, y⟩
///   advance(a, b, c)      appends a y + b u + c (the one before u), and returns its squared norm
///   finish(weights, n)    leaves Σ weights[k] uₖ, normalised
///   once(work)            runs `work` on the tridiagonal matrix once, and lets all see what it wrote
template <typename Space>
TENFOLD_HOST_DEVICE void lanczos(Space& space, Tridiagonal& t, const LanczosOptions& options) {
  const bool adaptive = options.residual > 0 || options.reduction > 0;
  double norm = sqrt(space.start());
  double previous = HUGE_VAL;
  double wanted = options.residual;
  int size = 0;
  for (bool done = false; !done;) {
    const double value = space.apply() / (norm * norm);
    const bool last = ++size == options.steps;
    const double next = last ? 0 : sqrt(space.advance(1 / norm, -value / norm, -norm / previous));
    done = !(next > options.rounding);
    const bool judged = adaptive && (size < 16 || size % 8 == 0);
    space.once([&] {
      if (size == 1) t.lowest = t.solved = 0;
      t.diagonal[size - 1] = value;
      t.norms[size - 1] = norm;
      if (done || judged) t.solve(size, options.rounding);
    });
    if (size == 1) wanted = fmax(wanted, options.reduction * next);
    done = done || (judged && next * fabs(t.vector[size - 1]) <= wanted);
    previous = norm;
    norm = next;
  }
  space.once([&] {
    for (int k = 0; k < size; ++k) t.vector[k] /= t.norms[k];
  });
  space.finish(t.vector, size);
}

}  // namespace tenfold::blocks
