#include "sparse/training.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "tenfold/error.hpp"

namespace tenfold::sparse {
namespace {

// In sweeps of least squares.
constexpr Index exploring_sweeps = 3;
constexpr Index unwatched_sweeps = 40;
constexpr Index most_sweeps = 200;

/// Whether the last epochs have lowered the mean squared error too little. It may well rise while the fit explores,
/// and while it explains nothing, terms may still be forming.
bool has_stalled(const std::vector<double>& errors, Index pace, Index held) {
  const auto first = errors.begin() + std::min(std::ssize(errors), exploring_sweeps * pace);
  if (first == errors.end()) return false;
  const double least = *std::min_element(first, errors.end());
  const Index patient_sweeps = least > 0.9 ? 30 : held < 100'000 ? 16 : 6;  // few entries give a noisy error
  const Index patience = patient_sweeps * pace;
  if (least < 1e-12) return true;
  return errors.end() - first > patience && least > 0.999 * *std::min_element(first, errors.end() - patience);
}

}  // namespace

Trained train(Session& session, const Entries& entries, Optimizer& optimizer, Estimate estimate,
              std::optional<Index> epochs) {
  const Index pace = optimizer.pace();
  const bool watched = entries.held > 0;
  const Index trained_count = entries.count() - entries.held;
  const auto error_of = [&](const Estimate& tried) {
    return tried.mean_squared_error(entries, watched ? trained_count : 0);
  };
  const auto phase_of = [&](Index epoch, bool skips_held_out) {
    return Optimizer::Phase{skips_held_out, epoch < std::min(exploring_sweeps * pace, epochs.value_or(INT64_MAX) / 2)};
  };

  Trained best{estimate, {}};
  double least = HUGE_VAL;
  double kept_error = least;
  double error = error_of(estimate);
  double train_error = error;
  std::vector<double> errors;
  for (Index epoch = 0; epoch < epochs.value_or((watched ? most_sweeps : unwatched_sweeps) * pace); ++epoch) {
    session.call->monitor().begin_stage(
        epochs ? 1 / static_cast<double>(*epochs + 1 - epoch) : 0.08 / static_cast<double>(pace), 1);
    const auto start = std::chrono::steady_clock::now();
    Estimate next = estimate.cloned();
    const double squares = optimizer.run_epoch(next, phase_of(epoch, true));
    const double next_error = std::isfinite(squares) ? error_of(next) : NAN;
    // Least squares cannot overshoot, so its error is allowed to rise.
    const bool overshot = !(next_error < 2 * error);
    const bool can_retry =
        (overshot || (next_error > error && !phase_of(epoch, true).exploring)) && optimizer.slow_down(overshot);
    if (!std::isfinite(next_error) && !can_retry && epoch == 0) throw Error("fit: the first epoch broke down");
    if (std::isfinite(next_error) && !(overshot && can_retry)) {
      estimate = std::move(next);
      error = next_error;
      train_error = squares / static_cast<double>(trained_count);
      estimate.learn_noise(train_error);
    }
    errors.push_back(error);
    best.history.push_back({entries.deviation * std::sqrt(train_error),
                            watched ? entries.deviation * std::sqrt(error) : NAN,
                            std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()});
    least = std::min(least, error);
    // Of errors that differ by less than chance, the later is kept, as the priors go on improving.
    if (error <= (1 + 0.5 / std::sqrt(entries.held + 1)) * least || !watched) {
      kept_error = error;
      best.estimate = estimate;
      best.best_epoch = epoch + 1;
    }
    if (!epochs && watched && has_stalled(errors, pace, entries.held)) break;
  }

  if (watched) {
    Estimate closing = best.estimate.cloned();
    const double squares = optimizer.run_epoch(closing, {.skips_held_out = false, .exploring = false});
    if (std::isfinite(squares) && error_of(closing) <= kept_error) best.estimate = std::move(closing);
  }
  return best;
}

}  // namespace tenfold::sparse
