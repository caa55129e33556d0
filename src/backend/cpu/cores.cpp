// Operations on the three-way cores of a network.

#include <algorithm>
#include <vector>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/elements.hpp"
#include "backend/cpu/threads.hpp"
#include "backend/exponents.hpp"

namespace tenfold::cpu {
namespace {

template <typename R>
TENFOLD_VECTORISED void raise_magnitudes(const R* parts, double* largest, Index count) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) {
    const double magnitude = std::abs(parts[i]);
    largest[i] = magnitude > largest[i] ? magnitude : largest[i];
  }
}

template <typename R>
TENFOLD_VECTORISED void rescale_row(const R* parts, double exponent, const double* exponents, double* to, Index count) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) to[i] = times_power_of_two(parts[i], exponent + exponents[i]);
}

template <typename T, typename W>
TENFOLD_VECTORISED void add_weighted(const T* slice, W weight, W* sums, Index count) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) sums[i] = multiply_add(weight, W{slice[i]}, sums[i]);
}

}  // namespace

Tensor CpuBackend::leading_exponents(const ScaledCore& core) {
  const ScaledRows scaled(core);
  std::vector<double> leading(scaled.columns, zero_exponent);
  with_type(core.values.dtype(), [&]<typename T>(T) {
    const Index count = scaled.columns * parts_of<T>;
    std::vector<double> largest(count);
    for (Index row = 0; row < scaled.rows; ++row) {
      raise_magnitudes(static_cast<const Real<T>*>(scaled.data) + row * count, largest.data(), count);
      const double exponent = scaled.row_exponent(row);
      if (row + 1 < scaled.rows && scaled.row_exponent(row + 1) == exponent) continue;
      for (Index i = 0; i < count; ++i) {
        leading[i / parts_of<T>] = std::max(leading[i / parts_of<T>], exponent + exponent_of(largest[i]));
        largest[i] = 0;
      }
    }
  });
  Tensor result = allocate({scaled.columns}, DType::float64);
  for (Index i = 0; i < scaled.columns; ++i) result.data<double>()[i] = scaled.leading_exponent(i, leading[i]);
  return result;
}

Tensor CpuBackend::rescale(const ScaledCore& core, const Tensor& exponents) {
  const ScaledRows scaled(core);
  Tensor result = allocate(core.values.shape(), widened(core.values.dtype()));
  with_type(core.values.dtype(), [&]<typename T>(T) {
    const Index count = scaled.columns * parts_of<T>;
    std::vector<double> shifts(count);
    for (Index i = 0; i < count; ++i) {
      shifts[i] = scaled.column_exponent(i / parts_of<T>) - exponents.data<double>()[i / parts_of<T>];
    }
    for_ranges(monitor(), scaled.rows, count, [&](Index begin, Index end) {
      for (Index row = begin; row < end; ++row) {
        rescale_row(static_cast<const Real<T>*>(scaled.data) + row * count, scaled.row_exponent(row), shifts.data(),
                    static_cast<double*>(result.data()) + row * count, count);
      }
    });
  });
  return result;
}

Tensor CpuBackend::look_up(const Tensor& core, const Tensor& indices, const Tensor& weights) {
  const Index terms = core.extent(0);
  const Index width = core.extent(2);
  Tensor result = allocate({indices.size(), width}, widened(core.dtype()));
  with_type(core.dtype(), [&]<typename T>(T) {
    const T* values = core.data<T>();
    const double* picks = indices.data<double>();
    const auto* factors = static_cast<const Wide<T>*>(weights.data());
    auto* out = result.data<Wide<T>>();
    const Index slice = core.extent(1) * width;
    for_ranges(monitor(), indices.size(), terms * width, [&](Index begin, Index end) {
      std::fill(out + begin * width, out + end * width, Wide<T>{});
      for (Index point = begin; point < end; ++point) {
        for (Index k = 0; k < terms; ++k) {
          add_weighted(values + k * slice + static_cast<Index>(picks[point]) * width,
                       factors == nullptr ? Wide<T>{1} : factors[point * terms + k], out + point * width, width);
        }
      }
    });
  });
  return result;
}

}  // namespace tenfold::cpu
