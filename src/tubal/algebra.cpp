// Products and inverses, one matrix for each frequency.

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "core/text.hpp"
#include "linalg/products.hpp"
#include "stream/choice.hpp"
#include "tubal/stored_slices.hpp"

namespace tenfold::tubal {
namespace {

/// `mode` is that of `a` which must match the rows of `b`.
template <Domain T>
void require_matching(std::string_view caller, const T& a, Index mode, const T& b) {
  const Shape first = checked_shape(caller, a);
  const Shape second = checked_shape(caller, b);
  require(first[2] == second[2], caller, ": the tubes have lengths ", first[2], " and ", second[2]);
  require(first[mode] == second[0], caller, ": shape ", first, " needs an operand with ", first[mode],
          " rows, got shape ", second);
  require_alike(caller, "operand", {memory_of(a), memory_of(b)});
  if constexpr (std::same_as<T, Spectrum>)
    require(a.real == b.real, caller, ": one spectrum is of a real tensor and the other is not");
}

Spectrum times(Call& call, const Spectrum& a, const Spectrum& b) {
  const Tensor out = call->allocate({a.slices.extent(0), a.slices.extent(1), b.slices.extent(2)}, b.slices.dtype());
  call->product(a.slices, b.slices, out, {.precision = Precision::plain});
  return frequencies_of(a).with(out);
}

template <Domain T>
T streamed_product(Call& call, const StoredSlices& a, const StoredSlices& b) {
  const StoredSlices out = a.alike<T>(call, a.rows(), b.columns());
  const Frequencies frequencies = a.frequencies();
  const Index entries = a.rows() * a.columns() + 4 * b.rows() * b.columns() + 2 * a.rows() * b.columns();
  for (const Range group : a.groups(call, {0, frequencies.count()}, entries * size_of(a.dtype())))
    out.write(call, group,
              times(call, frequencies.with(a.read(call, group)), frequencies.with(b.read(call, group))).slices);
  return out.leave<T>(call);
}

/// At the worst frequency, the inverse's norm times the size of a typical entry. Rounding the entries by a share of
/// about its reciprocal could make that slice singular.
double sensitivity(Call& call, const Scaled& a, const Tensor& inverse_energies) {
  const double typical = a.summary.sum / static_cast<double>(a.spectrum.slices.size());
  const double largest = linalg::summarize(call, inverse_energies).largest;
  return std::isfinite(largest) ? std::sqrt(largest * typical) : HUGE_VAL;
}

struct Inverted {
  Inverted(Call& call, const Scaled& a)
      : spectrum(frequencies_of(a.spectrum).with(call->invert(a.spectrum.slices))),
        exponent(-a.exponent),
        energies(call->reduce(spectrum.slices, Reduction::energy)),
        sensitivity(tubal::sensitivity(call, a, energies)) {}

  Index worst_frequency(Call& call) const {
    const std::vector<double> all = call.read(energies);
    return std::ranges::max_element(all, {}, [](double energy) { return std::isnan(energy) ? HUGE_VAL : energy; }) -
           all.begin();
  }

