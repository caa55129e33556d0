#pragma once

#include <optional>
#include <vector>

#include "physics/environment.hpp"
#include "physics/overlap.hpp"

namespace tenfold::physics {

/// How to run one sweep.
struct SweepPlan {
  int sites;
  blocks::SubspaceLimits limits;
  blocks::LanczosOptions lanczos;

  /// The norm of a random vector added to each Lanczos start, which lets it leave an eigenstate.
  double kick = 0;

  /// The weight of White's perturbation (2005): the basis also keeps what the operators that cross the bond lead to.
  double mixing = 0;

  /// Whether one update, in the middle, runs Lanczos to convergence. That parts levels that sweeps alone would not.
  bool deep = false;
};

/// Of lower states. No level is further than twice the bound from another.
constexpr double penalty_weight(double norm_bound) { return 2 * norm_bound; }

/// Energies are those of the operator train's paths, without its scale and constant.
struct SweepOutcome {
  double energy;
  double largest_discarded;
  /// The weight that the rank leaves out, summed over the updates. One-site updates show it only while they mix.
  std::optional<double> missing;
  Index rank;

  /// Σ |⟨lower|state⟩|² over the lower states.
  double overlap;
};

/// A state in mixed canonical form, with the environments on both sides of its centre. Between sweeps that is site 0.
class Sweeper {
 public:
  /// Cores are (before, d, after). The state's may be anywhere and of any gauge. Those of the `lower` states are
  /// canonical, and of the wide `dtype` that the work is done in.
  Sweeper(Call& call, const OperatorTrain& h, const std::vector<Tensor>& cores, DType dtype,
          const std::vector<std::vector<Tensor>>& lower);

  SweepOutcome sweep(const SweepPlan& plan);

  /// Views (before, d, after) of the state, which later sweeps leave as they are.
  std::vector<Tensor> cores() const;

 private:
  const OperatorSite& site_at(Position at) const { return at.direction > 0 ? h_.sites[at.site] : mirrored_[at.site]; }
  Enlarged enlarged(Position at, blocks::Stage& forming) const;

  void update(Position at, const SweepPlan& plan);
  void optimize(Position at, const SweepPlan& plan, const blocks::Operator& h, int sites);
  Tensor mixed_basis(const Enlarged& behind, const Tensor& theta, const SweepPlan& plan);
  Tensor basis_of(const Tensor& theta, const blocks::SubspaceLimits& limits);

  /// Whether the sites ahead have no more states than these.
  bool spans_all_ahead(Position at, Index states) const;

  /// Leaves the basis at the site, and takes the rest of θ on to the next one.
  void move(Position at, const Enlarged& behind, const Tensor& theta, const Tensor& basis, int sites);

  void turn(Index site);
  SweepOutcome finish(const SweepPlan& plan);

  Call& call_;
  const OperatorTrain& h_;
  std::vector<OperatorSite> mirrored_;

  /// Each is (d, behind, ahead), facing the centre. The centre faces the way of the sweep.
  std::vector<Tensor> cores_;

  /// For each bond, that of the side away from the centre.
  std::vector<Environment> environments_;

  std::vector<Overlap> lower_;

  /// The squared norm that each truncation of this sweep kept.
  std::vector<Tensor> kept_;

  /// In a one-site sweep, the squared norm of what each basis left out of θ's images.
  std::vector<Tensor> spilt_;
};

}  // namespace tenfold::physics
