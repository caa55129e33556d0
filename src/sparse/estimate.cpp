#include "sparse/estimate.hpp"

#include <algorithm>
#include <cmath>

namespace tenfold::sparse {
namespace {

// The start: terms whose sum has this deviation, from rows that scatter by this share of their mean. A mean away from
// zero lets a term begin as an effect of one or two modes, which the entries determine far sooner.
constexpr double first_deviation = 0.3;
constexpr double first_scatter = 0.35;

// The first prior's variances: of a bias, and of C as a multiple of its squared mean.
constexpr double first_bias_variance = 0.1;
constexpr double first_cache_variance = 2;

constexpr double least_noise = 1e-12;

SmallMatrix zeros(Index size) {
  return {size, size, [](Index, Index) { return 0.0; }};
}

}  // namespace

Estimate::Estimate(Session& session, const Entries& entries, const std::vector<std::vector<int>>& slice_starts,
                   Index rank, int core_rank)
    : session_(&session),
      rank_(rank),
      core_rank_(core_rank),
      count_(static_cast<double>(entries.count())),
      modes_(entries.order()) {
  const Index size = core_rank + 1;
  const double mean = std::pow(first_deviation / std::sqrt(core_rank), 1 / static_cast<double>(entries.order())) /
                      std::hypot(1, first_scatter);
  for (Index number = 0; number < entries.order(); ++number) {
    Mode& mode = modes_[number];
    const Index rows = entries.rows[number];
    tables_.push_back(session.call.zeros({1, rows, table_width(core_rank)}, DType::float32));
    const std::vector<int>& starts = slice_starts[number];
    std::vector<double> root_counts(rows);
    mode.bins.resize(8 * 32);
    for (Index row = 0; row < rows; ++row) {
      const double count = starts[row + 1] - starts[row];
      root_counts[row] = std::sqrt(count);
      Bin& bin = mode.bins[static_cast<Index>(8 * std::log2(static_cast<float>(count)))];
      bin = {bin.rows + 1, bin.entries + count};
    }
    std::erase_if(mode.bins, [](const Bin& bin) { return bin.rows == 0; });
    mode.root_counts = session.call.write(root_counts);
    session.operations->for_each(rows, StartTable{{{tables_[number].data<float>()}, core_rank},
                                                  mode.root_counts.data<double>(),
                                                  mean,
                                                  std::sqrt(3) * first_scatter * mean,
                                                  number == 0,
                                                  session.call.next_seed()});
    mode.prior_mean = {2, size, [&](Index i, Index k) {
                         return i == 0 || k == 0 ? 0 : number == 0 && k % 2 == 0 ? -mean : mean;
                       }};
    mode.prior_covariance = {size, size, [&](Index i, Index j) {
                               return i != j ? 0 : i == 0 ? first_bias_variance : first_cache_variance * mean * mean;
                             }};
    measure(number);
    mode.uncertainty = zeros(size);
  }
}

Estimate Estimate::cloned() const {
  Estimate clone = *this;
  for (Tensor& table : clone.tables_) table = session_->call.copy(table, table.dtype());
  return clone;
}

void Estimate::scale(Index mode, double cache_factor, double other_factor) {
  std::vector<double> factors(table_width(core_rank_), cache_factor);
  std::fill_n(factors.begin(), Column::cache, other_factor);
  session_->call->scale(tables_[mode].reshaped({-1, std::ssize(factors), 1}), session_->call.write(factors));
  modes_[mode].prior_mean = modes_[mode].prior_mean.scaled_columns({factors.begin() + Column::bias, factors.end()}, 1);
}

Estimate Estimate::without_terms() const {
  Estimate result = cloned();
  for (Index mode = 0; mode < order(); ++mode) {
    result.scale(mode, 0, 1);
    result.measure(mode);
    result.modes_[mode].prior_covariance = {core_rank_ + 1, core_rank_ + 1,
                                            [](Index i, Index j) { return i + j == 0 ? first_bias_variance : 0; }};
  }
  return result;
}

Estimate Estimate::blended(const Estimate& biases, double share) const {
  Estimate result = cloned();
  for (Index mode = 0; mode < order(); ++mode) {
    result.scale(mode, mode == 0 ? share : 1, share);
    session_->call->add(biases.tables_[mode], result.tables_[mode], 1 - share);
    const SmallMatrix own = result.modes_[mode].prior_mean;
    result.modes_[mode].prior_mean = {2, core_rank_ + 1, [&](Index i, Index k) {
                                        return own(i, k) + (1 - share) * biases.modes_[mode].prior_mean(i, k);
                                      }};
  }
  return result;
}

// Both Gram matrices are one batch, since a small fit's time goes to launches and waits.
SmallMatrix Estimate::measure(Index mode) {
  Call& call = session_->call;
  const Tensor& table = tables_[mode];
  const Index size = core_rank_ + 3;
  const Tensor both =
      call.copy(table.restrided({2, table.extent(1), table.extent(2)}, {0, table.stride(1), 1}), DType::float32);
  call->scale(both.sliced(0, {1, 1}), modes_[mode].root_counts);
  const Tensor used = columns_of(both, Column::popularity, size);
  const Tensor grams = call->allocate({2, size, size}, DType::float64);
  call->product(transposed(used), used, grams, {.hermitian = true});
  const SmallMatrix sums = SmallMatrix::read(call, grams);
  const auto place = [](Index k) { return k == 0 ? 1 : k + 2; };
  modes_[mode].moments = {core_rank_ + 1, core_rank_ + 1,
                          [&](Index i, Index j) { return sums(size + place(i), place(j)) / count_; }};
  return {size, size, sums};
}

RowProblem Estimate::problem(Index mode) const {
  const auto product = [&](double uncertain) {
    return SmallMatrix(core_rank_ + 1, core_rank_ + 1, [&](Index i, Index j) {
      double result = 1;
      for (Index other = 0; other < order(); ++other) {
        if (other != mode) result *= modes_[other].moments(i, j) + uncertain * modes_[other].uncertainty(i, j);
      }
      return result;
    });
  };
  const SmallMatrix sure = product(0);
  const SmallMatrix curvature = product(1);
  return {{sure.rows(), sure.rows(), [&](Index i, Index j) { return curvature(i, j) - sure(i, j); }},
          curvature,
          modes_[mode].prior_mean,
          JointBasis(modes_[mode].prior_covariance, curvature)};
}

/// Projects C onto the J directions that add most to the predictions.
void Estimate::cut_to_rank(Index mode, const RowProblem& problem) {
  const JointBasis basis(problem.curvature.trailing(1), cache_moments(mode));
  const SmallMatrix projection =
      basis.vectors.leading_columns(rank_) * basis.inverse.transposed().leading_columns(rank_).transposed();
  const Tensor cache = columns_of(tables_[mode], Column::cache, core_rank_);
  session_->call->product(session_->call.copy(cache, DType::float32), projection.write(session_->call), cache, {});
}

bool Estimate::learn(Index number, const RowProblem& problem, bool exploring) {
  Mode& mode = modes_[number];
  const Index size = core_rank_ + 1;
  SmallMatrix sums = measure(number);
  for (Index k = 0; k < size; ++k) {
    if (!(mode.moments(k, k) < 1e20)) return false;
  }
  if (rank_ < core_rank_) {
    cut_to_rank(number, problem);
    sums = measure(number);
  }

  // In the basis, a row of n entries keeps the share noise / (n curvature + noise) of its prior variance.
  const auto rows = static_cast<double>(tables_[number].extent(1));
  std::vector<double> by_row(size);
  std::vector<double> by_entry(size);
  mode.freedom = 0;
  for (Index k = 0; k < size; ++k) {
    for (const Bin& bin : mode.bins) {
      const double kept = noise_ / (bin.entries / bin.rows * problem.basis.values[k] + noise_);
      by_row[k] += kept * bin.rows / rows;
      by_entry[k] += kept * bin.entries / count_;
    }
    mode.freedom += rows * (1 - by_row[k]);
  }
  if (exploring) return true;
  const SmallMatrix& basis = problem.basis.vectors;
  const SmallMatrix covariance = basis.scaled_columns(by_entry, 1) * basis.transposed();
  mode.uncertainty = {size, size, [&](Index i, Index j) { return i == 0 || j == 0 ? 0 : covariance(i, j); }};
  learn_prior(number, sums, basis.scaled_columns(by_row, 1) * basis.transposed());
  return true;
}

/// Regresses the unknowns on the covariates. The old variances count as one more row, which keeps them definite.
void Estimate::learn_prior(Index number, const SmallMatrix& sums, const SmallMatrix& mean_covariance) {
  constexpr double ridge = 10;  // so that a few rows give no slope
  Mode& mode = modes_[number];
  const Index size = core_rank_ + 1;
  const double rows = sums(1, 1);
  const SmallMatrix centred(size + 2, size + 2,
                            [&](Index i, Index j) { return sums(i, j) - sums(i, 1) * sums(1, j) / rows; });
  const auto slope = [&](Index k) { return centred(0, 2 + k) / (centred(0, 0) + ridge); };
  mode.prior_mean = {
      2, size, [&](Index i, Index k) { return i == 0 ? slope(k) : (sums(1, 2 + k) - slope(k) * sums(0, 1)) / rows; }};
  mode.prior_covariance = {
      size, size, [&](Index i, Index j) {
        const double scatter = centred(2 + i, 2 + j) - slope(i) * slope(j) * (centred(0, 0) + 2 * ridge);
        return (scatter + rows * mean_covariance(i, j) + (i == j ? mode.prior_covariance(i, j) : 0)) / (rows + 1);
      }};
}

/// Residuals understate the noise by what the unknowns have absorbed.
void Estimate::learn_noise(double mean_squared_residual) {
  double freedom = 0;
  for (const Mode& mode : modes_) freedom += mode.freedom;
  noise_ = std::clamp(mean_squared_residual + noise_ * freedom / count_, least_noise, 1.0);
}

double Estimate::mean_squared_error(const Entries& entries, Index first) const {
  Predictor<float> predictor{entries.coordinates(first), 0, core_rank_, table_width(core_rank_)};
  for (Index mode = 0; mode < order(); ++mode) {
    predictor.tables[mode] = tables_[mode].data<float>() + Column::bias;
    predictor.last[mode] = entries.rows[mode] - 1;
  }
  const Index count = entries.count() - first;
  return session_->operations->sum(count, SquaredError{predictor}) / static_cast<double>(count);
}

/// It is taken to be like the rarest that was seen.
SmallMatrix Estimate::unseen_row(Index mode) const {
  const Bin& rarest = modes_[mode].bins.front();
  const SmallMatrix covariates(1, 2,
                               [&](Index, Index j) { return j == 0 ? std::log(1 + rarest.entries / rarest.rows) : 1; });
  return covariates * modes_[mode].prior_mean;
}

}  // namespace tenfold::sparse
