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

/// A positive number that non-negative ones are divided by often. GPUs have no instruction for it, so it multiplies.
class Divisor {
 public:
  constexpr Divisor(std::int64_t value = 1) : value_(value), reciprocal_(~std::uint64_t{0} / value) {}

  TENFOLD_HOST_DEVICE constexpr operator std::int64_t() const { return value_; }

  /// Returns the remainder, and leaves the quotient in `number`.
  TENFOLD_HOST_DEVICE std::int64_t split(std::int64_t& number) const {
#ifdef __CUDA_ARCH__
    const auto estimate = static_cast<std::int64_t>(__umul64hi(number, reciprocal_));
#else
    const auto estimate = static_cast<std::int64_t>((static_cast<__uint128_t>(number) * reciprocal_) >> 64U);
#endif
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
