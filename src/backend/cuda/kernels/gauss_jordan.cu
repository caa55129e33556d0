// Gauss-Jordan inversion in place, a panel of columns at a time, with one block per matrix. Rows are not swapped: the
// pivots' places are recorded, and undone at the end. A panel leaves two thin factors, whose product updates the rest.

#include "backend/cuda/kernels/launch.cuh"

namespace tenfold::cuda::kernels {
namespace {

constexpr int widest = 32;

template <typename T>
__device__ float magnitude(T value) {
  if constexpr (complex_type<T>) {
    return static_cast<float>(fabs(value.re) + fabs(value.im));
  } else {
    return static_cast<float>(fabs(value));
  }
}

/// c - a · b, in the elements' own precision.
template <typename T>
__device__ T less_product(T c, T a, T b) {
  if constexpr (complex_type<T>) {
    return {c.re - a.re * b.re + a.im * b.im, c.im - a.re * b.im - a.im * b.re};
  } else {
    return c - a * b;
  }
}

/// The row of the largest key, in every thread. A key is a magnitude above a row number.
__device__ int best_row(unsigned long long key, unsigned long long* of_warp) {
  const auto over_warp = [&] {
    const unsigned high = __reduce_max_sync(all_lanes, static_cast<unsigned>(key >> 32U));
    key = (static_cast<unsigned long long>(high) << 32U) |
          __reduce_max_sync(all_lanes, key >> 32U == high ? static_cast<unsigned>(key) : 0U);
  };
  over_warp();
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = key;
  __syncthreads();
  key = threadIdx.x % 32 < blockDim.x / 32 ? of_warp[threadIdx.x % 32] : 0;
  over_warp();
  return static_cast<int>(static_cast<unsigned>(key)) - 1;
}

/// `pivots` holds for each matrix the pivot row of each column, and then 1 + the pivot column of each row, or 0.
/// `columns` is (width, n), and is also the panel's workspace if that does not fit in shared memory.
template <typename T, bool Fits>
__global__ void __launch_bounds__(1024)
    eliminate_panel(T* a, int n, int first, int width, int* pivots, T* columns, T* rows) {
  extern __shared__ __align__(16) std::byte shared[];
  __shared__ unsigned long long of_warp[32];
  __shared__ T pivot_row[widest];
  a += Index{blockIdx.x} * n * n;
  pivots += Index{blockIdx.x} * 2 * n;
  columns += Index{blockIdx.x} * width * n;
  rows += Index{blockIdx.x} * width * n;
  int* used = pivots + n;
  T* panel = Fits ? reinterpret_cast<T*>(shared) : columns;
  const int pitch = Fits ? n | 1 : n;
  for (int i = threadIdx.x; i < n * width; i += blockDim.x) {
    T& entry = a[Index{i / width} * n + first + i % width];
    panel[i % width * pitch + i / width] = entry;
    entry = T{};
  }
  __syncthreads();

  for (int k = 0; k < width; ++k) {
    unsigned long long key = 0;
    for (int row = threadIdx.x; row < n; row += blockDim.x) {
      const unsigned long long size = __float_as_uint(magnitude(panel[k * pitch + row]));
      if (used[row] == 0) key = max(key, (size << 32U) | (row + 1));
    }
    const int pivot = best_row(key, of_warp);
    if (const int j = threadIdx.x; j < width) {
      const Wide<T> value = widen(panel[k * pitch + pivot]);
      const Wide<T> inverse = (1 / squared(value)) * conjugated(value);
      pivot_row[j] = convert<T>(j == k ? inverse : inverse * widen(panel[j * pitch + pivot]));
    }
    __syncthreads();
    for (int row = threadIdx.x; row < n; row += blockDim.x) {
      const T factor = row == pivot ? convert<T>(-1.0F) : panel[k * pitch + row];
#pragma unroll 8
      for (int j = 0; j < width; ++j) {
        panel[j * pitch + row] =
            less_product(j == k || row == pivot ? T{} : panel[j * pitch + row], factor, pivot_row[j]);
      }
      if (row != pivot) continue;
      pivots[first + k] = row;
      used[row] = first + k + 1;
    }
  }
  __syncthreads();

  for (int column = threadIdx.x; column < n; column += blockDim.x) {
#pragma unroll 8
    for (int k = 0; k < width; ++k) {
      rows[k * n + column] = column == first + k ? convert<T>(1.0F) : a[Index{pivots[first + k]} * n + column];
      if (Fits) columns[k * n + column] = panel[k * pitch + column];
    }
    for (int k = 0; k < width; ++k) a[Index{pivots[first + k]} * n + column] = T{};
  }
}

template <typename T>
__global__ void undo_pivots(const T* a, Divisor n, const int* pivots, Index size, T* inverse) {
  for (Index i = thread_index(); i < size; i += thread_count()) {
    Index matrix = i;
    const Index column = n.split(matrix);
    const Index row = n.split(matrix);
    const int* own = pivots + matrix * 2 * n;
    inverse[i] = a[(matrix * n + own[row]) * n + own[n + column] - 1];
  }
}

}  // namespace

Tensor invert(const Queue& queue, const Tensor& matrices, const AddProduct& add_product) {
  Backend& backend = queue.backend;
  const Index batch = matrices.extent(0);
  const auto n = static_cast<int>(matrices.extent(1));
  const Tensor work = backend.allocate(matrices.shape(), matrices.dtype());
  const Tensor pivots = backend.allocate({batch, 2, n}, DType::float32);  // any four-byte elements
  backend.copy(matrices, work);
  backend.zero(pivots);
  const auto fitting =
      static_cast<int>((queue.shared_memory - static_shared_bytes) / ((n | 1) * size_of(work.dtype())) / 8 * 8);
  const int most = fitting == 0 ? widest : std::min(widest, fitting);
  const Tensor inverse = backend.allocate(matrices.shape(), matrices.dtype());
  with_type(work.dtype(), [&](auto element) {
    using T = decltype(element);
    for (int first = 0; first < n; first += most) {
      const int width = std::min(most, n - first);
      const Tensor columns = backend.allocate({batch, width, n}, work.dtype());
      const Tensor rows = backend.allocate({batch, width, n}, work.dtype());
      const Grid grid{batch, static_cast<int>(std::min<Index>(1024, round_up(n, 32))),
                      fitting == 0 ? 0 : static_cast<int>(width * (n | 1) * sizeof(T))};
      launch(queue, fitting == 0 ? eliminate_panel<T, false> : eliminate_panel<T, true>, grid,
             static_cast<T*>(work.data()), n, first, width, static_cast<int*>(pivots.data()),
             static_cast<T*>(columns.data()), static_cast<T*>(rows.data()));
      add_product(transposed(columns), rows, work);
      backend.monitor().poll();
    }
    launch(queue, undo_pivots<T>, covering(queue, work.size()), static_cast<const T*>(work.data()), Divisor(n),
           static_cast<const int*>(pivots.data()), work.size(), static_cast<T*>(inverse.data()));
  });
  return inverse;
}

}  // namespace tenfold::cuda::kernels
