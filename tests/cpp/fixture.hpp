#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <optional>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "backend/call.hpp"

namespace tenfold::testing {

using Number = std::complex<double>;

/// A stack of matrices on the host, with schoolbook arithmetic: the reference for every operation.
struct Reference {
  Reference(Index count, Index rows, Index columns) : shape{count, rows, columns}, values(count * rows * columns) {}

  Number& operator()(Index matrix, Index row, Index column) {
    return values[(matrix * shape[1] + row) * shape[2] + column];
  }
  Number operator()(Index matrix, Index row, Index column) const {
    return values[(matrix * shape[1] + row) * shape[2] + column];
  }

  template <typename Entry>
  static Reference of(const Shape& shape, const Entry& entry) {
    Reference result(shape[0], shape[1], shape[2]);
    for (Index i = 0; i < std::ssize(result.values); ++i) {
      result.values[i] = entry(i / (shape[1] * shape[2]), i / shape[2] % shape[1], i % shape[2]);
    }
    return result;
  }

  static Reference identity(Index count, Index n) {
    return of({count, n, n}, [](Index, Index i, Index j) { return i == j ? 1.0 : 0.0; });
  }

  Reference adjoint() const {
    return of({shape[0], shape[2], shape[1]}, [&](Index b, Index i, Index j) { return std::conj((*this)(b, j, i)); });
  }

  Reference operator*(const Reference& other) const {
    return of({std::max(shape[0], other.shape[0]), shape[1], other.shape[2]}, [&](Index b, Index i, Index j) {
      Number sum = 0;
      for (Index k = 0; k < shape[2]; ++k) sum += (*this)(b % shape[0], i, k) * other(b % other.shape[0], k, j);
      return sum;
    });
  }

  Reference summed() const {
    return of({1, shape[1], shape[2]}, [&](Index, Index i, Index j) {
      Number sum = 0;
      for (Index b = 0; b < shape[0]; ++b) sum += (*this)(b, i, j);
      return sum;
    });
  }

  double energy() const {
    double sum = 0;
    for (const Number value : values) sum += std::norm(value);
    return sum;
  }

  /// The relative Frobenius distance from `expected`.
  double distance(const Reference& expected) const {
    if (shape != expected.shape) return HUGE_VAL;
    const auto difference = of(shape, [&](Index b, Index i, Index j) { return (*this)(b, i, j) - expected(b, i, j); });
    return std::sqrt(difference.energy() / std::max(expected.energy(), 1e-300));
  }

  Shape shape;
  std::vector<Number> values;
};

/// Runs one test body on every device and in every dtype. Without a GPU, its cases are skipped.
class OnDevice : public ::testing::TestWithParam<std::tuple<Device, DType>> {
 protected:
  void SetUp() override {
    if (!device().is_cpu() && devices().size() == 1) GTEST_SKIP() << "no GPU";
    context_.device = device();
    call_ = std::make_unique<Call>(context_, Device::cpu());
  }

  static Device device() { return std::get<0>(GetParam()); }
  static DType dtype() { return std::get<1>(GetParam()); }
  static DType wide() { return widened(dtype()); }
  Call& call() { return *call_; }

  /// Gaussian, and exact in single precision.
  Reference random(const Shape& shape) {
    return Reference::of(shape, [&](Index, Index, Index) {
      const float re = gaussian_(generator_);
      return Number(re, is_complex(dtype()) ? gaussian_(generator_) : 0);
    });
  }

  Tensor put(const Reference& reference, DType as) { return call().copy(call().take(host_view(reference)), as); }

  Reference get(const Tensor& tensor) {
    Reference result(tensor.extent(0), tensor.extent(1), tensor.extent(2));
    const Tensor host = call().deliver(tensor, wide());
    for (Index i = 0; i < host.size(); ++i) {
      result.values[i] = is_complex(wide()) ? host.data<Number>()[i] : host.data<double>()[i];
    }
    return result;
  }

 private:
  /// For real dtypes, the real parts alone.
  static Tensor host_view(const Reference& reference) {
    Tensor view = Tensor::view(reference.values.data(), reference.shape);
    if (is_complex(dtype())) return view;
    return {view.data(), DType::float64, view.shape(), {2 * view.stride(0), 2 * view.stride(1), 2}};
  }

  Context context_;
  std::unique_ptr<Call> call_;
  std::mt19937 generator_{1};
  std::normal_distribution<float> gaussian_;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define TENFOLD_INSTANTIATE(Suite, ...)                                                                              \
  INSTANTIATE_TEST_SUITE_P(                                                                                          \
      , Suite, ::testing::Combine(::testing::Values(Device::cpu(), Device::cuda()), ::testing::Values(__VA_ARGS__)), \
      [](const auto& test) {                                                                                         \
        return (std::get<0>(test.param).is_cpu() ? "cpu_" : "cuda_") + std::string(name(std::get<1>(test.param)));   \
      })

#define TENFOLD_TEST_SUITE(Suite) \
  using Suite = OnDevice;         \
  TENFOLD_INSTANTIATE(Suite, DType::float32, DType::float64, DType::complex64, DType::complex128)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace tenfold::testing
