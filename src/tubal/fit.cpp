// With one side's vectors U fixed, the other side B solves (Uᴴ F M F⁻¹ U + ρ) B = Uᴴ F M A, for the DFT F and the mask
// M. A few steps of conjugate gradients apply that operator through FFTs. Each component's ρ is the noise's variance
// over its own, so weak components fade, strong ones are unbiased, and on exact data the penalty vanishes with the
// residual.

#include "tubal/fit.hpp"

#include <cmath>
#include <numeric>
#include <utility>

#include "linalg/contract.hpp"
#include "linalg/orthonormalize.hpp"
#include "linalg/products.hpp"

namespace tenfold::tubal {
namespace {

constexpr int gradient_steps = 2;

}  // namespace

Coverage coverage_of(Call& call, const Tensor& data) {
  const Tensor ones = call.zeros(data.shape(), data.dtype());
  const double observed = call.read(call->observe(ones, data, {Observation::Value::one})).front();
  const Tensor per_tube = call.copy(linalg::contract(call, {{ones, {0, 1, 2}}}, {0, 1}), widened(data.dtype()));
  const double squares = call.read(call->reduce(per_tube.reshaped({1, -1}), Reduction::energy)).front();
  return {call.read(linalg::contract(call, {{per_tube, {0, 1}}}, {0})),
          call.read(linalg::contract(call, {{per_tube, {0, 1}}}, {1})), observed,
          squares > 0.9 * observed * static_cast<double>(data.extent(2))};
}

Fit::Fit(Call& call, Tensor data, const Coverage& coverage, Observation holding_out)
    : call_(call),
      data_(std::move(data)),
      coverage_(coverage),
      observation_(holding_out),
      frequencies_{data_.extent(2), !is_complex(data_.dtype())},
      share_(coverage.observed / static_cast<double>(data_.size())),
      tubes_(call->allocate(data_.shape(), data_.dtype())),
      slices_(call->allocate({frequencies_.count(), data_.extent(0), data_.extent(1)}, complex_of(data_.dtype()))),
      model_{call->allocate({frequencies_.count(), data_.extent(0), 0}, slices_.dtype()),
             {},
             call->allocate({frequencies_.count(), 0, data_.extent(1)}, slices_.dtype())} {}

void Fit::restore(const Model& model) {
  model_ = model;
  known_.reset();
}

void Fit::grow(Index rank) {
  const Index old = this->rank();
  const auto extended = [&](const Tensor& columns) {
    const Tensor random = call_.zeros({frequencies_.count(), columns.extent(1), rank}, DType::complex128);
    const Tensor parts = linalg::random_matrices(call_, random.shape(), DType::float64);
    call_->copy(parts, linalg::real_parts(random));
    call_->copy(columns, linalg::leading_columns(random, old));
    return call_.copy(linalg::orthonormalize(call_, random), slices_.dtype());
  };
  std::vector<double> values(frequencies_.count() * rank);
  for (std::size_t i = 0; i < model_.s.size(); ++i) values[i / old * rank + i % old] = model_.s[i];
  restore({extended(model_.u), values, transposed(extended(transposed(model_.vh)))});
}

void Fit::shrink(Index rank) {
  std::vector<double> values(frequencies_.count() * rank);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = model_.s[i / rank * this->rank() + i % rank];
  restore({linalg::leading_columns(model_.u, rank), values, model_.vh.sliced(1, {.count = rank})});
}

Tensor Fit::weighted_rows(const Tensor& rows, const std::vector<double>& weights) {
  Tensor result = call_.copy(rows, slices_.dtype());
  call_->scale(result.reshaped({1, -1, rows.extent(2)}), call_.write(weights));
  return result;
}

double Fit::row_energy(const Tensor& rows, const std::vector<double>& weights) {
  const std::vector<double> energies =
      call_.read(call_->reduce(rows.reshaped({-1, rows.extent(2)}), Reduction::energy));
  double sum = 0;
  for (Index i = 0; i < std::ssize(energies); ++i) sum += frequencies_.weight(i / rank()) * weights[i] * energies[i];
  return sum;
}

Fit::Errors Fit::observe(const Tensor& basis, const Tensor& rows, bool flipped, Observation::Value value) {
  call_->product(basis, rows, flipped ? transposed(slices_) : slices_, {.precision = Precision::plain});
  fourier(call_, tubes_, slices_, Direction::inverse);
  observation_.value = value;
  const std::vector<double> energies = call_.read(call_->observe(tubes_, data_, observation_));
  return {energies[0], energies[1]};
}

Tensor Fit::gradient(const Tensor& basis, bool flipped) {
  fourier(call_, tubes_, slices_, Direction::forward);
  Tensor rows = call_->allocate({frequencies_.count(), rank(), slices_.extent(flipped ? 1 : 2)}, slices_.dtype());
  call_->product(adjoint(basis), flipped ? transposed(slices_) : slices_, rows, {.precision = Precision::plain});
  return rows;
}

Fit::Errors Fit::errors() {
  if (!known_) known_ = observe(model_.u, weighted_rows(model_.vh, model_.s), false, Observation::Value::residual);
  return *known_;
}

Tensor Fit::residual_gradient(const Tensor& basis, bool flipped) {
  // Fitted entries flatter the model. Held-out ones say by how much.
  if (const Errors now = errors(); observation_.holding_out && now.fitted > 0)
    flattery_ = std::max(1.0, (Observation::group - 1) * now.held_out / now.fitted);
  Tensor rows = gradient(basis, flipped);
  noise_ = call_.read(call_->reduce(slices_, Reduction::energy));
  for (std::size_t f = 0; f < noise_.size(); ++f) {
    noise_[f] *= flattery_ / (share_ * static_cast<double>(data_.extent(0) * data_.extent(1)));
    // With nothing held out, an estimate would feed on itself. It is kept unless the residual falls far below it.
    if (!last_held_noise_.empty()) noise_[f] = std::min(last_held_noise_[f], 4 * noise_[f]);
  }
  return rows;
}

void Fit::use_all_entries() {
  if (!observation_.holding_out) return;
  residual_gradient(model_.u, false);
  last_held_noise_ = noise_;
  observation_.holding_out = false;
  known_.reset();
}

void Fit::refit(bool flipped, double strength) {
  const Tensor basis = flipped ? transposed(model_.vh) : model_.u;
  const Tensor rows = weighted_rows(flipped ? transposed(model_.u) : model_.vh, model_.s);
  const auto height = static_cast<double>(basis.extent(1));
  const auto width = static_cast<double>(rows.extent(2));
  const Tensor residual = residual_gradient(basis, flipped);

  // The floor under a component's variance lets one that has faded come back.
  const double edge = strength * std::pow(std::sqrt(height) + std::sqrt(width), 2) / (4 * width);
  std::vector<double> penalties(model_.s.size());
  std::vector<double> inverses(model_.s.size());
  for (std::size_t i = 0; i < penalties.size(); ++i) {
    const double noise = edge * noise_[i / rank()];
    penalties[i] = noise > 0 ? noise / (model_.s[i] * model_.s[i] / width + 0.1 * noise / share_) : 0;
    inverses[i] = 1 / (share_ + penalties[i]);
  }
  // The preconditioner also evens out slices with few and with many observations.
  std::vector<double> evenness = flipped ? coverage_.rows : coverage_.columns;
  for (double& count : evenness)
    count = std::sqrt(coverage_.observed / width / std::max(count, static_cast<double>(rank() * frequencies_.length)));
  const Tensor column_weights = call_.write(evenness);

  call_->add(weighted_rows(rows, penalties), residual, -1);
  Tensor direction;
  double last = 0;
  for (int step = 0; step < gradient_steps; ++step) {
    Tensor next = call_.copy(residual, residual.dtype());
    call_->scale(next.reshaped({-1, rows.extent(2), 1}), column_weights);
    const double size = row_energy(next, inverses);
    if (!(size > 0)) break;
    call_->scale(next.reshaped({-1, rows.extent(2), 1}), column_weights);
    next = weighted_rows(next, inverses);
    if (step > 0) call_->add(direction, next, size / last);
    direction = next;
    last = size;
    const double curvature = static_cast<double>(frequencies_.length) *
                                 observe(basis, direction, flipped, Observation::Value::model).fitted +
                             row_energy(direction, penalties);
    if (!(curvature > 0)) break;
    call_->add(direction, rows, size / curvature);
    if (step + 1 == gradient_steps) break;
    call_->add(gradient(basis, flipped), residual, -size / curvature);
    call_->add(weighted_rows(direction, penalties), residual, -size / curvature);
  }

  const linalg::ThinSvd svd = slice_svd(call_, frequencies_.with(rows), Precision::wide);
  const Tensor turned = call_.copy(linalg::multiply(call_, basis, svd.u), slices_.dtype());
  const Tensor other = call_.copy(svd.vh, slices_.dtype());
  restore({flipped ? transposed(other) : turned, call_.read(svd.s), flipped ? transposed(turned) : other});
}

void Fit::sweep(double strength) {
  refit(false, strength);
  refit(true, strength);
}

Fit::Live Fit::live(double strength) {
  residual_gradient(model_.u, false);
  const double edge =
      std::pow(std::sqrt(static_cast<double>(data_.extent(0))) + std::sqrt(static_cast<double>(data_.extent(1))), 2) /
      share_;
  const double rounding = 30 * epsilon(data_.dtype()) * std::ranges::max(model_.s);
  Live live;
  for (Index i = 0; i < std::ssize(model_.s); ++i) {
    if (model_.s[i] <= rounding || model_.s[i] * model_.s[i] <= 0.05 * strength * edge * noise_[i / rank()]) continue;
    live = {std::max(live.rank, i % rank() + 1), live.total + frequencies_.weight(i / rank())};
  }
  return live;
}

std::vector<LowRankSlices> Fit::terms() {
  const Spectrum left = frequencies_.with(model_.u);
  const Spectrum right = frequencies_.with(weighted_rows(model_.vh, model_.s));
  std::vector<LowRankSlices> groups;
  if (const Range range = frequencies_.real_ones(); range.count > 0) {
    groups.push_back({range, real_slices(call_, left), real_slices(call_, right), Shape(range.count, rank())});
  }
  if (const Range range = frequencies_.complex_ones(); range.count > 0) {
    groups.push_back({range, left.slices.sliced(0, range), right.slices.sliced(0, range), Shape(range.count, rank())});
  }
  return groups;
}

}  // namespace tenfold::tubal
