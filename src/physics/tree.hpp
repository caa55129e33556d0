#pragma once

// The contractions of a uniform binary tree. At every level the operator keeps the form Σᵢ hᵢ + Σᵢ Σₖ Aₖ,ᵢ Bₖ,ᵢ₊₁, so
// no step costs more than the fourth power of the rank. The two-site density matrix is likewise held only as its
// traces against each Bₖ and Aₖ.

#include <vector>

#include "backend/blocks/operations.hpp"
#include "backend/call.hpp"
#include "physics/operator_train.hpp"

namespace tenfold::physics {

class Tree {
 public:
  /// `pair` is the operator on two neighbours. Isometries are contiguous and of one wide dtype. They are read where
  /// they lie, so that the caller may change them in place.
  Tree(Call& call, const OperatorTrain& pair, const std::vector<Tensor>& isometries);

  /// Raises the operator through the layers, and returns the mean of its paths per site.
  Number raise();

  /// Both have the isometry's shape, and are absent for a layer that keeps all states.
  struct Update {
    Tensor environment{};
    Tensor earlier{};
  };

  struct Step {
    /// The shift, as a multiple of a bound on the layer's spectrum.
    double damping;

    /// How far to go on from the `earlier` isometry through the present one.
    double momentum;

    /// Added to each density matrix, as a share of its trace. It keeps states that have no weight yet at low energy.
    double least_weight;
  };

  /// After `raise`, lowers the density matrices, and fills the environments of (shift - operator). The bounds are those
  /// that the call before this one measured.
  void lower(const std::vector<Update>& updates, const Step& step);

 private:
  /// Operators and their duals are stacks: h, then each Aₖ, then each Bₖ. The energy changes by tr(dual · dX), so the
  /// dual of h is the density matrix ρ.
  struct Level {
    Tensor operators{};
    Tensor duals{};

    /// The isometry w that leads to the next level.
    Tensor isometry{};

    /// (h ⊗ 1 + 1 ⊗ h + Σ Aₖ ⊗ Bₖ) w; each (1 ⊗ Aₖ) w, (Bₖ ⊗ 1) w, (1 ⊗ Bₖ) w and (Aₖ ⊗ 1) w; and (1 ⊗ h) w.
    Tensor images{};

    /// w times each dual of the next level; and each (1 ⊗ Bₖ) w ρ and (Aₖ ⊗ 1) w ρ.
    Tensor weighted{};

    /// Each operator X, with h less its mean; each XᴴX; and their squares.
    Tensor powers{};
  };

  Index operator_count() const { return 1 + 2 * pairs_; }
  bool is_top(Index level) const { return level + 2 == std::ssize(levels_); }

  void add_raising(blocks::Program& program, Index level) const;
  void add_lowering(blocks::Program& program, Index level, double least_weight) const;
  blocks::Sum environment(Index level, const Update& update, const Step& step) const;
  void add_norms(blocks::Program& program, Index level) const;

  /// What is left in a level's h of the mean, which is `drift_` a site.
  double drift(Index level) const;

  Call& call_;
  Index pairs_;

  /// From the sites up to the whole ring.
  std::vector<Level> levels_;

  /// The sites' h as given. `offset_`, the mean as last measured, is taken off it so that the raised h stay small.
  Tensor on_site_;
  double offset_ = 0;
  double drift_ = 0;

  /// For each level, tr (XᴴX)⁴ of each operator; but for the last, the operators. On the device, and as last read.
  Tensor numbers_;
  std::vector<double> read_;
};

}  // namespace tenfold::physics
