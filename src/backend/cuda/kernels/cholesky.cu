// Gaussian elimination on [G | I] with one block per matrix, held in registers. The two halves share one square: once
// column k is eliminated, its place below the diagonal holds the inverse. Only the pivot row passes through memory.

#include "backend/conventions.hpp"
#include "backend/cuda/kernels/launch.cuh"

namespace tenfold::cuda::kernels {
namespace {

/// Threads form a square of this side; thread (y, x) owns the entries (y + side i, x + side j).
constexpr int side = 16;

/// Leaves the pivots in `pivots`. Returns false, in every thread, if one is lost in rounding.
template <typename T, int Tiles>
__device__ bool eliminate(T (&m)[Tiles][Tiles], int n, const double* thresholds, double* pivots) {
  __shared__ T pivot_rows[2][side * Tiles];
  const int y = threadIdx.x / side;
  const int x = threadIdx.x % side;
#pragma unroll
  for (int tile = 0; tile < Tiles; ++tile) {
    for (int within = 0; within < min(side, n - tile * side); ++within) {
      const int k = tile * side + within;
      T* row = pivot_rows[within % 2];
      if (y == within) {
#pragma unroll
        for (int j = 0; j < Tiles; ++j) row[x + side * j] = m[tile][j];
      }
      __syncthreads();
      const double pivot = real(row[k]);
      const double threshold = thresholds[k];
      T along[Tiles];
#pragma unroll
      for (int j = 0; j < Tiles; ++j) along[j] = row[x + side * j];
      T down[Tiles];
#pragma unroll
      for (int i = tile; i < Tiles; ++i) down[i] = i > tile || y > within ? conjugated(row[y + side * i]) : T{};
      const double scale = -__drcp_rn(pivot);
      if (!(pivot > threshold)) return false;
      if (threadIdx.x == 0) pivots[k] = pivot;
      if (x == within) along[tile] = convert<T>(1.0);
#pragma unroll
      for (int i = tile; i < Tiles; ++i) {
        const T factor = scale * down[i];
        if (x == within && (i > tile || y > within)) m[i][tile] = T{};
#pragma unroll
        for (int j = 0; j < Tiles; ++j) {
          if (j <= tile || j >= i) m[i][j] = multiply_add(factor, along[j], m[i][j]);  // the rest is never read
        }
      }
    }
  }
  return true;
}

template <typename T, int Tiles>
__global__ void __launch_bounds__(side* side)
    factorize(const T* gram, Matrices whole, T* out, int n, bool inverse, double shift) {
  __shared__ double thresholds[side * Tiles];
  __shared__ double pivots[side * Tiles];
  gram += Index{blockIdx.x} * n * n;
  out += Index{blockIdx.x} * n * n;
  const int y = threadIdx.x / side;
  const int x = threadIdx.x % side;
  const T* original = reinterpret_cast<const T*>(whole.data) + blockIdx.x * whole.stride;
  if (threadIdx.x < n) thresholds[threadIdx.x] = 0x1p-53 * real(original[threadIdx.x * (whole.row_stride + 1)]);

  T m[Tiles][Tiles];
  for (; shift <= 1; shift = original == gram ? next_cholesky_shift(shift) : 2) {
#pragma unroll
    for (int i = 0; i < Tiles; ++i) {
#pragma unroll
      for (int j = 0; j < Tiles; ++j) {
        const int row = y + side * i;
        const int column = x + side * j;
        m[i][j] = row < n && column < n ? gram[row * n + column] : T{};
        if (row == column) m[i][j] = convert<T>(real(m[i][j]) * (1 + shift) + cholesky_floor);
      }
    }
    const bool done = eliminate(m, n, thresholds, pivots);
    __syncthreads();
    if (done) break;
  }

  // Row i holds √pivot · R on and above the diagonal, and √pivot · R⁻ᴴ below it.
#pragma unroll
  for (int i = 0; i < Tiles; ++i) {
    const int row = y + side * i;
    if (row >= n) break;
    const double scale = shift <= 1 ? rsqrt(pivots[row]) : NAN;
#pragma unroll
    for (int j = 0; j < Tiles; ++j) {
      const int column = x + side * j;
      if (column >= n) break;
      if (inverse) {
        out[column * n + row] = column < row ? scale * conjugated(m[i][j]) : convert<T>(column == row ? scale : 0.0);
      } else {
        out[row * n + column] = column >= row ? scale * m[i][j] : T{};
      }
    }
  }
}

}  // namespace

Tensor cholesky(const Queue& queue, const Tensor& gram, Triangle triangle, double shift, const Matrices& whole) {
  const Tensor result = queue.backend.allocate(gram.shape(), gram.dtype());
  const auto n = static_cast<int>(gram.extent(1));
  with_wide_type(gram.dtype(), [&](auto element) {
    using T = decltype(element);
    constexpr int most = cholesky_limit(complex_type<T> ? DType::complex128 : DType::float64) / side;
    const auto kernel = n <= 32   ? factorize<T, 2>
                        : n <= 64 ? factorize<T, 4>
                        : n <= 96 ? factorize<T, 6>
                                  : factorize<T, most>;
    launch(queue, kernel, {gram.extent(0), side * side}, static_cast<const T*>(gram.data()), whole,
           static_cast<T*>(result.data()), n, triangle != Triangle::factor, shift);
  });
  return result;
}

}  // namespace tenfold::cuda::kernels