  Spectrum spectrum;
  int exponent;
  Tensor energies;
  double sensitivity;
};

template <Domain T>
Scaled enter_square(Call& call, std::string_view caller, const T& a) {
  const Shape shape = checked_shape(caller, a);
  require(shape[0] == shape[1], caller, ": the tensor must be square, got shape ", shape);
  return enter_scaled(call, caller, a);
}

// Near singularity, single precision cannot tell its own rounding from the data's. So it is done again in double.
template <Domain T>
Inverted checked_inverse(Call& call, std::string_view caller, const T& a, Scaled entered) {
  const DType dtype = memory_of(a).dtype();
  std::optional<Inverted> result(std::in_place, call, std::exchange(entered, {}));
  if (!is_wide(dtype) && result->sensitivity * epsilon(dtype) > 1e-3) {
    result.reset();
    result.emplace(call,
                   enter_scaled(call, caller, with_memory(a, call.copy(call.resident(memory_of(a)), widened(dtype)))));
  }
  if (result->sensitivity * epsilon(dtype) < (is_wide(dtype) ? 0.01 : 0.5)) return *result;
  throw InvalidArgument(text(caller, ": the tensor is singular at frequency ", result->worst_frequency(call), " of ",
                             result->spectrum.length, ", to the precision of ", name(dtype)));
}

/// Without the inverse, unless that is as fast or the slices may be near singularity. The images of random probes tell
/// its norm: the chance that they understate it a hundredfold, which a singular slice would take, is about 1e-11.
std::optional<Spectrum> solve_directly(Call& call, const Scaled& a, const Spectrum& b) {
  constexpr Index probes = 3;
  const Index count = b.slices.extent(0);
  const Index n = b.slices.extent(1);
  const Range given{0, b.slices.extent(2)};
  const Range added{given.count, probes};
  if (!call->solves_faster(n, given.count + probes)) return std::nullopt;
  const Tensor rows = call->allocate({count, given.count + probes, n}, b.slices.dtype());
  call->copy(transposed(b.slices), rows.sliced(1, given));
  const Tensor random = linalg::random_matrices(call, {1, probes, n}, DType::complex128);
  call->copy(random.restrided({count, probes, n}, {0, n, 1}), rows.sliced(1, added));
  call->solve(a.spectrum.slices, rows);
  const Tensor energies = call->reduce(call.take(rows.sliced(1, added)), Reduction::energy);
  const double estimate = sensitivity(call, a, energies) / std::sqrt(2.0 / 3 * probes);
  if (estimate * epsilon(rows.dtype()) > 1e-4) return std::nullopt;
  return frequencies_of(b).with(transposed(rows.sliced(1, given)));
}

}  // namespace

Tensor identity(Index n, Index length, DType dtype, Device device) {
  require(n >= 1 && length >= 1, "tubal.identity: the size and the length must be at least 1, got ", n, " and ",
          length);
  const Context context;
  Call call(context, device);
  Tensor result = call.zeros({n, n, length}, dtype);
  call->copy(linalg::identities(call, 1, 1, dtype).restrided({n}, {0}), result.restrided({n}, {(n + 1) * length}));
  call.finish();
  return result;
}

template <Domain T>
T product(const T& a, const T& b, const Context& context) {
  require_matching("tubal.product", a, 1, b);
  const Shape shape = checked_shape("tubal.product", a);
  Call call(context, memory_of(a).device());
  const Tensor left = memory_of(a);
  const Index out_bytes = memory_of(b).bytes() / shape[1] * shape[0];
  std::optional<T> result = stream::try_resident(
      call, stream::Store(left), left.bytes() + memory_of(b).bytes() + out_bytes,
      [&](const Tensor&) { return leave<T>(call, times(call, enter(call, a), enter(call, b)), left.dtype()); });
  if (!result) result = streamed_product<T>(call, {call, a}, {call, b});
  call.finish();
  return *result;
}

template <Domain T>
T transpose(const T& a, const Context& context) {
  const Index length = checked_shape("tubal.transpose", a)[2];
  Call call(context, memory_of(a).device());
  const Tensor flipped =
      call.resident(memory_of(a)).permuted(std::same_as<T, Tensor> ? Shape{1, 0, 2} : Shape{0, 2, 1});
  Tensor result = call->allocate(flipped.shape(), flipped.dtype());
  if constexpr (std::same_as<T, Tensor>) {  // conjugating a spectrum reverses the tube
    call->copy(flipped.sliced(2, {0, 1}), result.sliced(2, {0, 1}));
    call->copy(flipped.sliced(2, {length - 1, length - 1, -1}), result.sliced(2, {1, length - 1}));
  } else {
    call->copy(flipped, result);
  }
  result = call.deliver(linalg::conjugated(call, result), result.dtype());
  call.finish();
  return with_memory(a, result);
}

template <Domain T>
T inverse(const T& a, const Context& context) {
  Call call(context, memory_of(a).device());
  const Inverted inverted = checked_inverse(call, "tubal.inverse", a, enter_square(call, "tubal.inverse", a));
  T result = leave<T>(call, inverted.spectrum, memory_of(a).dtype(), inverted.exponent);
  call.finish();
  return result;
}

template <Domain T>
T solve(const T& a, const T& b, const Context& context) {
  require_matching("tubal.solve", a, 0, b);
  Call call(context, memory_of(a).device());
  Scaled left = enter_square(call, "tubal.solve", a);
  const Scaled right = enter_scaled(call, "tubal.solve", b);
  int exponent = -left.exponent;
  std::optional<Spectrum> solution = solve_directly(call, left, right.spectrum);
  if (!solution) {
    const Inverted inverted = checked_inverse(call, "tubal.solve", a, std::move(left));
    solution = times(call, inverted.spectrum, right.spectrum);
    exponent = inverted.exponent;
  }
  T result = leave<T>(call, *solution, memory_of(a).dtype(), exponent + right.exponent);
  call.finish();
  return result;
}

template Tensor product(const Tensor&, const Tensor&, const Context&);
template Spectrum product(const Spectrum&, const Spectrum&, const Context&);
template Tensor transpose(const Tensor&, const Context&);
template Spectrum transpose(const Spectrum&, const Context&);
template Tensor inverse(const Tensor&, const Context&);
template Spectrum inverse(const Spectrum&, const Context&);
template Tensor solve(const Tensor&, const Tensor&, const Context&);
template Spectrum solve(const Spectrum&, const Spectrum&, const Context&);

}  // namespace tenfold::tubal
