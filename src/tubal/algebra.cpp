// Products and inverses, one matrix for each frequency.

#include <cmath>
#include <numeric>
#include <tuple>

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

struct Inverted {
  Spectrum spectrum;
  int exponent;

  /// At the worst frequency, the inverse's norm times the size of a typical entry. Rounding the entries by a share of
  /// about 1 / `sensitivity` could make that slice singular.
  double sensitivity = 0;
  Index worst = 0;
};

Inverted invert(Call& call, const Scaled& a) {
  const Tensor& slices = a.spectrum.slices;
  Inverted result{frequencies_of(a.spectrum).with(call->invert(slices)), -a.exponent};
  const double typical = std::reduce(a.energies.begin(), a.energies.end()) / static_cast<double>(slices.size());
  for (Index f = 0; const double energy : call.read(call->reduce(result.spectrum.slices, Reduction::energy))) {
    const double sensitivity = std::isfinite(energy) ? std::sqrt(energy * typical) : HUGE_VAL;
    if (sensitivity > result.sensitivity) std::tie(result.sensitivity, result.worst) = std::pair(sensitivity, f);
    ++f;
  }
  return result;
}

// Near singularity, single precision cannot tell its own rounding from the data's. So it is done again in double.
template <Domain T>
Inverted checked_inverse(Call& call, std::string_view caller, const T& a) {
  const Shape shape = checked_shape(caller, a);
  require(shape[0] == shape[1], caller, ": the tensor must be square, got shape ", shape);
  const DType dtype = memory_of(a).dtype();
  Inverted result = invert(call, enter_scaled(call, caller, a));
  if (!is_wide(dtype) && result.sensitivity * epsilon(dtype) > 1e-3) {
    result = {};
    result = invert(call,
                    enter_scaled(call, caller, with_memory(a, call.copy(call.resident(memory_of(a)), widened(dtype)))));
  }
  require(result.sensitivity * epsilon(dtype) < (is_wide(dtype) ? 0.01 : 0.5), caller,
          ": the tensor is singular at frequency ", result.worst, " of ", shape[2], ", to the precision of ",
          name(dtype));
  return result;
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
  const Inverted inverted = checked_inverse(call, "tubal.inverse", a);
  T result = leave<T>(call, inverted.spectrum, memory_of(a).dtype(), inverted.exponent);
  call.finish();
  return result;
}

template <Domain T>
T solve(const T& a, const T& b, const Context& context) {
  require_matching("tubal.solve", a, 0, b);
  Call call(context, memory_of(a).device());
  const Inverted inverted = checked_inverse(call, "tubal.solve", a);
  const Scaled right = enter_scaled(call, "tubal.solve", b);
  T result = leave<T>(call, times(call, inverted.spectrum, right.spectrum), memory_of(a).dtype(),
                      inverted.exponent + right.exponent);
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
