// t-QR, t-normalisation and t-SVD.

#include <cmath>
#include <numeric>
#include <utility>

#include "core/text.hpp"
#include "linalg/products.hpp"
#include "linalg/qr.hpp"
#include "tubal/truncation.hpp"

namespace tenfold::tubal {
namespace {

/// Real values as the complex slices of shape (frequencies, count, 1).
Tensor as_slices(Call& call, const std::vector<double>& values, Index frequencies) {
  std::vector<double> parts(2 * values.size());
  for (std::size_t i = 0; i < values.size(); ++i) parts[2 * i] = values[i];
  return linalg::as_complex(call.write(parts)).reshaped({frequencies, -1, 1});
}

linalg::ThinSvd truncated_svd(Call& call, const Spectrum& spectrum, linalg::Budget& budget) {
  const Frequencies frequencies = frequencies_of(spectrum);
  const Tensor& slices = spectrum.slices;
  const bool tall = slices.extent(1) > slices.extent(2);
  const std::vector<LowRankSlices> groups = truncate_slices(call, spectrum, linalg::Ranks::equal, budget);
  const Index rank = groups.front().ranks.front();
  linalg::ThinSvd whole{call->allocate({frequencies.count(), slices.extent(1), rank}, slices.dtype()),
                        std::vector<double>(frequencies.count() * rank),
                        call->allocate({frequencies.count(), rank, slices.extent(2)}, slices.dtype())};
  for (const auto& [range, left, right, ranks] : groups) {
    linalg::ThinSvd svd = linalg::stack_svd(call, tall ? left : right, Precision::wide);
    if (tall) {
      svd.vh = linalg::multiply(call, svd.vh, right);
    } else {
      svd.u = linalg::multiply(call, left, svd.u);
    }
    for (const auto& [from, to] : {std::pair(svd.u, whole.u), std::pair(svd.vh, whole.vh)}) {
      is_complex(from.dtype()) ? call->copy(from, to.sliced(0, range))
                               : store_real_slices(call, from, frequencies.with(to));
    }
    for (Index entry = 0; entry < range.count; ++entry) {
      std::copy_n(&svd.s[entry * rank], rank, &whole.s[(range.start + entry * range.step) * rank]);
    }
  }
  return whole;
}

/// The f-diagonal tensor of the values. Only its diagonal tubes are transformed.
template <Domain T>
T diagonal_tensor(Call& call, const std::vector<double>& values, Frequencies frequencies, DType dtype, int exponent) {
  const Tensor column = call.copy(as_slices(call, values, frequencies.count()), complex_of(dtype));
  const Index rank = column.extent(1);
  if constexpr (std::same_as<T, Spectrum>) {
    const Tensor slices = call.zeros({frequencies.count(), rank, rank}, column.dtype());
    call->copy(column.reshaped({-1, rank}), linalg::diagonal(slices));
    return leave<T>(call, frequencies.with(slices), dtype, exponent);
  } else {
    const Tensor tubes = to_tubes(call, frequencies.with(column));
    multiply_by_power_of_two(call, tubes, exponent);
    const Tensor result = call.zeros({rank, rank, frequencies.length}, dtype);
    call->copy(tubes, result.restrided(tubes.shape(), {(rank + 1) * frequencies.length, 0, 1}));
    return call.deliver(result, dtype);
  }
}

}  // namespace

template <Domain T>
Qr<T> qr(const T& a, const Context& context) {
  checked_shape("tubal.qr", a);
  const DType dtype = memory_of(a).dtype();
  Call call(context, memory_of(a).device());
  Scaled scaled = enter_scaled(call, "tubal.qr", a);
  const Frequencies frequencies = frequencies_of(scaled.spectrum);
  std::vector<Tensor> factors = factorize_slices(call, std::exchange(scaled.spectrum, {}), [&](const Tensor& matrices) {
    const auto [q, r] = linalg::thin_qr(call, matrices);
    return std::vector{q, r};
  });
  Qr<T> result{leave<T>(call, frequencies.with(std::exchange(factors[0], {})), dtype),
               leave<T>(call, frequencies.with(factors[1]), dtype, scaled.exponent)};
  call.finish();
  return result;
}

template <Domain T>
Normalized<T> normalize(const T& x, const Context& context) {
  const Shape shape = checked_shape("tubal.normalize", x);
  require(shape[1] == 1, "tubal.normalize: the tensor must have a shape (m, 1, k), got ", shape);
  const DType dtype = memory_of(x).dtype();
  Call call(context, memory_of(x).device());
  auto [spectrum, norms, exponent] = enter_scaled(call, "tubal.normalize", x);
  const Frequencies frequencies = frequencies_of(spectrum);
  if (spectrum.slices.data() == memory_of(x).data()) spectrum.slices = call.copy(spectrum.slices, dtype);

  // A frequency that is zero, to the rounding of the transform, is given the first unit vector.
  const double noise =
      std::pow(epsilon(dtype), 2) * std::reduce(norms.begin(), norms.end()) / static_cast<double>(norms.size());
  std::vector<double> factors(norms.size());
  std::vector<double> zeros(norms.size());
  for (std::size_t f = 0; f < norms.size(); ++f) {
    zeros[f] = norms[f] <= noise ? 1 : 0;
    norms[f] = norms[f] <= noise ? 0 : std::sqrt(norms[f]);
    factors[f] = norms[f] == 0 ? 0 : 1 / norms[f];
  }
  if (std::ranges::max(zeros) > 0) {
    call->scale(spectrum.slices.reshaped({1, frequencies.count(), -1}), call.write(std::exchange(factors, {})));
    const Tensor first = spectrum.slices.sliced(1, {0, 1});
    const Tensor units = as_slices(call, zeros, frequencies.count());
    call->add(call.copy(first, DType::complex128), units, 1);
    call->copy(units, first);
  }
  const Tensor scale = as_slices(call, norms, frequencies.count());
  Normalized<T> result{leave<T>(call, spectrum, dtype, 0, factors),
                       leave<T>(call, frequencies.with(scale), dtype, exponent)};
  call.finish();
  return result;
}

template <Domain T>
Svd<T> svd(const T& a, const TruncationOptions& options, const Context& context) {
  const Shape shape = checked_shape("tubal.svd", a);
  const DType dtype = memory_of(a).dtype();
  linalg::Budget budget = budget_for("tubal.svd", options, dtype);
  Call call(context, memory_of(a).device(), options.seed);
  Scaled scaled = enter_scaled(call, "tubal.svd", a);
  const Frequencies frequencies = frequencies_of(scaled.spectrum);
  call->monitor().begin_stage(1, static_cast<double>(scaled.spectrum.slices.bytes()));
  const bool whole = !options.tol && budget.next().max_rank >= std::min(shape[0], shape[1]);
  linalg::ThinSvd factors =
      whole ? slice_svd(call, scaled.spectrum, Precision::native) : truncated_svd(call, scaled.spectrum, budget);
  scaled.spectrum = {};
  const Tensor v = linalg::conjugated(call, call.copy(transposed(std::exchange(factors.vh, {})), complex_of(dtype)));
  Svd<T> result{leave<T>(call, frequencies.with(std::exchange(factors.u, {})), dtype),
                diagonal_tensor<T>(call, factors.s, frequencies, dtype, scaled.exponent),
                leave<T>(call, frequencies.with(v), dtype), budget.accuracy()};
  call.finish();
  return result;
}

template Qr<Tensor> qr(const Tensor&, const Context&);
template Qr<Spectrum> qr(const Spectrum&, const Context&);
template Normalized<Tensor> normalize(const Tensor&, const Context&);
template Normalized<Spectrum> normalize(const Spectrum&, const Context&);
template Svd<Tensor> svd(const Tensor&, const TruncationOptions&, const Context&);
template Svd<Spectrum> svd(const Spectrum&, const TruncationOptions&, const Context&);

}  // namespace tenfold::tubal
