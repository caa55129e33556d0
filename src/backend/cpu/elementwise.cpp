#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "backend/conventions.hpp"
#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/elements.hpp"
#include "backend/cpu/threads.hpp"
#include "core/random.hpp"

namespace tenfold::cpu {
namespace {

constexpr Index chunk = 1 << 14;

template <typename T>
TENFOLD_VECTORISED double largest_part(const T* values, Index count) {
  const auto* parts = reinterpret_cast<const Real<T>*>(values);
  Real<T> largest = 0;
  Real<T> nan_unless_finite = 0;
#pragma omp simd reduction(max : largest) reduction(+ : nan_unless_finite)
  for (Index i = 0; i < count * parts_of<T>; ++i) {
    largest = std::abs(parts[i]) > largest ? std::abs(parts[i]) : largest;
    nan_unless_finite += 0 * parts[i];
  }
  return std::isnan(nan_unless_finite) ? HUGE_VAL : largest;
}

template <typename R>
TENFOLD_VECTORISED void multiply_parts(R* __restrict parts, Index count, const double* __restrict factors, bool each) {
  for (Index i = 0; i < count; ++i) parts[i] = static_cast<R>(parts[i] * (each ? factors[i] : *factors));
}

template <typename T>
TENFOLD_VECTORISED void observe_all(T* model, const T* data, Index count, Observation::Value kind) {
  const Real<T> from_data = kind == Observation::Value::residual ? 1 : 0;
  const Real<T> from_model = kind == Observation::Value::one ? 0 : 1 - 2 * from_data;
  const T constant = kind == Observation::Value::one ? 1 : 0;
#pragma omp simd
  for (Index i = 0; i < count; ++i) {
    const T given = data[i];
    const T value = from_data * given + from_model * model[i] + constant;
    model[i] = std::isunordered(std::real(given), std::imag(given)) ? T{} : value;
  }
}

}  // namespace

void CpuBackend::add_noise(const Tensor& tensor, double amplitude, std::uint64_t seed) {
  auto* parts = static_cast<double*>(tensor.data());
  for_ranges(monitor(), tensor.bytes() / size_of(DType::float64), 1, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) parts[i] += amplitude * random_uniform(seed, i);
  });
}

void CpuBackend::scale(const Tensor& stack, const Tensor& factors) {
  const double* by = factors.data<double>();
  const Index count = stack.extent(1);
  const Index inner = stack.extent(2) * (is_complex(stack.dtype()) ? 2 : 1);
  // Short lines are too short to vectorise, so each part is given its own factor.
  std::vector<double> spread(inner < 16 && stack.extent(0) >= 64 ? round_up(256, count * inner) : 0);
  for (Index i = 0; i < std::ssize(spread); ++i) spread[i] = by[i / inner % count];
  const Index run = spread.empty() ? inner : std::ssize(spread);
  with_precision<double>(stack.dtype(), [&]<typename R>(R) {
    auto* parts = static_cast<R*>(stack.data());
    for_ranges(monitor(), stack.extent(0) * count * inner, 1, [&](Index begin, Index end) {
      for (Index line = begin / run % count, place = begin % run; begin < end; place = 0) {
        const Index length = std::min(end - begin, run - place);
        multiply_parts(parts + begin, length, spread.empty() ? by + line : &spread[place], !spread.empty());
        line = line + 1 == count ? 0 : line + 1;
        begin += length;
      }
    });
  });
}

Tensor CpuBackend::raise(const Tensor& values, Power power, double floor) {
  Tensor result = allocate(values.shape(), DType::float64);
  const double* from = values.data<double>();
  auto* to = result.data<double>();
  const Index stride = values.stride(0);
  for_ranges(monitor(), values.size(), 8, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) to[i] = raised(from[i * stride], power, floor);
  });
  return result;
}

void CpuBackend::add(const Tensor& from, const Tensor& to, double factor) {
  with_precision<double>(to.dtype(), [&]<typename R>(R) {
    const auto* source = static_cast<const R*>(from.data());
    auto* target = static_cast<R*>(to.data());
    for_ranges(monitor(), to.bytes() / size_of(dtype_of<R>()), 1, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) target[i] = static_cast<R>(target[i] + factor * source[i]);
    });
  });
}

