// FasterTucker's SGD, by batches of pieces. One sweep gives the gradients of all modes from the cached C = A B, so an
// entry costs time in proportion to the order. A batch's gradient goes back through B to step the factor A, and C is
// cached again. B is renewed after each epoch, as the root of the rows' covariance that makes the curvature diagonal.

#include <algorithm>
#include <cmath>

#include "sparse/gradient_tables.hpp"
#include "sparse/optimizer.hpp"

namespace tenfold::sparse {
namespace {

constexpr int batches = 8;

/// The furthest that an epoch moves an unknown, in prior deviations. The modes multiply, so they must not all leap.
constexpr double trust_radius = 0.5;

/// One mode's factor and core matrix, for one epoch. The bias is treated as one more column of C.
class Factorization {
 public:
  Factorization(Session& session, const Estimate& estimate, Index mode)
      : problem(estimate.problem(mode)), session_(session), estimate_(estimate), mode_(mode) {
    Call& call = session.call;
    const SmallMatrix& basis = problem.basis.vectors;
    const Index size = basis.rows();
    const SmallMatrix whitening = problem.basis.inverse.transposed();
    const SmallMatrix mean = problem.prior_mean * whitening;
    const SmallMatrix to_factor = SmallMatrix(2, size, [&](Index i, Index k) { return -mean(i, k); }).above(whitening);
    factor_ = call.copy(table(), DType::float32);
    call->product(with_covariates(table()), to_factor.write(call), unknowns(factor_), {});
    core_ = problem.prior_mean.above(basis.transposed()).write(call, DType::float32);

    const SmallMatrix turned = problem.uncertainty * basis;
    const SmallMatrix slopes = basis.transposed() * turned;
    const SmallMatrix offsets = estimate.mean_row(mode) * turned;
    terms_ = SmallMatrix(3, size, [&](Index i, Index k) {
               return i == 0 ? problem.basis.values[k] : i == 1 ? slopes(k, k) : offsets(0, k);
             }).write(call);
  }

  /// Uses up the gradients, which cover a `share` of the entries.
  void descend(const Tensor& gradients, double step, double share) const {
    Call& call = session_.call;
    const Index size = estimate_.core_rank() + 1;
    const Tensor gradient = call->allocate({1, factor_.extent(1), size}, DType::float32);
    call->product(unknowns(gradients), transposed(core_.sliced(1, {2, size})), gradient,
                  {.precision = Precision::plain});
    call->zero(gradients);
    session_.operations->for_each(gradient.size(), Descend{{{factor_.data<float>()}, estimate_.core_rank()},
                                                           size,
                                                           gradient.data<float>(),
                                                           estimate_.root_counts(mode_).data<double>(),
                                                           terms_.data<double>(),
                                                           estimate_.noise(),
                                                           step,
                                                           share,
                                                           trust_radius * std::sqrt(share)});
    call->product(with_covariates(factor_), core_, unknowns(table()), {.precision = Precision::plain});
  }

  RowProblem problem;

 private:
  const Tensor& table() const { return estimate_.tables()[mode_]; }
  Tensor unknowns(const Tensor& rows) const { return columns_of(rows, Column::bias, estimate_.core_rank() + 1); }
  Tensor with_covariates(const Tensor& rows) const {
    return columns_of(rows, Column::popularity, estimate_.core_rank() + 3);
  }

  Session& session_;
  const Estimate& estimate_;
  Index mode_;
  Tensor factor_;
  Tensor core_;
  Tensor terms_;
};

class GradientDescent final : public Optimizer {
 public:
  GradientDescent(Session& session, const Entries& entries, int core_rank, std::optional<double> step)
      : session_(session),
        index_(session, entries, entries.longest_first()[0], {descent_piece(entries.count())}),
        gradients_(session, entries, index_, core_rank),
        safe_step_(std::min(1.0, 3 / static_cast<double>(entries.order()))),
        step_(step.value_or(safe_step_)) {}

  std::vector<int> slice_starts(Index mode) const override { return gradients_.slice_starts[mode]; }

  Index pace() const override { return 3; }

  double run_epoch(Estimate& estimate, Phase phase) override {
    std::vector<Factorization> levels;
    for (const Index mode : index_.modes()) levels.emplace_back(session_, estimate, mode);
    const Sweep sweep = index_.sweep(estimate.tables(), estimate.core_rank(), phase.skips_held_out);
    for (int batch = 0; batch < batches; ++batch) {
      session_.operations->add_gradients(sweep, gradients_.places, batch, batches);
      for (Index level = 1; level < estimate.order(); ++level)
        levels[level].descend(gradients_.of_level[level], step_, 1.0 / batches);
    }
    // Most slices lie in one batch, so the root's rows lose nothing by waiting.
    levels[0].descend(gradients_.of_level[0], step_, 1);
    for (Index level = 0; level < estimate.order(); ++level) {
      if (!estimate.learn(index_.modes()[level], levels[level].problem, phase.exploring)) return NAN;
    }
    return index_.squared_residuals(session_);
  }

  bool slow_down(bool taken_back) override {
    step_ = std::min(safe_step_, step_ * (taken_back ? 0.5 : 0.9));
    return step_ > 1e-3 * safe_step_;
  }

  void restart() override { step_ = safe_step_; }

 private:
  Session& session_;
  FibreIndex index_;
  GradientTables gradients_;
  double safe_step_;
  double step_;
};

}  // namespace

std::unique_ptr<Optimizer> gradient_descent(Session& session, const Entries& entries, int core_rank,
                                            std::optional<double> step) {
  return std::make_unique<GradientDescent>(session, entries, core_rank, step);
}

}  // namespace tenfold::sparse
