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

/// X ← linear · X + quadratic · X².
struct Polynomial {
  double linear;
  double quadratic;
};

/// Chooses the steps.
class Steering {
 public:
  /// Keeps values that are lost in rounding positive.
  static constexpr double shift = 2e-16;

  TENFOLD_HOST_DEVICE explicit Steering(const SubspaceLimits& limits)
      : rank_(static_cast<double>(limits.max_rank)), floor_(limits.min_weight > 0 ? limits.min_weight + shift : 0) {}

  TENFOLD_HOST_DEVICE bool finished() const { return closing_ == 2; }

  TENFOLD_HOST_DEVICE Polynomial next(Moments x) {
    const bool cut_is_right = fabs(x.first - rank_) < 0.5 || (floor_ > 0.1 && x.first < rank_);
    // Once X is nearly a projector, a step of each kind squares its defect.
    if (closing_ > 0 || (cut_is_right && fabs(x.first - x.second) < 1e-8))
      return ++closing_ == 1 ? Polynomial{2, -1} : Polynomial{0, 1};
    const double stretch = folding_ ? safe_stretch(x) : 1;
    folding_ = stretch > 1;
    doubt_ *= 2 * stretch;
    const Polynomial step =
        folding_ || (x.first < rank_ && floor_ < 0.5) ? Polynomial{2 * stretch, -stretch * stretch} : Polynomial{0, 1};
    floor_ *= step.linear + step.quadratic * floor_;
    return step;
  }

 private:
  /// The cut may start 1e-16 from the edge. s X (2 - s X) raises it by 2s, and folds the largest values back to
  /// s (2 - s). That is harmless while the trace proves that all values so high are kept.
  TENFOLD_HOST_DEVICE double safe_stretch(Moments x) const {
    for (double s = 1.8; doubt_ < 0.03 && s > 1.1; s -= 0.2) {
      const double fold = s * (2 - s);
      if (s * (2 * x.first - s * x.second) < fold * rank_ && 2 * s * floor_ < fold) return s;
    }
    return 1;
  }

  double rank_;

  /// Where the steps have taken `min_weight`, and how far under 0 rounding may have left a value.
  double floor_;
  double doubt_ = 1e-14;

  bool folding_ = true;
  int closing_ = 0;
};

/// Returns the rank of the projector that it leaves in the space, or 0 if values at the cut were too close to part.
/// The space's start(shift) sets X = G / tr G + shift, and step(polynomial) applies one. Both return the new moments.
template <typename Space>
TENFOLD_HOST_DEVICE std::int64_t purify(Space& space, const SubspaceLimits& limits) {
  Steering steering(limits);
  Moments x = space.start(Steering::shift);
  for (int step = 0; step < 128 && x.first > 0 && x.first < 1e9; ++step) {
    x = space.step(steering.next(x));
    if (steering.finished()) return llround(x.first);
  }
  return 0;
}

}  // namespace tenfold::blocks
