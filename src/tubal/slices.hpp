#pragma once

// The frequency domain on the working device, and the ways in and out of it.

#include <algorithm>
#include <functional>
#include <string_view>
#include <vector>

#include "backend/call.hpp"
#include "linalg/summary.hpp"
#include "tenfold/tubal.hpp"

namespace tenfold::tubal {

/// The frequencies of tubes of one length.
struct Frequencies {
  Index count() const { return real ? length / 2 + 1 : length; }

  /// Those whose slices are real, and the others.
  Range real_ones() const { return {0, real ? 2 - length % 2 : 0, std::max<Index>(length / 2, 1)}; }
  Range complex_ones() const { return {real ? 1 : 0, count() - real_ones().count}; }

  bool is_real(Index f) const { return real && 2 * f % length == 0; }

  /// How many of all the frequencies one stands for.
  double weight(Index f) const { return real && !is_real(f) ? 2 : 1; }

  Spectrum with(Tensor slices) const { return {std::move(slices), length, real}; }

  Index length;
  bool real;
};

inline Frequencies frequencies_of(const Spectrum& x) { return {x.length, x.real}; }
inline Tensor memory_of(const Tensor& x) { return x; }
inline Tensor memory_of(const Spectrum& x) { return x.slices; }

inline Tensor with_memory(const Tensor& /*x*/, Tensor memory) { return memory; }
inline Spectrum with_memory(const Spectrum& x, Tensor memory) { return frequencies_of(x).with(std::move(memory)); }

/// The shape (m, n, k), after checking that there is one. `caller` names the public function in errors.
Shape checked_shape(std::string_view caller, const Shape& shape);
inline Shape checked_shape(std::string_view caller, const Tensor& x) { return checked_shape(caller, x.shape()); }
Shape checked_shape(std::string_view caller, const Spectrum& x);

/// Between contiguous tubes and slices. The inverse first multiplies each frequency by its factor, if there are any.
void fourier(Call& call, const Tensor& tubes, const Tensor& slices, Direction direction, const Tensor& factors = {});

/// Contiguous slices on the working device. They may be the caller's own.
Spectrum enter(Call& call, const Tensor& x);
Spectrum enter(Call& call, const Spectrum& x);

/// The spectrum divided by 2^exponent, which is even, so that its squares are safe, and the energy of each slice.
struct Scaled {
  Spectrum spectrum;
  Tensor energies;
  linalg::Summary summary;
  int exponent;
};

/// NaN or infinity is an error.
template <Domain T>
Scaled enter_scaled(Call& call, std::string_view caller, const T& x);

/// The tubes, on the working device. Each frequency is first multiplied by its factor, if there are any.
Tensor to_tubes(Call& call, const Spectrum& spectrum, const Tensor& factors = {});

/// A result, from slices of any strides and precision that may be overwritten, times 2^exponent.
template <Domain T>
T leave(Call& call, const Spectrum& spectrum, DType dtype, int exponent = 0, const Tensor& factors = {});

/// Throws if multiplying the contiguous tensor by 2^exponent overflows.
void multiply_by_power_of_two(Call& call, const Tensor& tensor, int exponent);

/// The real slices as a real stack.
Tensor real_slices(Call& call, const Spectrum& spectrum);

/// A real stack as a complex one.
Tensor complex_copy(Call& call, const Tensor& stack, DType dtype);

/// Stores a real stack as the real ones among complex slices.
void store_real_slices(Call& call, const Tensor& stack, const Spectrum& spectrum);

/// Factorises a stack of matrices into two stacks.
using Factorize = std::function<std::vector<Tensor>(const Tensor&)>;

/// The factors of every slice, with real factors for the real slices.
std::vector<Tensor> factorize_slices(Call& call, const Spectrum& spectrum, const Factorize& factorize);

}  // namespace tenfold::tubal
