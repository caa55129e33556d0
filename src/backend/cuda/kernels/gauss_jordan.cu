// Gauss-Jordan inversion in place, a panel of columns at a time, with one block per matrix. Rows are not swapped: the
// pivots' places are recorded, and undone at the end. A panel leaves two thin factors, whose product updates the rest.
// A large matrix goes by wide panels, each of which is eliminated in the same way.

#include <bit>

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

template <typename T>
__device__ Wide<T> reciprocal(T value) {
  return (1 / squared(widen(value))) * conjugated(widen(value));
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

/// Columns `first` to `first + width` of matrices of n rows and m columns, which start at the whole one's `offset`.
struct Panel {
  int n, m, offset, first, width;

  /// For each matrix, the pivot row of each column, and then 1 + the pivot column of each row, or 0.
  int* pivots;
};

/// `columns` is (width, n), and is also the panel's workspace if that does not fit in shared memory.
template <typename T, bool Fits>
__global__ void __launch_bounds__(1024) eliminate_panel(const T* a, const Panel where, T* columns) {
  extern __shared__ __align__(16) std::byte shared[];
  __shared__ unsigned long long of_warp[32];
  __shared__ T pivot_row[widest];
  const int n = where.n;
  const int width = where.width;
  const int first = where.offset + where.first;
  a += Index{blockIdx.x} * n * where.m + where.first;
  columns += Index{blockIdx.x} * width * n;
  int* pivots = where.pivots + Index{blockIdx.x} * 2 * n;
  int* used = pivots + n;
  T* panel = Fits ? reinterpret_cast<T*>(shared) : columns;
  const int pitch = Fits ? n | 1 : n;
#pragma unroll 4
  for (int i = threadIdx.x; i < n * width; i += blockDim.x)
    panel[i % width * pitch + i / width] = a[Index{i / width} * where.m + i % width];
  __syncthreads();

  for (int k = 0; k < width; ++k) {
    unsigned long long key = 0;
    for (int row = threadIdx.x; row < n; row += blockDim.x) {
      const unsigned long long size = __float_as_uint(magnitude(panel[k * pitch + row]));
      if (used[row] == 0) key = max(key, (size << 32U) | (row + 1));
    }
    const int pivot = best_row(key, of_warp);
    if (const int j = threadIdx.x; j < width) {
      const Wide<T> inverse = reciprocal(panel[k * pitch + pivot]);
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
  for (int row = threadIdx.x; Fits && row < n; row += blockDim.x) {
#pragma unroll 8
    for (int k = 0; k < width; ++k) columns[k * n + row] = panel[k * pitch + row];
  }
}

/// Moves the panel's pivot rows to `rows`, with an identity in its own columns, and clears those columns.
template <typename T>
__global__ void take_pivot_rows(T* a, const Panel where, Index batch, Divisor n, Divisor m, Divisor width, T* rows) {
  for (Index i = thread_index(); i < batch * width * m; i += thread_count()) {
    Index matrix = i;
    const Index column = m.split(matrix);
    const Index k = width.split(matrix);
    const Index within = column - where.first;
    T& entry = a[(matrix * n + where.pivots[matrix * 2 * n + where.offset + where.first + k]) * m + column];
    if (within >= 0 && within < width) {
      rows[i] = convert<T>(within == k ? 1.0F : 0.0F);
    } else {
      rows[i] = entry;
      entry = T{};
    }
  }
  for (Index i = thread_index(); i < batch * n * width; i += thread_count()) {
    Index row = i;
    const Index k = width.split(row);
    a[row * m + where.first + k] = T{};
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

/// A block of one warp inverts whole matrices, with a group of `lanes` for each and a lane for each row.
template <typename T>
__global__ void invert_whole(const T* matrices, int n, int lanes, Index batch, T* inverses) {
  extern __shared__ __align__(16) std::byte shared[];
  __shared__ int pivot_rows[32];
  __shared__ int pivot_columns[32];
  const Index first = Index{blockIdx.x} * (32 / lanes);
  const auto count = static_cast<int>(min(Index{32 / lanes}, batch - first));
  const int pitch = n | 1;
  const int row = threadIdx.x % lanes;
  const int base = threadIdx.x - row;
  const bool active = row < n && base < count * lanes;
  T* a = reinterpret_cast<T*>(shared) + base * pitch;
  const Index origin = (first + base / lanes) * n * n + row;
  for (int i = 0; active && i < n; ++i) a[i * pitch + row] = matrices[origin + i * n];

  bool used = !active;
  for (int k = 0; k < n; ++k) {
    __syncwarp();
    const T factor = active ? a[row * pitch + k] : T{};
    unsigned key = used ? 0 : (__float_as_uint(magnitude(factor)) & ~63U) | (32 + row);
    for (int distance = lanes / 2; distance > 0; distance /= 2)
      key = max(key, __shfl_xor_sync(all_lanes, key, distance));
    const int pivot = static_cast<int>(key % 32);
    T* pivot_row = a + pivot * pitch;
    const Wide<T> inverse = active ? reciprocal(pivot_row[k]) : Wide<T>{};
    __syncwarp();
    if (active) pivot_row[row] = convert<T>(row == k ? inverse : inverse * widen(pivot_row[row]));
    __syncwarp();
    if (row == pivot) {
      used = true;
      pivot_rows[base + k] = row;
      pivot_columns[base + row] = k;
    } else if (active) {
#pragma unroll 4
      for (int j = 0; j < n; ++j)
        a[row * pitch + j] = less_product(j == k ? T{} : a[row * pitch + j], factor, pivot_row[j]);
    }
  }
  __syncwarp();
  for (int i = 0; active && i < n; ++i)
    inverses[origin + i * n] = a[pivot_rows[base + i] * pitch + pivot_columns[base + row]];
}

/// Eliminates every column of a contiguous stack, which holds those of the whole matrices from `offset` on.
template <typename T>
void eliminate(const Queue& queue, const Tensor& a, int offset, int* pivots, const AddProduct& add_product) {
  Backend& backend = queue.backend;
  const Index batch = a.extent(0);
  const auto n = static_cast<int>(a.extent(1));
  const auto m = static_cast<int>(a.extent(2));
  const auto fitting = static_cast<int>((queue.shared_memory - static_shared_bytes) / ((n | 1) * sizeof(T)) / 8 * 8);
  const bool nests = m > 128;
  const int step = nests ? (n > 1024 ? 128 : 64) : fitting == 0 ? widest : std::min(m < n ? 16 : widest, fitting);
  for (int first = 0; first < m; first += step) {
    const Panel panel{n, m, offset, first, std::min(step, m - first), pivots};
    Tensor columns = backend.allocate({batch, n, panel.width}, a.dtype());
    if (nests) {
      backend.copy(a.sliced(2, {first, panel.width}), columns);
      eliminate<T>(queue, columns, first, pivots, add_product);
    } else {
      columns = transposed(columns.reshaped({batch, panel.width, n}));
      const Grid grid{batch, static_cast<int>(std::min<Index>(1024, round_up(n, 32))),
                      fitting == 0 ? 0 : static_cast<int>(panel.width * (n | 1) * sizeof(T))};
      launch(queue, fitting == 0 ? eliminate_panel<T, false> : eliminate_panel<T, true>, grid,
             static_cast<const T*>(a.data()), panel, static_cast<T*>(columns.data()));
    }
    const Tensor rows = backend.allocate({batch, panel.width, m}, a.dtype());
    launch(queue, take_pivot_rows<T>, covering(queue, columns.size()), static_cast<T*>(a.data()), panel, batch,
           Divisor(n), Divisor(m), Divisor(panel.width), static_cast<T*>(rows.data()));
    add_product(columns, rows, a);
    backend.monitor().poll();
  }
}

}  // namespace

Tensor invert(const Queue& queue, const Tensor& matrices, const AddProduct& add_product) {
  Backend& backend = queue.backend;
  const Index batch = matrices.extent(0);
  const auto n = static_cast<int>(matrices.extent(1));
  const Tensor inverse = backend.allocate(matrices.shape(), matrices.dtype());
  if (n <= 32) {
    const auto lanes = static_cast<int>(std::bit_ceil(static_cast<unsigned>(n)));
    with_type(matrices.dtype(), [&]<typename T>(T) {
      launch(queue, invert_whole<T>, {ceil_div(batch, 32 / lanes), 32, static_cast<int>(32 * (n | 1) * sizeof(T))},
             static_cast<const T*>(matrices.data()), n, lanes, batch, static_cast<T*>(inverse.data()));
    });
    return inverse;
  }
  const Tensor work = backend.allocate(matrices.shape(), matrices.dtype());
  const Tensor pivots = backend.allocate({batch, 2, n}, DType::float32);  // any four-byte elements
  backend.copy(matrices, work);
  backend.zero(pivots);
  with_type(work.dtype(), [&]<typename T>(T) {
    eliminate<T>(queue, work, 0, static_cast<int*>(pivots.data()), add_product);
    launch(queue, undo_pivots<T>, covering(queue, work.size()), static_cast<const T*>(work.data()), Divisor(n),
           static_cast<const int*>(pivots.data()), work.size(), static_cast<T*>(inverse.data()));
  });
  return inverse;
}

}  // namespace tenfold::cuda::kernels
