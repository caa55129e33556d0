#include <algorithm>
#include <cmath>

#include "sparse/fibre_index.hpp"
#include "sparse/optimizer.hpp"

namespace tenfold::sparse {
namespace {

/// Solves for all rows of each mode in turn, longest mode first.
class LeastSquares final : public Optimizer {
 public:
  LeastSquares(Session& session, const Entries& entries, int core_rank) : session_(session) {
    // Enough pieces to fill a GPU, but each long enough that its sums take less memory than its entries.
    const Index longest_piece =
        std::max<Index>(std::clamp<Index>(entries.count() >> 15U, 256, 4096), 2 * system_size(core_rank));
    for (const Index mode : entries.longest_first())
      indexes_.emplace_back(session, entries, mode, FibreIndex::Options{longest_piece});
  }

  std::vector<int> slice_starts(Index mode) const override {
    return std::ranges::find(indexes_, mode, [](const FibreIndex& index) { return index.modes()[0]; })->slice_starts();
  }

  Index pace() const override { return 1; }

  double run_epoch(Estimate& estimate, Phase phase) override {
    for (const FibreIndex& index : indexes_) {
      const Index mode = index.modes()[0];
      const RowProblem problem = estimate.problem(mode);
      const SmallMatrix& whitening = problem.basis.inverse;
      const SmallMatrix precision = whitening.transposed() * whitening;
      const SmallMatrix pull = problem.prior_mean * precision;
      const SmallMatrix prior(precision.rows() + 2, precision.rows(), [&](Index i, Index j) {
        return estimate.noise() * (i < 2 ? -pull(i, j) : precision(i - 2, j));
      });
      const Tensor penalty = problem.uncertainty.above(prior).write(session_.call);
      session_.operations->solve_rows(
          index.sweep(estimate.tables(), estimate.core_rank(), phase.skips_held_out),
          {penalty.data<double>(), penalty.data<double>() + prior.columns() * prior.columns()});
      if (!estimate.learn(mode, problem, phase.exploring)) return NAN;
    }
    return indexes_.back().squared_residuals(session_);
  }

 private:
  Session& session_;
  std::vector<FibreIndex> indexes_;
};

}  // namespace

std::unique_ptr<Optimizer> least_squares(Session& session, const Entries& entries, int core_rank) {
  return std::make_unique<LeastSquares>(session, entries, core_rank);
}

}  // namespace tenfold::sparse
