#pragma once

#include <memory>
#include <optional>

#include "sparse/estimate.hpp"

namespace tenfold::sparse {

/// A way to improve an estimate, with the indexes that it needs.
class Optimizer {
 public:
  struct Phase {
    bool skips_held_out;

    /// In the first epochs the priors stay wide. Learned from a poor fit, they would erase terms that have yet to form.
    bool exploring;
  };

  Optimizer() = default;
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer() = default;

  /// For each row of a mode, and one more, the number of entries in the rows before it.
  virtual std::vector<int> slice_starts(Index mode) const = 0;

  /// How many epochs do the work of one sweep of least squares.
  virtual Index pace() const = 0;

  /// Returns the sum of the squared residuals, or NaN if the estimate has diverged.
  virtual double run_epoch(Estimate& estimate, Phase phase) = 0;

  /// Told that an epoch made the error worse, or much worse and was taken back. Returns whether it can do better.
  virtual bool slow_down(bool /*taken_back*/) { return false; }

  /// Undoes that, for a new estimate.
  virtual void restart() {}
};

std::unique_ptr<Optimizer> least_squares(Session& session, const Entries& entries, int core_rank);
std::unique_ptr<Optimizer> gradient_descent(Session& session, const Entries& entries, int core_rank,
                                            std::optional<double> step);

}  // namespace tenfold::sparse