void CpuBackend::add_to_rows(const Tensor& offsets, const Tensor& rows) {
  with_type(rows.dtype(), [&]<typename T>(T) {
    const Index length = rows.extent(2);
    for_ranges(monitor(), rows.extent(0) * rows.extent(1), length, [&](Index begin, Index end) {
      for (Index row = begin; row < end; ++row) {
        const T* from = offsets.data<T>() + row / rows.extent(1) * offsets.stride(0);
        T* to = rows.data<T>() + row * length;
        for (Index i = 0; i < length; ++i) to[i] += from[i];
      }
    });
  });
}

Tensor CpuBackend::one(DType dtype) const {
  static Ones ones;
  return ones.as(dtype, device());
}

Tensor CpuBackend::observe(const Tensor& model, const Tensor& data, const Observation& observation) {
  const Index pieces = ceil_div(model.size(), chunk);
  std::vector<double> partial(2 * pieces);
  with_type(model.dtype(), [&]<typename T>(T) {
    parallel_for(monitor(), pieces, 4.0 * static_cast<double>(model.size()), [&](Index task) {
      const Index first = task * chunk;
      const Index count = std::min(chunk, model.size() - first);
      T* values = model.data<T>() + first;
      observe_all(values, data.data<T>() + first, count, observation.value);
      const Index span = Observation::group * observation.unit;
      double held = 0;
      for (Index group = first / span; observation.holding_out && group * span < first + count; ++group) {
        const Index start = observation.held_run(group) * observation.unit - first;
        for (Index i = std::max<Index>(start, 0); i < std::min(start + observation.unit, count); ++i) {
          held += std::norm(Wide<T>{std::exchange(values[i], T{})});
        }
      }
      partial[pieces + task] = held;
      partial[task] = energy_of(values, count);
    });
  });
  Tensor energies = allocate({2}, DType::float64);
  for (const Index kind : {0, 1}) energies.data<double>()[kind] = accurate_sum(&partial[kind * pieces], pieces);
  return energies;
}

Tensor CpuBackend::reduce(const Tensor& tensor, Reduction reduction) {
  const Index batch = tensor.extent(0);
  const Index length = tensor.size() / batch;
  const Index pieces = ceil_div(length, chunk);
  std::vector<double> partial(batch * pieces);
  with_type(tensor.dtype(), [&]<typename T>(T) {
    const T* values = tensor.data<T>();
    parallel_for(monitor(), batch * pieces, static_cast<double>(tensor.size()), [&](Index task) {
      const Index begin = task % pieces * chunk;
      const T* first = values + task / pieces * length + begin;
      const Index count = std::min(chunk, length - begin);
      partial[task] = reduction == Reduction::energy ? energy_of(first, count) : largest_part(first, count);
    });
  });
  Tensor result = allocate({batch}, DType::float64);
  auto* totals = result.data<double>();
  for (Index entry = 0; entry < batch; ++entry) {
    const double* first = &partial[entry * pieces];
    totals[entry] =
        reduction == Reduction::energy ? accurate_sum(first, pieces) : *std::max_element(first, first + pieces);
  }
  return result;
}

Tensor CpuBackend::reduce_each(const std::vector<Tensor>& tensors, Reduction reduction) {
  Tensor result = allocate({std::ssize(tensors)}, DType::float64);
  for (auto* total = result.data<double>(); const Tensor& tensor : tensors)
    *total++ = tensor.size() == 0 ? 0 : *reduce(tensor.reshaped({1, -1}), reduction).data<double>();
  return result;
}

Tensor CpuBackend::amplification(const Tensor& gram, const Tensor& inverse) {
  const Index n = gram.extent(1);
  Tensor result = allocate({gram.extent(0)}, DType::float64);
  with_wide_type(gram.dtype(), [&]<typename T>(T) {
    parallel_for(monitor(), gram.extent(0), static_cast<double>(gram.size()), [&](Index entry) {
      const T* g = gram.data<T>() + entry * n * n;
      double sum = 0;
      for (Index i = 0; i < n; ++i)
        sum +=
            amplification_term(std::real(g[i * n + i]), energy_of(inverse.data<T>() + (entry * n + i) * n + i, n - i));
      result.data<double>()[entry] = sum;
    });
  });
  return result;
}

}  // namespace tenfold::cpu
