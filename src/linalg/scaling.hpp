#pragma once

#include <exception>
#include <string_view>
#include <vector>

#include "linalg/source.hpp"

namespace tenfold::linalg {

/// Raised by the first pass over unchecked data that is not finite, or whose squares leave the range of its dtype.
/// The caller calls `normalize` and starts again, so ordinary data needs no pass of its own for the check.
struct UnsafeScale : std::exception {
  explicit UnsafeScale(double measured) : energy(measured) {}

  /// Of the first matrix, which may have overflowed or underflowed.
  double energy;
};

/// Whether data of this squared norm is finite, and of a safe size.
bool is_safe(double energy, DType dtype);

/// Throws `UnsafeScale` unless the source is known to be safe, or its squared norms show that it is.
void check_scale(const Source& source, const std::vector<double>& energies);

/// A copy whose entries of the first mode were each divided, exactly, by 2^exponent.
struct Normalized {
  Tensor tensor;
  std::vector<int> exponents;
  bool all_zero;
};

/// The power of two that brings a magnitude near 1. If it is not finite, neither was the input, which is an error.
int exponent_of(std::string_view caller, double magnitude);

/// Brings the largest entries near 1. NaN or infinity is an error, in which `caller` names the public function.
Normalized normalize(Call& call, std::string_view caller, const Tensor& input);

/// Throws unless every entry of the contiguous tensors is finite. Returns the largest part of each.
std::vector<double> require_finite(Call& call, std::string_view caller, const std::vector<Tensor>& tensors);

/// Multiplies by 2^exponent the tensor that contiguous `cores` are the factors of. The last takes it all if it safely
/// can in `dtype`, so that the others keep their orthonormal columns; otherwise they share it evenly.
void restore_scale(Call& call, std::string_view caller, const std::vector<Tensor>& cores, double exponent, DType dtype);

}  // namespace tenfold::linalg
