// Held-out entries choose the rank, unless it is given, and the penalty's strength. The fit then finishes on all
// entries.

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/text.hpp"
#include "linalg/products.hpp"
#include "linalg/scaling.hpp"
#include "tubal/fit.hpp"

namespace tenfold::tubal {
namespace {

constexpr const char* caller = "tubal.complete";

class Completer {
 public:
  Completer(Call& call, Fit& fit, const CompletionOptions& options, Fit::Errors energies, DType dtype)
      : call_(call), fit_(fit), options_(options), energies_(energies), exact_(is_wide(dtype) ? 1e-11 : 5e-6) {}

  std::vector<double> history;
  bool converged = true;

  /// Returns the held-out error of the best choice.
  double choose(Index most_rank) {
    double best = settle(0.02);
    const auto keep_if_better = [&](double ratio, const auto& change) {
      const Fit::Model before = fit_.model();
      const double strength = strength_;
      change();
      const double tried = settle(0.02);
      if (tried < ratio * best || tried <= 10 * exact_) {
        best = tried;
        return true;
      }
      fit_.restore(before);
      strength_ = strength;
      return false;
    };
    while (converged && best > 10 * exact_) {
      const bool may_grow =
          !options_.rank && fit_.rank() < most_rank && 4 * fit_.live(strength_).rank > 3 * fit_.rank();
      if (may_grow && keep_if_better(0.98, [&] { fit_.grow(std::min(most_rank, 2 * fit_.rank())); })) continue;
      if (!keep_if_better(0.98, [&] { strength_ /= 3; })) break;
    }
    if (const Index live = options_.rank ? fit_.rank() : fit_.live(strength_).rank; converged && live < fit_.rank()) {
      keep_if_better(1.02, [&] { fit_.shrink(live); });
    }
    // Where each rank matters, one too many can fit well and still be undetermined.
    while (!options_.rank && converged && fit_.rank() > 1 && fit_.rank() <= 8) {
      if (!keep_if_better(1, [&] { fit_.shrink(fit_.rank() - 1); })) break;
    }
    return best;
  }

  void finish(double held_out_error) {
    if (held_out_error <= 2 * exact_ && error() <= exact_) return;  // the held-out entries are fitted already
    const bool has_held_out = !std::isnan(held_out_error);
    if (has_held_out) energies_ = {energies_.fitted + energies_.held_out, 0};
    if (!has_held_out) strength_ = 0.1;
    fit_.use_all_entries();
    settle(0.003);
  }

  /// The relative error on all the observed entries.
  double error() {
    const auto [fitted, held_out] = fit_.errors();
    return energies_.fitted > 0 ? std::sqrt((fitted + held_out) / (energies_.fitted + energies_.held_out)) : 0;
  }

  double unknowns_per_slice() { return std::max(1.0, fit_.live(strength_).total); }

 private:
  /// Sweeps until three sweeps lower the error by less than `gain`. Returns the held-out error.
  double settle(double gain) {
    for (Index sweeps = 0;; ++sweeps) {
      converged = std::ssize(history) < options_.max_iterations;
      if (!converged) break;
      call_->monitor().begin_stage(0.02, 1);
      fit_.sweep(strength_);
      history.push_back(error());
      if (history.back() <= exact_ || (sweeps >= 4 && history.back() > (1 - gain) * history[history.size() - 4])) break;
    }
    return energies_.held_out > 0 ? std::sqrt(fit_.errors().held_out / energies_.held_out) : 0;
  }

  Call& call_;
  Fit& fit_;
  const CompletionOptions& options_;
  Fit::Errors energies_;
  double exact_;
  double strength_ = 1.5;
};

Shape undetermined(const std::vector<double>& counts, double unknowns) {
  Shape slices;
  for (Index slice = 0; slice < std::ssize(counts); ++slice) {
    if (counts[slice] < unknowns) slices.push_back(slice);
  }
  return slices;
}

/// Divides the data by a power of two, which it returns, if its squares are not safe.
int make_safe(Call& call, Tensor& data) {
  const Tensor observed = call.zeros(data.shape(), data.dtype());
  if (linalg::is_safe(call.read(call->observe(observed, data, {Observation::Value::residual})).front(), data.dtype()))
    return 0;
  const double largest = call.read(call->reduce(observed.reshaped({1, -1}), Reduction::largest)).front();
  require(std::isfinite(largest), caller, ": an observed entry is infinite");
  const int exponent = largest == 0 ? 0 : std::clamp(std::ilogb(largest), -1022, 1022) / 2 * 2;
  data = call.copy(data, data.dtype());
  linalg::multiply_by(call, data, std::ldexp(1.0, -exponent));
  return exponent;
}

}  // namespace

Completion complete(const Tensor& a, const CompletionOptions& options, const Context& context) {
  const Shape shape = checked_shape(caller, a);
  require(options.rank.value_or(1) >= 1, caller, ": rank must be at least 1, got ", options.rank.value_or(1));
  require(options.max_iterations >= 1, caller, ": max_iterations must be at least 1, got ", options.max_iterations);
  Call call(context, a.device(), options.seed);
  Tensor data = call.take(a);
  const int exponent = make_safe(call, data);
  const Coverage coverage = coverage_of(call, data);
  require(coverage.observed > 0, caller, ": the mask is empty, so no entry is observed");

  // Entries are held out as they are missing: singly, or in whole tubes.
  const Index unit = coverage.whole_tubes ? shape[2] : 1;
  const bool has_held_out = coverage.observed >= static_cast<double>(160 * unit);
  Fit fit(call, data, coverage, {Observation::Value::residual, has_held_out, unit, call.next_seed()});
  const Index side = std::min(shape[0], shape[1]);
  fit.grow(std::min(side, options.rank.value_or(has_held_out ? 4 : 1)));
  Completer completer(call, fit, options, fit.errors(), a.dtype());
  const double held_out_error = has_held_out ? completer.choose(side) : std::numeric_limits<double>::quiet_NaN();
  completer.finish(held_out_error);

  const double unknowns = completer.unknowns_per_slice();
  Completion result{pack(call, fit.terms(), shape, a.dtype(), exponent, {.error = completer.error()}),
                    completer.history,
                    held_out_error,
                    completer.converged,
                    undetermined(coverage.rows, unknowns),
                    undetermined(coverage.columns, unknowns)};
  call.finish();
  return result;
}

}  // namespace tenfold::tubal
