#pragma once

#include <algorithm>
#include <vector>

#include "linalg/budget.hpp"

namespace tenfold::linalg {

/// The share that rounding can hide in, or add to, a float64 Gram matrix or a difference of squared norms.
constexpr double gram_noise = 1e-13;

/// The shares by which rounding may be wrong.
struct Noise {
  /// About how much a set of vectors discards.
  double offset = 0;

  /// About which of two sets discards less.
  double blur = 0;
};

/// Leading left singular vectors of a batch of matrices with rows <= columns, and what keeping the first k would lose.
class Spectrum {
 public:
  /// `values` are the energies along the vectors, (batch, count), and `outside` the energy that each matrix has left.
  Spectrum(Tensor vectors, std::vector<double> values, const std::vector<double>& outside, Noise noise);

  /// Allows that an exact SVD may gain this much energy, (batch, count), by improving each vector.
  void set_gains(const std::vector<double>& gains);

  /// Takes shares of the energy that a sketch stands for, in place of its own. That scatters with the leading values,
  /// far more than a tail does.
  void rebase(Index entry, double energy);

  /// Keeps the values alone.
  void forget_vectors() { vectors_ = {}; }

  const Tensor& vectors() const { return vectors_; }
  Index batch() const { return batch_; }
  Index side() const { return side_; }
  Index count() const { return count_; }
  const std::vector<double>& values() const { return values_; }
  double total(Index entry) const { return totals_[entry]; }

  /// The share discarded at `rank`.
  double tail(Index entry, Index rank) const { return tails_[entry * (count_ + 1) + rank]; }

  /// The share along one vector.
  double share(Index entry, Index index) const { return std::max(0.0, tail(entry, index) - tail(entry, index + 1)); }

  /// How much less an exact SVD may discard at `rank`.
  double slack(Index entry, Index rank) const { return slack_.empty() ? 0 : slack_[entry * (count_ + 1) + rank]; }

  Noise noise() const { return noise_; }

 private:
  Tensor vectors_;
  Index batch_, side_, count_;
  std::vector<double> values_, totals_, tails_, slack_;
  Noise noise_;
};

/// How a stand-in's spectrum may differ from that of the matrix it stands for.
struct Doubt {
  double noise = 0;

  /// The number of columns, if the stand-in is a sketch.
  Index sketch_width = 0;

  /// Whether single columns of the sketch hold much of the leading subspace. Two of those may meet at any width, and
  /// spoil the vectors. The true loss then shows it, unless the same accident also raises the sketch's tail.
  bool coherent = false;

  /// As in `Limits`.
  bool measured_later = false;
};

/// A rank, and whether the spectrum proves that it keeps the contract.
struct Choice {
  enum class Verdict : std::uint8_t {
    proven,
    too_few_vectors,  ///< the rank is a lower bound
    unconverged,      ///< only the slack is in the way
    unresolved        ///< noise or doubt is in the way
  };

  Verdict verdict;
  Index rank;

  /// For each matrix: the loss, and what an exact SVD is expected to lose.
  std::vector<Loss> losses{};
  std::vector<double> optima{};
};

/// The smallest rank within the limits, common to the batch.
Choice choose_rank(const Spectrum& spectrum, const Limits& limits, const Doubt& doubt = {});

/// How far apart a coupling ρ pushes each of two eigenvalues: the top one of [[gap, ρ], [ρ, 0]], less `gap`.
double repulsion(double squared_coupling, double gap);

/// Whether a loss is within the contract's 1% in norm, or its few epsilons, of the exact SVD's.
bool near_optimal(double loss, double optimum, double epsilon);

/// Whether a loss known to ±noise gives the error to the contract's 5%, or its few epsilons.
bool resolved(double loss, double noise, double epsilon);

}  // namespace tenfold::linalg
