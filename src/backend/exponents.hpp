#pragma once

// Binary exponents far beyond a double's own, for `Backend::leading_exponents` and `Backend::rescale`.

#include <bit>
#include <cstdint>

#include "backend/backend.hpp"
#include "core/integer.hpp"

namespace tenfold {

/// The exponent of zero. A few of these still add up exactly.
constexpr double zero_exponent = -1e15;

/// ⌊log₂ |value|⌋, or -1023 if it is subnormal.
TENFOLD_HOST_DEVICE constexpr double exponent_of(double value) {
  const std::uint64_t field = (std::bit_cast<std::uint64_t>(value) >> 52U) & 0x7ffU;
  const double exponent = std::bit_cast<double>(field | std::bit_cast<std::uint64_t>(0x1p52)) - (0x1p52 + 1023);
  return value == 0 ? zero_exponent : exponent;
}

/// value · 2^exponent, in two steps so that neither factor overflows.
TENFOLD_HOST_DEVICE constexpr double times_power_of_two(double value, double exponent) {
  const auto clamped = [](double power) { return power < -1022 ? -1022 : power > 1023 ? 1023 : power; };
  const auto power_of_two = [](double power) {
    return std::bit_cast<double>(std::bit_cast<std::uint64_t>(power + (0x1p52 + 1023)) << 52U);
  };
  const double first = clamped(exponent);
  return value * power_of_two(first) * power_of_two(clamped(exponent - first));
}

/// A `ScaledCore` as plain numbers. Its first two modes are the rows.
struct ScaledRows {
  explicit ScaledRows(const ScaledCore& core)
      : data(core.values.data()),
        rows(core.values.extent(0) * core.values.extent(1)),
        middle(core.values.extent(1)),
        columns(core.values.extent(2)),
        first(static_cast<const double*>(core.first.data())),
        second(static_cast<const double*>(core.second.data())),
        last(static_cast<const double*>(core.last.data())) {}

  TENFOLD_HOST_DEVICE double row_exponent(Index row) const {
    const Index inner = middle.split(row);
    return (first == nullptr ? 0 : first[row]) + (second == nullptr ? 0 : second[inner]);
  }

  TENFOLD_HOST_DEVICE double column_exponent(Index column) const { return last == nullptr ? 0 : last[column]; }

  /// A column's result, given the largest exponent of its entries with their rows'.
  TENFOLD_HOST_DEVICE double leading_exponent(Index column, double largest) const {
    const double floor = last == nullptr ? zero_exponent : -60;
    return column_exponent(column) + (largest < floor ? floor : largest);
  }

  const void* data;
  Index rows;
  Divisor middle, columns;
  const double *first, *second, *last;
};

}  // namespace tenfold
