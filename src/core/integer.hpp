#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define TENFOLD_HOST_DEVICE __host__ __device__
#else
#define TENFOLD_HOST_DEVICE
#endif

namespace tenfold {

TENFOLD_HOST_DEVICE constexpr std::int64_t ceil_div(std::int64_t value, std::int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

TENFOLD_HOST_DEVICE constexpr std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// value / divisor for non-negative numbers. GPUs, and some CPUs, divide several times faster in 32 bits.
TENFOLD_HOST_DEVICE constexpr std::int64_t quotient(std::int64_t value, std::int64_t divisor) {
  if ((value | divisor) >> 32 != 0) return value / divisor;
  return static_cast<std::uint32_t>(value) / static_cast<std::uint32_t>(divisor);
}

}  // namespace tenfold
