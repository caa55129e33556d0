#pragma once

#include <complex>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace tenfold {

enum class DType : std::uint8_t { float32, float64, complex64, complex128 };

constexpr bool is_complex(DType dtype) { return dtype == DType::complex64 || dtype == DType::complex128; }

/// Whether the real and imaginary parts are doubles.
constexpr bool is_wide(DType dtype) { return dtype == DType::float64 || dtype == DType::complex128; }

/// The double-precision dtype that holds every value of `dtype`.
constexpr DType widened(DType dtype) { return is_complex(dtype) ? DType::complex128 : DType::float64; }

constexpr DType real_part(DType dtype) { return is_wide(dtype) ? DType::float64 : DType::float32; }

constexpr DType complex_of(DType dtype) { return is_wide(dtype) ? DType::complex128 : DType::complex64; }

/// Bytes per element.
constexpr std::int64_t size_of(DType dtype) {
  return std::int64_t{is_wide(dtype) ? 8 : 4} * (is_complex(dtype) ? 2 : 1);
}

constexpr double epsilon(DType dtype) {
  return is_wide(dtype) ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
}

constexpr const char* name(DType dtype) {
  if (is_complex(dtype)) return is_wide(dtype) ? "complex128" : "complex64";
  return is_wide(dtype) ? "float64" : "float32";
}

template <typename T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) {
    return DType::float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::float64;
  } else if constexpr (std::is_same_v<T, std::complex<float>>) {
    return DType::complex64;
  } else {
    static_assert(std::is_same_v<T, std::complex<double>>, "elements are float, double or std::complex of either");
    return DType::complex128;
  }
}

}  // namespace tenfold
