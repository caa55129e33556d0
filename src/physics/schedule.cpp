#include "physics/schedule.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"

namespace tenfold::physics {
namespace {

/// Even under a lower `max_rank`, the run starts at this one: fewer states cannot move a domain wall.
constexpr Index least_rank = 16;
constexpr Index explored_rank = 64;
double E(const char* n, double d) {
  const char* v = getenv(n);
  return v ? atof(v) : d;
}

}  // namespace

Schedule::Schedule(const DmrgOptions& options, const OperatorTrain& h)
    : options_(options),
      norm_bound_(h.norm_bound),
      energy_per_weight_(h.norm_bound / static_cast<double>(h.sites.size())),
      rank_(options.sweeps ? options.max_rank : least_rank),
      exploring_(!options.sweeps),
      mixing_(exploring_),
      change_(h.norm_bound) {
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
  if (options.initial && !options.sweeps) {
    for (const Index rank : options.initial->ranks()) rank_ = std::max(rank_, std::min(rank, options.max_rank));
  }
}

Index Schedule::first_rank() const { return options_.sweeps ? options_.max_rank : least_rank; }

SweepPlan Schedule::next() const {
  const double rounding = 8 * epsilon(DType::float64) * norm_bound_;
  SweepPlan plan{static_cast<int>(options_.sites),
                 {rank_, options_.min_weight.value_or(options_.sweeps ? 0 : 1e-14)},
                 {static_cast<int>(options_.lanczos_steps.value_or(E("STEPS", 12))), rounding}};
  if (sweeps_ + 1 == options_.max_sweeps) plan.limits.max_rank = std::min(rank_, options_.max_rank);
  if (!options_.lanczos_steps) {
    plan.lanczos.residual = E("RES", 1e-9) * energy_per_weight_;
    plan.lanczos.reduction = E("RED", 0.03);
    plan.deep_lanczos = {static_cast<int>(rank_ <= explored_rank ? 256 : E("DEEP", 64)), rounding,
                         plan.lanczos.residual * E("DRES", 1)};
    plan.deep_kick = exploring_ ? E("DKICK", 1) : 0;
  }
  if (exploring_) {
    plan.limits.min_weight = 0;
    plan.kick = E("KICK", 1) / static_cast<double>(rank_ * rank_);
  }
  if (mixing_) plan.mixing = E("MIX", 1e-4);
  return plan;
}

void Schedule::record(const SweepOutcome& outcome) {
  // The penalty is part of what sweeps minimise.
  const auto cost = [&](const SweepOutcome& of) { return of.energy + 2 * norm_bound_ * of.overlap; };
  if (last_) change_ = std::abs(cost(*last_) - cost(outcome));
  const double truncation = energy_per_weight_ * outcome.total_discarded;
  const double earlier_truncation = last_ ? energy_per_weight_ * last_->total_discarded : 0;
  const double tolerance = options_.energy_tol ? *options_.energy_tol * norm_bound_
                                               : std::max(1e-11 * norm_bound_, E("TR", 0.02) * truncation);
  const bool held_by_rank =
      last_ && change_ <= std::max(E("GROW", 30) * std::max(truncation, earlier_truncation), 100 * tolerance);
  if (getenv("TRACE"))
    fprintf(stderr, "rank %ld/%ld ex %d mix %d E %.13f change %.2e trunc %.2e tol %.2e\n", outcome.rank, rank_,
            exploring_, mixing_, outcome.energy, change_, truncation, tolerance);
  converged_ =
      last_ && !exploring_ && !mixing_ && rank_ == options_.max_rank && change_ <= tolerance && outcome.overlap < 1e-4;
  last_ = outcome;
  ++sweeps_;
  ++sweeps_at_rank_;
  if (options_.sweeps) return;

  if (!exploring_ && rank_ == options_.max_rank) {
    mixing_ = change_ > 100 * tolerance && !(sweeps_at_rank_ == 1 && held_by_rank);
  } else if (held_by_rank || sweeps_at_rank_ == 6) {
    exploring_ = exploring_ && rank_ < std::min(explored_rank, options_.max_rank);
    const Index next = std::min(outcome.rank < rank_ && !exploring_ ? options_.max_rank : 4 * rank_, options_.max_rank);
    mixing_ = next > rank_ && outcome.rank == rank_ || exploring_;
    rank_ = next;
    sweeps_at_rank_ = 0;
  }
}

double Schedule::share() const {
  if (options_.sweeps) return 1 / static_cast<double>(*options_.sweeps - sweeps_);
  return 0.4 * std::min(1.0, static_cast<double>(rank_) / static_cast<double>(options_.max_rank));
}

}  // namespace tenfold::physics
