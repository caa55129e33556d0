#include "linalg/budget.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <limits>

#include "core/text.hpp"

namespace tenfold::linalg {

void require_limit(std::string_view caller, const TruncationOptions& options) {
  require(options.tol || options.max_rank, caller, ": give tol, max_rank or both");
}

Budget::Budget(std::string_view caller, const TruncationOptions& options, DType dtype, Index truncations)
    : options_(options), epsilon_(epsilon(dtype)), truncations_(truncations), remaining_(truncations) {
  require(options.max_rank.value_or(1) >= 1, caller, ": max_rank must be at least 1, got ",
          options.max_rank.value_or(1));
  if (!options.tol) return;
  const double tol = *options.tol;
  require(tol >= 0 && tol < 1, caller, ": tol is a relative error and must lie between 0 and 1, got ", tol);
  // What storing and multiplying the factors adds. Single precision gains from being computed in double.
  const double rounding = (is_wide(dtype) ? 16 : 1.5) * epsilon_ * std::sqrt(static_cast<double>(truncations + 1));
  require(tol >= 2 * rounding, caller, ": tol=", tol, " is under the reach of ", name(dtype), ", which here is ",
          std::setprecision(2), 2.1 * rounding, is_wide(dtype) ? "" : "; raise tol or use double precision");
  allowed_ = std::pow(tol - rounding / 2, 2);
}

Limits Budget::next() const {
  Limits limits{options_.max_rank.value_or(std::numeric_limits<Index>::max()), std::nullopt, epsilon_};
  if (options_.tol) {
    const double even = allowed_ / static_cast<double>(truncations_);
    const double passed_on = (allowed_ - lost_.bound) / static_cast<double>(remaining_);
    limits.share = std::max(even, passed_on) / (1 - lost_.estimate);
  }
  return limits;
}

void Budget::spend(Loss loss, Index truncations) {
  const double kept = 1 - lost_.estimate;
  lost_.estimate += kept * loss.estimate;
  lost_.bound += kept * loss.bound;
  remaining_ -= truncations;
}

Accuracy Budget::accuracy() const {
  return {.error = std::sqrt(lost_.estimate), .tol_met = !options_.tol || std::sqrt(lost_.bound) <= *options_.tol};
}

}  // namespace tenfold::linalg
