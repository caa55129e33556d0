#pragma once

// Rules that both back ends, and their kernels, follow alike.

#include <cmath>
#include <cstdint>

#include "backend/backend.hpp"
#include "core/integer.hpp"
#include "core/random.hpp"

namespace tenfold {

/// How far one segment of a sketch is rotated: column `j` of the segment lands in column (j + shift) mod width.
TENFOLD_HOST_DEVICE constexpr std::int64_t sketch_shift(std::uint64_t seed, std::int64_t segment, std::int64_t width) {
  return static_cast<std::int64_t>(((random_bits(~seed, segment) >> 32U) * width) >> 32U);
}

TENFOLD_HOST_DEVICE constexpr float sketch_sign(std::uint64_t seed, std::int64_t column) {
  return (random_bits(seed, column) >> 63U) == 0 ? 1.0F : -1.0F;
}

/// One entry's share of `Backend::amplification`. A column too small to square accurately counts as zero.
TENFOLD_HOST_DEVICE constexpr double amplification_term(double diagonal, double squared_entry) {
  return diagonal < 1e-140 ? 1e100 : diagonal * squared_entry;
}

/// One entry of `Backend::raise`.
TENFOLD_HOST_DEVICE inline double raised(double value, Power power, double floor) {
  if (value <= floor) return 0;
  if (power == Power::zeroth) return std::isnan(value) ? value : 1;
  return power == Power::root ? std::sqrt(value) : 1 / std::sqrt(value);
}

/// Added to the diagonal of a Gram matrix, so that a zero column has a pivot.
constexpr double cholesky_floor = 1e-280;

/// The relative shift of the diagonal to try once `shift` has broken down. Any finite Gram matrix survives 1.
TENFOLD_HOST_DEVICE constexpr double next_cholesky_shift(double shift) { return shift == 0 ? 2e-15 : 8 * shift; }

}  // namespace tenfold
