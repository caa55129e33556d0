#pragma once

#include <cstdint>
#include <optional>

#include "physics/sweeper.hpp"
#include "tenfold/dmrg.hpp"

namespace tenfold::physics {

/// Decides, from what the sweeps so far gave, how to run the next one and when to stop.
///
/// By default, independent starts are relaxed at a small rank and then summed. One start picks among nearly equal
/// levels, such as a chain's edge states, by chance, and later sweeps cannot undo that; from the sum they can choose.
/// The rank then grows fourfold whenever sweeps have little left to gain but from a larger one. The first sweeps
/// explore: they are kicked, and keep states of no weight. Sweeps mix until the energy has nearly settled, and only one
/// that does neither can end the run.
class Schedule {
 public:
  /// What the next sweep begins with.
  enum class Start : std::uint8_t {
    last_state,
    random_state,  ///< and the last one is set aside
    sum            ///< of the last state and those set aside
  };

  /// Checks the options.
  Schedule(const DmrgOptions& options, const OperatorTrain& h);

  Start start() const { return start_; }
  Index rank() const { return rank_; }
  SweepPlan next() const;
  void record(const SweepOutcome& outcome);

  bool converged() const { return converged_; }
  bool over() const { return sweeps_left_ == 0 || (converged_ && !options_.sweeps); }

  /// A rough guess at the next sweep's share of the work that is left.
  double share() const;

 private:
  /// Goes on from a rank that is not the last.
  void advance(const SweepOutcome& outcome);

  const DmrgOptions& options_;
  double norm_bound_;

  /// The energy that discarding a unit of weight is taken to cost.
  double energy_per_weight_;

  Index rank_;
  Index sweeps_left_;
  Index sweeps_at_rank_ = 0;
  int starts_left_ = 0;
  Start start_ = Start::last_state;
  bool exploring_;
  bool mixing_;
  bool converged_ = false;
  std::optional<SweepOutcome> last_;
};

}  // namespace tenfold::physics
