#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define TENFOLD_HOST_DEVICE __host__ __device__
#else
#define TENFOLD_HOST_DEVICE
#endif

// Keeps a short loop of a kernel from being unrolled.
#ifdef __CUDA_ARCH__
#define TENFOLD_ROLLED _Pragma("unroll 1")
#else
#define TENFOLD_ROLLED
#endif

namespace tenfold {

TENFOLD_HOST_DEVICE constexpr std::int64_t ceil_div(std::int64_t value, std::int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

TENFOLD_HOST_DEVICE constexpr std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// The upper half of the 128-bit product.
TENFOLD_HOST_DEVICE inline std::uint64_t high_product(std::uint64_t a, std::uint64_t b) {
#ifdef __CUDA_ARCH__
  return __umul64hi(a, b);
#else
  return static_cast<std::uint64_t>((static_cast<__uint128_t>(a) * b) >> 64U);
#endif
}

/// A positive number that non-negative ones are divided by often. GPUs have no instruction for it, so it multiplies.
class Divisor {
 public:
  constexpr Divisor(std::int64_t value = 1) : value_(value), reciprocal_(~std::uint64_t{0} / value) {}

  TENFOLD_HOST_DEVICE constexpr operator std::int64_t() const { return value_; }

  /// Returns the remainder, and leaves the quotient in `number`.
  TENFOLD_HOST_DEVICE std::int64_t split(std::int64_t& number) const {
    const auto estimate = static_cast<std::int64_t>(high_product(number, reciprocal_));
    const std::int64_t remainder = number - estimate * value_;
    const bool too_small = remainder >= value_;
    number = estimate + (too_small ? 1 : 0);
    return too_small ? remainder - value_ : remainder;
  }

 private:
  std::int64_t value_;
  std::uint64_t reciprocal_;
};

}  // namespace tenfold
