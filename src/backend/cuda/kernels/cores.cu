// Operations on the three-way cores of a network.

#include "backend/cuda/kernels/launch.cuh"
#include "backend/exponents.hpp"

namespace tenfold::cuda::kernels {
namespace {

/// A block finds the exponents of this many columns.
constexpr int block_columns = 4;

template <typename R>
__global__ void find_exponents(ScaledRows core, int parts, double* exponents) {
  __shared__ double of_warp[32][block_columns];
  const Index column = Index{blockIdx.x} * block_columns + threadIdx.x % block_columns;
  double largest = zero_exponent;
  for (int part = 0; part < parts && column < core.columns; ++part) {
#pragma unroll 4
    for (Index row = threadIdx.x / block_columns; row < core.rows; row += blockDim.x / block_columns) {
      const double value = static_cast<const R*>(core.data)[(row * core.columns + column) * parts + part];
      largest = fmax(largest, core.row_exponent(row) + exponent_of(value));
    }
  }
  for (int distance = 16; distance >= block_columns; distance /= 2)
    largest = fmax(largest, exchange(largest, distance));
  if (threadIdx.x % 32 < block_columns) of_warp[threadIdx.x / 32][threadIdx.x % 32] = largest;
  __syncthreads();
  if (threadIdx.x >= block_columns || column >= core.columns) return;
  for (int warp = 1; warp < blockDim.x / 32; ++warp) largest = fmax(largest, of_warp[warp][threadIdx.x]);
  exponents[column] = core.leading_exponent(column, largest);
}

template <typename R>
__global__ void rescale_parts(ScaledRows core, int parts, const double* exponents, double* out) {
  for (Index i = thread_index(); i < core.rows * core.columns; i += thread_count()) {
    Index row = i;
    const Index column = core.columns.split(row);
    const double exponent = core.row_exponent(row) + (core.column_exponent(column) - exponents[column]);
    for (Index part = i * parts; part < (i + 1) * parts; ++part) {
      out[part] = times_power_of_two(static_cast<const R*>(core.data)[part], exponent);
    }
  }
}

template <typename T>
__global__ void weigh_slices(const T* core, Index terms, Index extent, Divisor width, const double* indices,
                             const Wide<T>* weights, Index size, Wide<T>* out) {
  for (Index i = thread_index(); i < size; i += thread_count()) {
    Index point = i;
    const T* column = core + width.split(point);
    column += static_cast<Index>(indices[point]) * width;
    Wide<T> sum{};
#pragma unroll 8
    for (Index k = 0; k < terms; ++k) {
      const Wide<T> weight = weights == nullptr ? convert<Wide<T>>(1.0) : weights[point * terms + k];
      sum = multiply_add(weight, widen(column[k * extent * width]), sum);
    }
    out[i] = sum;
  }
}

int parts_of(const ScaledCore& core) { return is_complex(core.values.dtype()) ? 2 : 1; }

}  // namespace

Tensor leading_exponents(const Queue& queue, const ScaledCore& core) {
  const ScaledRows rows(core);
  const Tensor result = queue.backend.allocate({rows.columns}, DType::float64);
  const auto threads = static_cast<int>(std::min<Index>(1024, round_up(rows.rows * block_columns, 32)));
  launch(queue, is_wide(core.values.dtype()) ? find_exponents<double> : find_exponents<float>,
         {ceil_div(rows.columns, block_columns), threads}, rows, parts_of(core), result.data<double>());
  return result;
}

Tensor rescale(const Queue& queue, const ScaledCore& core, const Tensor& exponents) {
  const Tensor result = queue.backend.allocate(core.values.shape(), widened(core.values.dtype()));
  launch(queue, is_wide(core.values.dtype()) ? rescale_parts<double> : rescale_parts<float>,
         covering(queue, result.size()), ScaledRows(core), parts_of(core), exponents.data<double>(),
         static_cast<double*>(result.data()));
  return result;
}

Tensor look_up(const Queue& queue, const Tensor& core, const Tensor& indices, const Tensor& weights) {
  const Tensor result = queue.backend.allocate({indices.size(), core.extent(2)}, widened(core.dtype()));
  with_type(core.dtype(), [&](auto element) {
    using T = decltype(element);
    launch(queue, weigh_slices<T>, covering(queue, result.size()), static_cast<const T*>(core.data()), core.extent(0),
           core.extent(1), core.extent(2), indices.data<double>(), static_cast<const Wide<T>*>(weights.data()),
           result.size(), static_cast<Wide<T>*>(result.data()));
  });
  return result;
}

}  // namespace tenfold::cuda::kernels
