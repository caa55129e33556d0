#include "sparse/training.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "tenfold/error.hpp"

namespace tenfold::sparse {
namespace {

// In sweeps of least squares.
constexpr Index exploring_sweeps = 3;
constexpr Index resting_sweeps = 4;
constexpr Index unwatched_sweeps = 40;
constexpr Index bias_sweeps = 10;
constexpr Index most_sweeps = 200;

/// Whether the last errors all lie within this share of each other.
bool is_level(const std::vector<double>& errors, Index count, double share) {
  const auto [least, most] = std::minmax_element(errors.end() - count, errors.end());
  return *most <= (1 + share) * *least;
}

/// Whether the last epochs have lowered the mean squared error too little. It may well rise while the fit explores,
/// and while it explains nothing, terms may still be forming.
bool has_stalled(const std::vector<double>& errors, const std::vector<double>& train_errors, Index pace, Index held) {
  const auto first = errors.begin() + std::min(std::ssize(errors), exploring_sweeps * pace);
  if (first == errors.end()) return false;
  const double least = *std::min_element(first, errors.end());
  const Index patient_sweeps = least > 0.9 ? 30 : held < 100'000 ? 16 : 6;  // few entries give a noisy error
  const Index patience = patient_sweeps * pace;
  if (least < 1e-12) return true;
  // Patience is for noise, and there is none in a fit that has come to rest.
  if (const Index last = resting_sweeps * pace; least <= 0.9 && errors.end() - first >= last &&
                                                is_level(errors, last, 4e-4) && is_level(train_errors, last, 2e-3))
    return true;
  return errors.end() - first > patience && least > 0.999 * *std::min_element(first, errors.end() - patience);
}

class Training {
 public:
  Training(Session& session, const Entries& entries, Optimizer& optimizer)
      : session_(session), entries_(entries), optimizer_(optimizer) {}

  /// Keeps the epoch that does best on the held-out entries, or the last if there are none.
  Trained run(const Estimate& estimate, std::optional<Index> epochs) {
    const Index pace = optimizer_.pace();
    const bool watched = entries_.held > 0;
    const Index exploring = std::min(exploring_sweeps * pace, epochs.value_or(INT64_MAX) / 2);
    Trained best{estimate, {}};
    double least = HUGE_VAL;
    State state{estimate, error_of(estimate), 1};
    std::vector<double> errors;
    std::vector<double> train_errors;
    for (Index epoch = 0; epoch < epochs.value_or((watched ? most_sweeps : unwatched_sweeps) * pace); ++epoch) {
      session_.call->monitor().begin_stage(
          epochs ? 1 / static_cast<double>(*epochs + 1 - epoch) : 0.08 / static_cast<double>(pace), 1);
      const auto start = std::chrono::steady_clock::now();
      if (!try_epoch(state, epoch < exploring) && epoch == 0) throw Error("fit: the first epoch broke down");
      errors.push_back(state.error);
      train_errors.push_back(state.train_error);
      best.history.push_back({entries_.deviation * std::sqrt(state.train_error),
                              watched ? entries_.deviation * std::sqrt(state.error) : NAN,
                              std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()});
      least = std::min(least, state.error);
      // Of errors that differ by less than chance, the later is kept, as the priors go on improving.
      if (state.error <= (1 + 0.5 / std::sqrt(entries_.held + 1)) * least || !watched) {
        best.estimate = state.estimate;
        best.best_epoch = epoch + 1;
      }
      if (!epochs && watched && has_stalled(errors, train_errors, pace, entries_.held)) break;
    }
    return best;
  }

  /// After one more epoch, over all entries.
  Estimate closed(const Estimate& estimate) {
    Estimate closing = estimate.cloned();
    const double squares = optimizer_.run_epoch(closing, {.skips_held_out = false, .exploring = false});
    return std::isfinite(squares) && error_of(closing) <= error_of(estimate) ? closing : estimate;
  }

  /// Terms that explain little may have latched on to outliers. So they are weighed against a fit of the biases alone,
  /// by least squares on the held-out entries, less what chance could give.
  Estimate hedged(const Estimate& estimate, const Estimate& start) {
    const double error = error_of(estimate);
    State biases{start.without_terms(), 0, 0};
    biases.error = error_of(biases.estimate);
    Estimate whole = closed(estimate);
    if (error <= biases.error / 2) return whole;
    optimizer_.restart();
    for (Index epoch = 0; epoch < bias_sweeps * optimizer_.pace(); ++epoch) try_epoch(biases, false);
    // The error is quadratic in the share, so three values give it.
    const double curvature = 2 * (error + biases.error) - 4 * error_of(estimate.blended(biases.estimate, 0.5));
    const double best = 0.5 + (biases.error - error) / (2 * curvature);
    const double variance = error / (static_cast<double>(entries_.held) * curvature);
    const double share = curvature > 0 && best > 0 ? std::clamp(best - variance / best, 0.0, 1.0) : 0;
    return whole.blended(closed(biases.estimate), share);
  }

 private:
  /// With mean squared errors.
  struct State {
    Estimate estimate;
    double error;
    double train_error;
  };

  double error_of(const Estimate& estimate) const {
    return estimate.mean_squared_error(entries_, entries_.held > 0 ? entries_.count() - entries_.held : 0);
  }

  /// Takes back an epoch that overshoots. Returns false if it broke down, and a shorter step would not help.
  bool try_epoch(State& state, bool exploring) {
    Estimate next = state.estimate.cloned();
    const double squares = optimizer_.run_epoch(next, {.skips_held_out = true, .exploring = exploring});
    const double error = std::isfinite(squares) ? error_of(next) : NAN;
    const bool overshot = !(error < 2 * state.error);
    const bool slowed = (overshot || (error > state.error && !exploring)) && optimizer_.slow_down(overshot);
    if (!std::isfinite(error) || (overshot && slowed)) return slowed;
    state = {std::move(next), error, squares / static_cast<double>(entries_.count() - entries_.held)};
    state.estimate.learn_noise(state.train_error);
    return true;
  }

  Session& session_;
  const Entries& entries_;
  Optimizer& optimizer_;
};

}  // namespace

Trained train(Session& session, const Entries& entries, Optimizer& optimizer, const Estimate& start,
              std::optional<Index> epochs) {
  Training training(session, entries, optimizer);
  Trained best = training.run(start, epochs);
  if (entries.held > 0) best.estimate = epochs ? training.closed(best.estimate) : training.hedged(best.estimate, start);
  return best;
}

}  // namespace tenfold::sparse
