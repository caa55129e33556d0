#include "backend/conventions.hpp"
#include "backend/copy_plan.hpp"
#include "backend/cuda/kernels/launch.cuh"

namespace tenfold::cuda::kernels {
namespace {

template <typename From, typename To>
__global__ void copy_elements(const From* from, To* to, const __grid_constant__ CopyPlan plan) {
  constexpr int in_flight = 4;
  const Index count = plan.planes * plan.across.extent * plan.along.extent;
  for (Index first = thread_index(); first < count; first += in_flight * thread_count()) {
    From values[in_flight];
    Index places[in_flight];
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      Index index = first + i * thread_count();
      if (index >= count) break;
      const Index column = plan.along.extent.split(index);
      const Index row = plan.across.extent.split(index);
      const auto plane = plan.plane_offsets(index);
      values[i] = from[plane.from + row * plan.across.from + column * plan.along.from];
      places[i] = plane.to + row * plan.across.to + column * plan.along.to;
    }
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      if (first + i * thread_count() < count) to[places[i]] = convert<To>(values[i]);
    }
  }
}

/// One 32 × 32 tile per block, read across and written along.
template <typename From, typename To>
__global__ void copy_tiles(const From* from, To* to, const __grid_constant__ CopyPlan plan) {
  __shared__ To tile[32][33];
  const unsigned tiles_along = ceil_div(plan.along.extent, 32);
  const unsigned tiles_across = ceil_div(plan.across.extent, 32);
  const Index column = Index{blockIdx.x % tiles_along} * 32;
  const Index row = Index{blockIdx.x / tiles_along % tiles_across} * 32;
  const auto plane = plan.plane_offsets(blockIdx.x / tiles_along / tiles_across);
  from += plane.from + row * plan.across.from + column * plan.along.from;
  to += plane.to + row * plan.across.to + column * plan.along.to;
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int step = 0; step < 32; step += 8) {
    const int line = step + threadIdx.x / 32;
    if (row + lane < plan.across.extent && column + line < plan.along.extent) {
      tile[line][lane] = convert<To>(from[lane * plan.across.from + line * plan.along.from]);
    }
  }
  __syncthreads();
#pragma unroll
  for (int step = 0; step < 32; step += 8) {
    const int line = step + threadIdx.x / 32;
    if (row + line < plan.across.extent && column + lane < plan.along.extent) {
      to[line * plan.across.to + lane * plan.along.to] = tile[lane][line];
    }
  }
}

__global__ void add_uniform(double* parts, Index count, double amplitude, std::uint64_t seed) {
  for (Index i = thread_index(); i < count; i += thread_count()) parts[i] += amplitude * random_uniform(seed, i);
}

template <typename T>
__global__ void scale_elements(T* values, Index size, Index inner, const double* factors, Index count) {
  for (Index i = thread_index(); i < size; i += thread_count()) {
    values[i] = convert<T>(factors[i / inner % count] * widen(values[i]));
  }
}

template <typename T>
__global__ void copy_triangle(const T* gram, T* to, Index n, double shift) {
  for (Index i = thread_index(); i < n * n; i += thread_count()) {
    const Index above = i % n - i / n;
    to[i] = above > 0 ? gram[i] : convert<T>(above == 0 ? real(gram[i]) * (1 + shift) + cholesky_floor : 0.0);
  }
}

}  // namespace

void copy(const Queue& queue, const Tensor& from, const Tensor& to) {
  if (from.size() == 0) return;
  CopyPlan plan(from, to);
  const bool aligned =
      (reinterpret_cast<std::uintptr_t>(from.data()) | reinterpret_cast<std::uintptr_t>(to.data())) % 16 == 0;
  if (from.dtype() == to.dtype() && aligned && plan.try_joining(16 / size_of(to.dtype()))) {
    return launch(queue, copy_elements<WideComplex, WideComplex>, covering(queue, ceil_div(to.bytes(), 32)),
                  static_cast<const WideComplex*>(from.data()), static_cast<WideComplex*>(to.data()), plan);
  }
  with_type(from.dtype(), [&](auto source) {
    using From = decltype(source);
    with_precision<From>(to.dtype(), [&](auto target) {
      using To = decltype(target);
      const bool tiled = plan.transposes && plan.along.extent * plan.across.extent >= 256;
      const Grid tiles{plan.planes * ceil_div(plan.along.extent, 32) * ceil_div(plan.across.extent, 32)};
      launch(queue, tiled ? copy_tiles<From, To> : copy_elements<From, To>,
             tiled ? tiles : covering(queue, from.size()), static_cast<const From*>(from.data()),
             static_cast<To*>(to.data()), plan);
    });
  });
}

void add_noise(const Queue& queue, const Tensor& tensor, double amplitude, std::uint64_t seed) {
  const Index count = tensor.bytes() / size_of(DType::float64);
  launch(queue, add_uniform, covering(queue, count), static_cast<double*>(tensor.data()), count, amplitude, seed);
}

void scale(const Queue& queue, const Tensor& stack, const Tensor& factors) {
  with_type(stack.dtype(), [&](auto element) {
    using T = decltype(element);
    launch(queue, scale_elements<T>, covering(queue, stack.size()), static_cast<T*>(stack.data()), stack.size(),
           stack.extent(2), factors.data<double>(), stack.extent(1));
  });
}

void shifted_triangle(const Queue& queue, const Tensor& gram, const Tensor& to, double shift) {
  with_wide_type(gram.dtype(), [&](auto element) {
    using T = decltype(element);
    launch(queue, copy_triangle<T>, covering(queue, gram.size()), static_cast<const T*>(gram.data()),
           static_cast<T*>(to.data()), gram.extent(1), shift);
  });
}

}  // namespace tenfold::cuda::kernels
