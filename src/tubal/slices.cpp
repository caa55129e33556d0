#include "tubal/slices.hpp"

#include <cmath>

#include "backend/fourier_plan.hpp"
#include "core/text.hpp"
#include "linalg/products.hpp"
#include "linalg/scaling.hpp"

namespace tenfold::tubal {

Shape checked_shape(std::string_view caller, const Shape& shape) {
  require(shape.size() == 3 && element_count(shape) > 0, caller,
          ": a tensor needs a shape (m, n, k) with no extent of 0, got ", shape);
  require(shape[2] <= FourierPlan::longest, caller, ": a tube is limited to 2^28 entries, got ", shape[2]);
  return shape;
}

Shape checked_shape(std::string_view caller, const Spectrum& x) {
  const Tensor& slices = x.slices;
  require(x.length >= 1 && is_complex(slices.dtype()) && slices.order() == 3 && slices.size() > 0 &&
              slices.extent(0) == frequencies_of(x).count(),
          caller, ": the spectrum of tubes of length ", x.length, " needs ", frequencies_of(x).count(),
          " complex slices, got ", name(slices.dtype()), " of shape ", slices.shape());
  return checked_shape(caller, Shape{slices.extent(1), slices.extent(2), x.length});
}

void fourier(Call& call, const Tensor& tubes, const Tensor& slices, Direction direction, const Tensor& factors) {
  call->fourier(tubes.reshaped({-1, tubes.shape().back()}), slices.reshaped({slices.extent(0), -1}), direction,
                factors);
}

Spectrum enter(Call& call, const Tensor& x) {
  const Frequencies frequencies{x.extent(2), !is_complex(x.dtype())};
  Tensor tubes = call.take(x);
  // Real entries are read in pairs.
  if (reinterpret_cast<std::uintptr_t>(tubes.data()) % size_of(complex_of(x.dtype())) != 0 && !tubes.device().is_cpu())
    tubes = call.copy(tubes, x.dtype());
  const Tensor slices = call->allocate({frequencies.count(), x.extent(0), x.extent(1)}, complex_of(x.dtype()));
  fourier(call, tubes, slices, Direction::forward);
  return frequencies.with(slices);
}

Spectrum enter(Call& call, const Spectrum& x) { return frequencies_of(x).with(call.take(x.slices)); }

template <Domain T>
Scaled enter_scaled(Call& call, std::string_view caller, const T& x) {
  const auto measured = [&](Spectrum spectrum, int exponent) {
    const Tensor energies = call->reduce(spectrum.slices, Reduction::energy);
    return Scaled{std::move(spectrum), energies, linalg::summarize(call, energies), exponent};
  };
  if (Scaled plain = measured(enter(call, x), 0); linalg::is_safe(plain.summary.sum, memory_of(x).dtype())) {
    return plain;
  }
  const Tensor memory = memory_of(x);
  const linalg::Normalized normalized =
      linalg::normalize(call, caller, call.copy(call.resident(memory), memory.dtype()).reshaped({1, -1}));
  const int odd = normalized.exponents.front() & 1;
  multiply_by_power_of_two(call, normalized.tensor, odd);
  return measured(enter(call, with_memory(x, normalized.tensor.reshaped(memory.shape()))),
                  normalized.exponents.front() - odd);
}

template Scaled enter_scaled(Call&, std::string_view, const Tensor&);
template Scaled enter_scaled(Call&, std::string_view, const Spectrum&);

Tensor to_tubes(Call& call, const Spectrum& spectrum, const Tensor& factors) {
  const Tensor slices = call.take(spectrum.slices);
  Tensor tubes = call->allocate({slices.extent(1), slices.extent(2), spectrum.length},
                                spectrum.real ? real_part(slices.dtype()) : slices.dtype());
  fourier(call, tubes, slices, Direction::inverse, factors);
  return tubes;
}

void multiply_by_power_of_two(Call& call, const Tensor& tensor, int exponent) {
  if (exponent == 0 || tensor.size() == 0) return;
  linalg::multiply_by(call, tensor, std::ldexp(1.0, exponent));
  require(std::isfinite(call.read(call->reduce(tensor.reshaped({1, -1}), Reduction::largest)).front()),
          "tubal: the result overflows ", name(tensor.dtype()));
}

template <Domain T>
T leave(Call& call, const Spectrum& spectrum, DType dtype, int exponent, const Tensor& factors) {
  const DType complex = complex_of(dtype);
  Tensor result = spectrum.slices.dtype() == complex ? call.take(spectrum.slices) : call.copy(spectrum.slices, complex);
  if constexpr (std::same_as<T, Tensor>) {
    result = to_tubes(call, frequencies_of(spectrum).with(result), factors);
  } else if (factors.data() != nullptr) {
    call->scale(result.reshaped({1, result.extent(0), -1}), factors);
  }
  multiply_by_power_of_two(call, result, exponent);
  result = call.deliver(result, result.dtype());
  if constexpr (std::same_as<T, Tensor>) {
    return result;
  } else {
    return frequencies_of(spectrum).with(result);
  }
}

template Tensor leave(Call&, const Spectrum&, DType, int, const Tensor&);
template Spectrum leave(Call&, const Spectrum&, DType, int, const Tensor&);

Tensor real_slices(Call& call, const Spectrum& spectrum) {
  return call.copy(linalg::real_parts(spectrum.slices.sliced(0, frequencies_of(spectrum).real_ones())),
                   real_part(spectrum.slices.dtype()));
}

Tensor complex_copy(Call& call, const Tensor& stack, DType dtype) {
  Tensor complex = call.zeros(stack.shape(), dtype);
  call->copy(stack, linalg::real_parts(complex));
  return complex;
}

void store_real_slices(Call& call, const Tensor& stack, const Spectrum& spectrum) {
  call->copy(complex_copy(call, stack, spectrum.slices.dtype()),
             spectrum.slices.sliced(0, frequencies_of(spectrum).real_ones()));
}

// Complex arithmetic usually keeps real matrices real, and one batch is faster than two. Random directions, or a
// solver's choice of phases, may not.
std::vector<Tensor> factorize_slices(Call& call, const Spectrum& spectrum, const Factorize& factorize) {
  const Frequencies frequencies = frequencies_of(spectrum);
  const std::vector<Tensor> factors = factorize(spectrum.slices);
  const auto stayed_real = [&](const Tensor& factor) {
    const Tensor parts = call.take(linalg::imaginary_parts(factor.sliced(0, frequencies.real_ones())));
    return call.read(call->reduce(parts.reshaped({1, -1}), Reduction::largest)).front() == 0;
  };
  if (!spectrum.real || (stayed_real(factors[0]) && stayed_real(factors[1]))) return factors;
  const std::vector<Tensor> again = factorize(real_slices(call, spectrum));
  for (const std::size_t factor : {0, 1}) store_real_slices(call, again[factor], frequencies.with(factors[factor]));
  return factors;
}

Spectrum fft(const Tensor& a, const Context& context) {
  checked_shape("tubal.fft", a);
  Call call(context, a.device());
  Spectrum result = leave<Spectrum>(call, enter(call, a), a.dtype());
  call.finish();
  return result;
}

Tensor ifft(const Spectrum& spectrum, const Context& context) {
  checked_shape("tubal.ifft", spectrum);
  Call call(context, spectrum.slices.device());
  Tensor result = leave<Tensor>(call, enter(call, spectrum), spectrum.slices.dtype());
  call.finish();
  return result;
}

}  // namespace tenfold::tubal
