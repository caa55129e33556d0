#include "physics/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/text.hpp"

namespace tenfold::physics {
namespace {

/// Even under a lower `max_rank`, starts have this rank: fewer states may not move a domain wall.
constexpr Index starting_rank = 16;
constexpr Index most_sweeps_at_a_lower_rank = 6;

/// The last rank at which sweeps explore.
Index explored_rank(Index max_rank) { return std::clamp(max_rank, 2 * starting_rank, 4 * starting_rank); }

void check(const DmrgOptions& options) {
  require(options.max_rank >= 1, "dmrg: max_rank must be at least 1, got ", options.max_rank);
  require(options.sweeps.value_or(1) >= 1, "dmrg: sweeps must be at least 1, got ", options.sweeps.value_or(1));
  require(options.max_sweeps >= 1, "dmrg: max_sweeps must be at least 1, got ", options.max_sweeps);
  require(options.sites == 1 || options.sites == 2, "dmrg: sites must be 1 or 2, got ", options.sites);
  const Index steps = options.lanczos_steps.value_or(2);
  require(steps >= 2 && steps <= blocks::Tridiagonal::capacity, "dmrg: lanczos_steps must be 2 to ",
          blocks::Tridiagonal::capacity, ", got ", steps);
  const double tol = options.energy_tol.value_or(0.5);
  require(tol > 0 && tol < 1, "dmrg: energy_tol is relative and must lie between 0 and 1, got ", tol);
  const double weight = options.min_weight.value_or(0);
  require(weight >= 0 && weight <= 1e-3, "dmrg: min_weight must lie between 0 and 0.001, got ", weight);
}

}  // namespace

Schedule::Schedule(const DmrgOptions& options, const OperatorTrain& h)
    : options_(options),
      norm_bound_(h.norm_bound),
      energy_per_weight_(h.norm_bound / static_cast<double>(h.sites.size())),
      rank_(options.sweeps ? options.max_rank : starting_rank),
      sweeps_left_(options.sweeps.value_or(options.max_sweeps)),
      exploring_(!options.sweeps),
      mixing_(exploring_) {
  check(options);
  if (options.sweeps) return;
  for (const Index rank : options.initial ? options.initial->ranks() : Shape{})
    rank_ = std::max(rank_, std::min(rank, options.max_rank));
  if (rank_ == starting_rank && options.max_sweeps > 4 * most_sweeps_at_a_lower_rank) start_number_ = 1;
}

SweepPlan Schedule::next() const {
  SweepPlan plan{
      .sites = static_cast<int>(options_.sites),
      .limits = {sweeps_left_ == 1 ? std::min(rank_, options_.max_rank) : rank_,
                 exploring_ ? 0 : options_.min_weight.value_or(options_.sweeps ? 0 : 1e-14)},
      .lanczos = {static_cast<int>(options_.lanczos_steps.value_or(12)), 8 * epsilon(DType::float64) * norm_bound_},
      .kick = exploring_ ? 1 / static_cast<double>(rank_ * rank_) : 0,
      .mixing = mixing_ ? 1e-4 : 0};
  if (options_.lanczos_steps) return plan;
  plan.lanczos.residual = 1e-9 * energy_per_weight_;
  plan.lanczos.reduction = 0.1;
  // While the rank grows, a deep update would choose between the starts by how well each happens to be held.
  plan.deep = !exploring_ && (!mixing_ || sweeps_at_rank_ > 0);
  return plan;
}

void Schedule::record(const SweepOutcome& outcome, const std::function<double()>& likeness) {
  // The penalty is part of what sweeps minimise.
  const auto cost = [&](const SweepOutcome& of) { return of.energy + penalty_weight(norm_bound_) * of.overlap; };
  const double change = last_ ? std::abs(cost(*last_) - cost(outcome)) : HUGE_VAL;
  const double earlier_truncation = truncation_;
  if (outcome.missing) truncation_ = energy_per_weight_ * *outcome.missing;
  const double tolerance =
      options_.energy_tol ? *options_.energy_tol * norm_bound_ : std::max(1e-12 * norm_bound_, 0.02 * truncation_);
  const bool held_by_rank = change <= std::max(30 * std::max(truncation_, earlier_truncation), 100 * tolerance);
  const bool at_last_rank = !exploring_ && rank_ == options_.max_rank;
  converged_ = at_last_rank && !mixing_ && change <= tolerance && outcome.overlap < 1e-4;
  last_ = outcome;
  start_ = Start::last_state;
  --sweeps_left_;
  ++sweeps_at_rank_;
  if (options_.sweeps) return;

  if (at_last_rank) {
    const bool settled = change <= 100 * tolerance || (sweeps_at_rank_ == 1 && held_by_rank);
    // Turning it on or off itself changes the energy, so it comes back only once.
    mixing_ = !settled && sweeps_at_rank_ < 20 && (mixing_ || !std::exchange(mixed_again_, true));
  } else if (held_by_rank || (std::isinf(change) && rank_ > starting_rank) ||
             sweeps_at_rank_ == most_sweeps_at_a_lower_rank) {
    start_number_ > 0 ? end_start(outcome, likeness) : raise_rank(outcome);
  }
}

void Schedule::end_start(const SweepOutcome& outcome, const std::function<double()>& likeness) {
  if (start_number_ == 1 || (start_number_ == 2 && likeness() < 0.98)) {
    start_ = Start::random_state;
    ++start_number_;
    sweeps_at_rank_ = 0;
    return last_.reset();
  }
  raise_rank(outcome);
  if (std::exchange(start_number_, 0) == 2) return;
  start_ = Start::sum;
  // A part of little weight is cut hardest, and would be lost for the energy that this costs it.
  if (outcome.missing > 1e-8) rank_ = std::clamp(options_.max_rank, rank_, 16 * starting_rank);
}

void Schedule::raise_rank(const SweepOutcome& outcome) {
  sweeps_at_rank_ = 0;
  if (exploring_ && rank_ < explored_rank(options_.max_rank)) {
    rank_ = explored_rank(options_.max_rank);
    return;
  }
  const bool full = outcome.rank == rank_;
  exploring_ = false;
  mixing_ = (full && rank_ < options_.max_rank) || options_.sites == 1;
  rank_ = full ? std::min(4 * rank_, options_.max_rank) : options_.max_rank;
}

double Schedule::share() const {
  if (options_.sweeps) return 1 / static_cast<double>(sweeps_left_);
  return 0.4 * std::min(1.0, static_cast<double>(rank_) / static_cast<double>(options_.max_rank));
}

}  // namespace tenfold::physics
