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
__global__ void scale_elements(T* values, Index size, Divisor inner, const double* factors, Divisor count) {
#pragma unroll 4
  for (Index i = thread_index(); i < size; i += thread_count()) {
    Index line = i;
    inner.split(line);
    values[i] = convert<T>(factors[count.split(line)] * widen(values[i]));
  }
}

template <typename R>
__global__ void add_multiple(const R* from, R* to, Index count, double factor) {
  for (Index i = thread_index(); i < count; i += thread_count()) to[i] = static_cast<R>(to[i] + factor * from[i]);
}

template <typename T>
__global__ void copy_shifted(const T* gram, T* to, Index size, Divisor n, double shift, bool upper) {
  for (Index i = thread_index(); i < size; i += thread_count()) {
    Index rest = i;
    const Index column = n.split(rest);
    const Index row = n.split(rest);
    to[i] = column == row           ? convert<T>(real(gram[i]) * (1 + shift) + cholesky_floor)
            : upper && column < row ? T{}
                                    : gram[i];
  }
}

__global__ void spread_parts(Matrices from, Divisor rows, Divisor columns, float2* to) {
#pragma unroll 4
  for (Index i = thread_index(); i < from.count * rows * columns; i += thread_count()) {
    Index matrix = i;
    const Index column = columns.split(matrix);
    const Index row = rows.split(matrix);
    float2 value = reinterpret_cast<const float2*>(
        from.data)[matrix * from.stride + row * from.row_stride + column * from.column_stride];
    if (from.conjugate) value.y = -value.y;
    to[2 * i - column] = value;
    to[2 * i - column + columns] = {-value.y, value.x};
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
           Divisor(stack.extent(2)), factors.data<double>(), Divisor(stack.extent(1)));
  });
}

void add(const Queue& queue, const Tensor& from, const Tensor& to, double factor) {
  with_precision<double>(to.dtype(), [&](auto part) {
    using R = decltype(part);
    const Index count = to.bytes() / sizeof(R);
    launch(queue, add_multiple<R>, covering(queue, count), static_cast<const R*>(from.data()),
           static_cast<R*>(to.data()), count, factor);
  });
}

void shift_diagonal(const Queue& queue, const Tensor& gram, const Tensor& to, double shift, bool upper) {
  with_wide_type(gram.dtype(), [&](auto element) {
    using T = decltype(element);
    launch(queue, copy_shifted<T>, covering(queue, gram.size()), static_cast<const T*>(gram.data()),
           static_cast<T*>(to.data()), gram.size(), Divisor(gram.extent(1)), shift, upper);
  });
}

Tensor real_form(const Queue& queue, const Matrices& matrices) {
  const Tensor result =
      queue.backend.allocate({matrices.count, 2 * matrices.rows, 2 * matrices.columns}, DType::float32);
  launch(queue, spread_parts, covering(queue, result.size() / 16), matrices, Divisor(matrices.rows),
         Divisor(matrices.columns), static_cast<float2*>(result.data()));
  return result;
}

}  // namespace tenfold::cuda::kernels
