#pragma once

#include <complex>
#include <cstdint>
#include <numbers>

namespace tenfold {

/// exp(-2πi power / order), exact on the axes.
inline std::complex<double> root_of_unity(std::int64_t power, std::int64_t order) {
  const std::int64_t quarters = 4 * (power % order);
  std::complex<double> root =
      std::polar(1.0, -std::numbers::pi / 2 * static_cast<double>(quarters % order) / static_cast<double>(order));
  for (std::int64_t turn = 0; turn < quarters / order; ++turn) root = {root.imag(), -root.real()};
  return root;
}

}  // namespace tenfold
