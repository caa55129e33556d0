// t-QR, t-normalisation and t-SVD.

#include <cmath>
#include <utility>

#include "core/text.hpp"
#include "linalg/products.hpp"
#include "linalg/qr.hpp"
#include "stream/choice.hpp"
#include "tubal/truncation.hpp"

namespace tenfold::tubal {
namespace {

/// Real values as the complex slices of shape (frequencies, count, 1).
Tensor as_slices(Call& call, const Tensor& values, Index frequencies, DType dtype) {
  return complex_copy(call, values.reshaped({frequencies, -1, 1}), complex_of(dtype));
}

/// The f-diagonal tensor of the values. Only its diagonal tubes are transformed.
template <Domain T>
T diagonal_tensor(Call& call, const Tensor& values, Frequencies frequencies, DType dtype, int exponent) {
  const Tensor column = as_slices(call, values, frequencies.count(), dtype);
  const Index rank = column.extent(1);
  const Tensor part = std::same_as<T, Spectrum> ? column : to_tubes(call, frequencies.with(column));
  multiply_by_power_of_two(call, part, exponent);
  if constexpr (std::same_as<T, Spectrum>) {
    const Tensor slices = call.zero_result({frequencies.count(), rank, rank}, part.dtype());
    stream::Store(linalg::diagonal(slices)).write(call, part.reshaped({-1, rank}));
    return frequencies.with(call.deliver(slices, slices.dtype()));
  } else {
    const Tensor tubes = call.zero_result({rank, rank, frequencies.length}, dtype);
    stream::Store(tubes.restrided({rank, frequencies.length}, {(rank + 1) * frequencies.length, 1}))
        .write(call, part.reshaped({rank, -1}));
    return call.deliver(tubes, dtype);
  }
}

Tensor adjoint_copy(Call& call, const Tensor& vh, DType dtype) {
  return linalg::conjugated(call,
                            call.copy(transposed(vh), is_complex(vh.dtype()) ? complex_of(dtype) : real_part(dtype)));
}

/// All the slices in one batch.
template <Domain T>
Svd<T> whole_svd(Call& call, Scaled scaled, DType dtype) {
  const Frequencies frequencies = frequencies_of(scaled.spectrum);
  linalg::ThinSvd factors = slice_svd(call, std::exchange(scaled.spectrum, {}), Precision::native);
  const Tensor v = adjoint_copy(call, std::exchange(factors.vh, {}), dtype);
  return {leave<T>(call, frequencies.with(std::exchange(factors.u, {})), dtype),
          diagonal_tensor<T>(call, factors.s, frequencies, dtype, scaled.exponent),
          leave<T>(call, frequencies.with(v), dtype),
          {}};
}

/// A group of slices at a time, truncated unless they are to stay `whole`.
template <Domain T>
Svd<T> grouped_svd(Call& call, const StoredSlices& slices, const TruncationOptions& options, DType dtype, bool whole) {
  linalg::Budget budget =
      budget_for("tubal.svd", slices.all_zero() && !whole ? TruncationOptions{.max_rank = 1} : options, dtype);
  std::optional<SliceTruncator> truncator;
  if (!whole) truncator.emplace(call, slices, linalg::Ranks::equal, budget);
  const Index rank = truncator ? truncator->most_ranks().front() : std::min(slices.rows(), slices.columns());
  const StoredSlices u = slices.alike<T>(call, slices.rows(), rank);
  const StoredSlices v = slices.alike<T>(call, slices.columns(), rank);
  const Tensor values = call->allocate({slices.frequencies().count(), rank}, DType::float64);
  const auto keep = [&](Range group, const linalg::ThinSvd& svd) {
    u.write(call, group, svd.u);
    v.write(call, group, adjoint_copy(call, svd.vh, dtype));
    call->copy(svd.s.reshaped({-1, rank}), values.sliced(0, group));
  };
  if (truncator) {
    truncator->run([&](const LowRankSlices& group) {
      const bool tall = slices.rows() > slices.columns();
      linalg::ThinSvd svd = linalg::stack_svd(call, tall ? group.left : group.right, Precision::wide);
      (tall ? svd.vh : svd.u) =
          tall ? linalg::multiply(call, svd.vh, group.right) : linalg::multiply(call, group.left, svd.u);
      keep(group.frequencies, svd);
    });
  } else {
    for (const Range group : slices.groups_to_factorize(call))
      keep(group, linalg::stack_svd(call, slices.matrices(call, group), Precision::native));
  }
  return {u.leave<T>(call), diagonal_tensor<T>(call, values, slices.frequencies(), dtype, slices.exponent()),
          v.leave<T>(call), budget.accuracy()};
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
  auto [spectrum, energies, summary, exponent] = enter_scaled(call, "tubal.normalize", x);
  const Frequencies frequencies = frequencies_of(spectrum);
  if (spectrum.slices.data() == memory_of(x).data()) spectrum.slices = call.copy(spectrum.slices, dtype);

  // A frequency that is zero, to the rounding of the transform, is given the first unit vector.
  const double noise = std::pow(epsilon(dtype), 2) * summary.sum / static_cast<double>(frequencies.count());
  Tensor factors = call->raise(energies, Power::inverse_root, noise);
  if (summary.least <= 2 * noise) {
    call->scale(spectrum.slices.reshaped({1, frequencies.count(), -1}), std::exchange(factors, {}));
    const Tensor zeros = call->raise(energies, Power::zeroth, -1);
    call->add(call->raise(energies, Power::zeroth, noise), zeros, -1);
    const Tensor first = spectrum.slices.sliced(1, {0, 1});
    const Tensor units = as_slices(call, zeros, frequencies.count(), DType::complex128);
    call->add(call.copy(first, DType::complex128), units, 1);
    call->copy(units, first);
  }
  const Tensor scale = as_slices(call, call->raise(energies, Power::root, noise), frequencies.count(), dtype);
  Normalized<T> result{leave<T>(call, spectrum, dtype, 0, factors),
                       leave<T>(call, frequencies.with(scale), dtype, exponent)};
  call.finish();
  return result;
}

template <Domain T>
Svd<T> svd(const T& a, const TruncationOptions& options, const Context& context) {
  const Shape shape = checked_shape("tubal.svd", a);
  const DType dtype = memory_of(a).dtype();
  const linalg::Limits limits = budget_for("tubal.svd", options, dtype).next();
  const bool whole = !options.tol && limits.max_rank >= std::min(shape[0], shape[1]);
  Call call(context, memory_of(a).device(), options.seed);
  const stream::Store input(memory_of(a));
  std::optional<Svd<T>> result = stream::try_resident(call, input, (whole ? 4 : 2) * input.bytes(), [&](const Tensor&) {
    Scaled scaled = enter_scaled(call, "tubal.svd", a);
    call->monitor().begin_stage(1, static_cast<double>(scaled.spectrum.slices.bytes()));
    return whole ? whole_svd<T>(call, std::move(scaled), dtype)
                 : grouped_svd<T>(call, StoredSlices(scaled), options, dtype, false);
  });
  using Stored = std::conditional_t<std::same_as<T, Tensor>, stream::Store, Spectrum>;
  if (!result) result = grouped_svd<T>(call, StoredSlices::scaled(call, "tubal.svd", Stored(a)), options, dtype, whole);
  call.finish();
  return *result;
}

template Qr<Tensor> qr(const Tensor&, const Context&);
template Qr<Spectrum> qr(const Spectrum&, const Context&);
template Normalized<Tensor> normalize(const Tensor&, const Context&);
template Normalized<Spectrum> normalize(const Spectrum&, const Context&);
template Svd<Tensor> svd(const Tensor&, const TruncationOptions&, const Context&);
template Svd<Spectrum> svd(const Spectrum&, const TruncationOptions&, const Context&);

}  // namespace tenfold::tubal
