#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "physics/sweeper.hpp"
#include "tenfold/dmrg.hpp"

namespace tenfold::physics {

/// Decides, from what the sweeps so far gave, how to run the next one and when to stop.
///
/// By default two independent starts are relaxed at a small rank. One start picks among nearly equal levels, such as a
/// chain's edge states, by chance, and later sweeps cannot undo that. So if the two differ, a third is made, and the
/// run goes on from their sum. The rank then grows fourfold whenever sweeps have little left to gain but from a larger
/// one. The first sweeps explore: they are kicked, and keep states of no weight. Sweeps mix until the energy has nearly
/// settled, and only one that does neither can end the run.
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
  /// `likeness` gives the overlap of the state with those set aside.
  void record(const SweepOutcome& outcome, const std::function<double()>& likeness);

  bool converged() const { return converged_; }
  bool over() const { return sweeps_left_ == 0 || (converged_ && !options_.sweeps); }

  /// A rough guess at the next sweep's share of the work that is left.
  double share() const;

 private:
  /// Go on from a start, or from a rank that is not the last.
  void end_start(const SweepOutcome& outcome, const std::function<double()>& likeness);
  void raise_rank(const SweepOutcome& outcome);

  const DmrgOptions& options_;
  double norm_bound_;

  /// The energy that discarding a unit of weight is taken to cost.
  double energy_per_weight_;

  Index rank_;
  Index sweeps_left_;
  Index sweeps_at_rank_ = 0;
  /// The number of the start being relaxed, from 1; or 0 once that is over.
  int start_number_ = 0;
  Start start_ = Start::last_state;
  bool exploring_;
  bool mixing_;
  bool mixed_again_ = false;
  bool converged_ = false;
  std::optional<SweepOutcome> last_;

  /// The latest estimate of the energy that the rank costs.
  double truncation_ = 0;
};

}  // namespace tenfold::physics
