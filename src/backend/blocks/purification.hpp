#pragma once

// The projector onto the leading eigenvectors of a Gram matrix, by matrix squares alone (Niklasson's trace-correcting
// purification, 2002). With its values in [0, 1], X² lowers them and 2X - X² raises them, and both keep their order.
// Choosing the one that takes the trace toward the rank drives the leading values to 1 and the rest to 0.
// It is written once, for a host that issues operations and for a kernel that runs it whole.

#include <cmath>
#include <cstdint>

#include "core/integer.hpp"

namespace tenfold::blocks {

struct SubspaceLimits {
  std::int64_t max_rank;

  /// Eigenvalues under this share of the trace are left out, all but the first.
  double min_weight = 0;
};

/// tr X and tr X².
struct Moments {
  double first;
  double second;
};

/// Returns the rank of the projector that it leaves in the space, or 0 if values at the cut were too close to part.
///   start(shift)   sets X = G / tr G + shift
///   step(a, b)     sets X = a X + b X²
/// Both return the moments of the new X.
template <typename Space>
TENFOLD_HOST_DEVICE std::int64_t purify(Space& space, const SubspaceLimits& limits) {
  constexpr double shift = 2e-16;  // keeps values that are lost in rounding positive
  const auto rank = static_cast<double>(limits.max_rank);
  Moments x = space.start(shift);
  double floor = limits.min_weight > 0 ? limits.min_weight + shift : 0;  // where the steps have taken `min_weight`
  double doubt = 1e-14;  // how far under 0 rounding may have left a value
  bool folding = true;
  for (int step = 0; step < 128 && x.first > 0 && x.first < 1e9; ++step) {
    const double defect = x.first - x.second;
    if (fabs(defect) < 1e-8 && (fabs(x.first - rank) < 0.5 || (floor > 0.1 && x.first < rank))) {
      space.step(2, -1);  // a step of each kind squares the defect
      return llround(space.step(0, 1).first);
    }
    // The cut may start 1e-16 from the edge. s X (2 - s X) raises it by 2s, and folds the largest values back to
    // s (2 - s). That is harmless while the trace proves that all values so high are kept.
    double stretch = 1;
    for (double s = 1.8; folding && doubt < 0.03 && stretch == 1 && s > 1.1; s -= 0.2) {
      const double fold = s * (2 - s);
      if (s * (2 * x.first - s * x.second) < fold * rank && 2 * s * floor < fold) stretch = s;
    }
    doubt *= 2 * stretch;
    folding = stretch > 1;
    if (folding || (x.first < rank && floor < 0.5)) {
      x = space.step(2 * stretch, -stretch * stretch);
      floor *= stretch * (2 - stretch * floor);
    } else {
      x = space.step(0, 1);
      floor *= floor;
    }
  }
  return 0;
}

}  // namespace tenfold::blocks
