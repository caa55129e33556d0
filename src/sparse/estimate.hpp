#pragma once

#include <vector>

#include "sparse/entries.hpp"
#include "sparse/small_matrix.hpp"

namespace tenfold::sparse {

/// What a row of one mode is fitted against. K counts its unknowns, the bias first.
struct RowProblem {
  /// K × K: the variance that an entry's features have because the other modes' rows are uncertain.
  SmallMatrix uncertainty;

  /// K × K: the mean of z zᵀ over the entries, with that variance.
  SmallMatrix curvature;

  /// 2 × K: a row's prior mean is its two covariates times this.
  SmallMatrix prior_mean;

  /// Whitens the prior, and makes the curvature diagonal.
  JointBasis basis;
};

/// The state of a fit, with a penalty that is learned as in variational Bayes.
///
/// Each mode's rows have a Gaussian prior, with a full covariance and a mean that is linear in the logarithm of the
/// row's count. A row's own uncertainty is taken to depend on its count alone, so that no entry need look it up.
class Estimate {
 public:
  /// `slice_starts` has, for each mode, the number of entries before each row.
  Estimate(Session& session, const Entries& entries, const std::vector<std::vector<int>>& slice_starts, Index rank,
           int core_rank);

  /// One with tables of its own.
  Estimate cloned() const;

  /// A copy with every C at zero, and held there, so that the biases alone are fitted. For a new estimate.
  Estimate without_terms() const;

  /// One that predicts `share` of what this does, and the rest as an estimate without terms does. It is for predicting
  /// alone, and cannot be fitted further.
  Estimate blended(const Estimate& biases, double share) const;

  int core_rank() const { return core_rank_; }
  Index order() const { return std::ssize(tables_); }
  const std::vector<Tensor>& tables() const { return tables_; }
  const Tensor& root_counts(Index mode) const { return modes_[mode].root_counts; }

  /// The variance of the noise, which weighs the priors against the entries.
  double noise() const { return noise_; }

  RowProblem problem(Index mode) const;

  /// Follows a change to a mode's table: cuts it to the rank, and renews its moments and, unless `exploring`, its
  /// prior. Returns false if the table is no longer finite.
  bool learn(Index number, const RowProblem& problem, bool exploring);

  void learn_noise(double mean_squared_residual);

  /// Over the records from `first` on.
  double mean_squared_error(const Entries& entries, Index first) const;

  /// 1 × K: the unknowns of an index with no entries.
  SmallMatrix unseen_row(Index mode) const;

  /// 1 × K: the mean of (1, c) over the entries.
  SmallMatrix mean_row(Index mode) const { return {1, core_rank_ + 1, modes_[mode].moments}; }

  /// R × R: the mean of c cᵀ over the entries.
  SmallMatrix cache_moments(Index mode) const { return modes_[mode].moments.trailing(1); }

 private:
  /// Rows whose counts are close.
  struct Bin {
    double rows = 0;
    double entries = 0;
  };

  struct Mode {
    Tensor root_counts;
    std::vector<Bin> bins;
    SmallMatrix prior_mean;
    SmallMatrix prior_covariance;

    /// The means over the entries of (1, c) (1, c)ᵀ, and of the covariance of c.
    SmallMatrix moments;
    SmallMatrix uncertainty;

    /// How many of the unknowns the entries determine.
    double freedom = 0;
  };

  /// Multiplies C by one factor and the other columns by another, in a table and in its prior mean.
  void scale(Index mode, double cache_factor, double other_factor);

  /// Renews a mode's moments. Returns the Gram matrix of its covariates and unknowns, in which each row counts once.
  SmallMatrix measure(Index mode);

  void cut_to_rank(Index mode, const RowProblem& problem);
  void learn_prior(Index number, const SmallMatrix& sums, const SmallMatrix& mean_covariance);

  Session* session_;
  Index rank_;
  int core_rank_;
  double count_;
  double noise_ = 1;
  std::vector<Tensor> tables_;
  std::vector<Mode> modes_;
};

/// Columns of a table, as a stack of one matrix.
inline Tensor columns_of(const Tensor& table, Index first, Index count) { return table.sliced(2, {first, count}); }

}  // namespace tenfold::sparse
