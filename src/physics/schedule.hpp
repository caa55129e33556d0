#pragma once

#include <optional>

#include "physics/sweeper.hpp"
#include "tenfold/dmrg.hpp"

namespace tenfold::physics {

/// Decides, from what the sweeps so far gave, how to run the next one and when to stop.
///
/// By default the rank grows fourfold whenever sweeps have little left to gain but from a larger one. Up to a rank of
/// 64 they explore: they are kicked, and keep states of no weight. They mix until the energy has nearly settled, and
/// only a sweep with neither can end the run.
class Schedule {
 public:
  /// Checks the options.
  Schedule(const DmrgOptions& options, const OperatorTrain& h);

  /// Of a random state to start from.
  Index first_rank() const;

  SweepPlan next() const;
  void record(const SweepOutcome& outcome);

  bool converged() const { return converged_; }
  bool over() const {
    return sweeps_ == options_.sweeps.value_or(options_.max_sweeps) || (converged_ && !options_.sweeps);
  }

  /// A rough guess at the next sweep's share of the work that is left.
  double share() const;

 private:
  const DmrgOptions& options_;
  double norm_bound_;

  /// The energy that discarding a unit of weight is taken to cost.
  double energy_per_weight_;

  Index rank_;
  Index sweeps_ = 0;
  Index sweeps_at_rank_ = 0;
  bool exploring_;
  bool mixing_;
  bool converged_ = false;
  std::optional<SweepOutcome> last_;
  double change_;
};

}  // namespace tenfold::physics
