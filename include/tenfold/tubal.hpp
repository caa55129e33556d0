#pragma once

// A tensor of shape (m, n, k) as an m × n matrix of tubes, which multiply by circular convolution (Kilmer and Martin
// 2011). Each function takes such tensors, or their spectra, and returns what it took.

#include <concepts>

#include "tenfold/accuracy.hpp"
#include "tenfold/context.hpp"
#include "tenfold/tensor.hpp"

namespace tenfold::tubal {

/// The DFT along the tubes, unscaled as in NumPy.
struct Spectrum {
  /// Complex, of shape (frequencies, m, n). A real tensor keeps the first length / 2 + 1 frequencies.
  Tensor slices;

  Index length;
  bool real;
};

template <typename T>
concept Domain = std::same_as<T, Tensor> || std::same_as<T, Spectrum>;

Spectrum fft(const Tensor& a, const Context& context = {});
Tensor ifft(const Spectrum& spectrum, const Context& context = {});

/// Shape (n, n, length).
Tensor identity(Index n, Index length, DType dtype = DType::float64, Device device = {});

/// The operands need one dtype and device.
template <Domain T>
T product(const T& a, const T& b, const Context& context = {});

/// The conjugate transpose of each frequency.
template <Domain T>
T transpose(const T& a, const Context& context = {});

/// These throw, naming the frequency, if `a` is singular to the precision of its dtype.
template <Domain T>
T inverse(const T& a, const Context& context = {});
template <Domain T>
T solve(const T& a, const T& b, const Context& context = {});

/// a = q * r, thin, with every frontal slice of r upper triangular.
template <Domain T>
struct Qr {
  T q;
  T r;
};

template <Domain T>
Qr<T> qr(const T& a, const Context& context = {});

/// x = v * scale, for x of shape (m, 1, k). v is a unit even at a frequency where x is zero.
template <Domain T>
struct Normalized {
  T v;
  T scale;
};

template <Domain T>
Normalized<T> normalize(const T& x, const Context& context = {});

/// a ≈ u * s * transpose(v), thin, with every frontal slice of s diagonal.
template <Domain T>
struct Svd {
  T u;
  T s;
  T v;
  Accuracy accuracy;
};

/// With no limit, the full thin t-SVD.
template <Domain T>
Svd<T> svd(const T& a, const TruncationOptions& options = {}, const Context& context = {});

}  // namespace tenfold::tubal
