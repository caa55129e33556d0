// The eigenpairs of a small Gram matrix, one block per matrix (Veselić and Hari 1989): factor G = L Lᴴ with pivoting,
// then rotate pairs of L's columns until all are orthogonal. They are then the eigenvectors, scaled by √λ.

#include "backend/cuda/kernels/launch.cuh"

namespace tenfold::cuda::kernels {
namespace {

/// A group of this many lanes holds a pair of columns, `Depth` entries of each per lane.
constexpr int lanes = 8;

/// Leaves room for the column's squared norm, and spreads columns two apart over the banks.
template <int Depth>
constexpr int pitch = lanes * Depth + 4;

/// Fills the columns of L, for G / trace, and returns the trace. L is not permuted, so it is not triangular.
/// A pivot lost in rounding is replaced by a floor, so that L has full rank and the vectors a full basis.
template <typename T, int Depth>
__device__ double pivoted_cholesky(const T* gram, int n, T* columns) {
  constexpr int size = lanes * Depth;
  constexpr int helpers = 4;  // threads per row
  __shared__ double remaining[2][size];
  const int row = threadIdx.x / helpers;
  const int helper = threadIdx.x % helpers;
  const int lane = threadIdx.x % 32;

  double trace = 0;
  for (int i = lane; i < n; i += 32) trace += real(gram[i * (n + 1)]);
  trace = group_sum<32>(trace);
  const double scale = trace > 0 ? 1 / trace : 0;
  double left = row < n ? scale * real(gram[row * (n + 1)]) : 0;
  const double floor = 0x1p-51 * fmax(left, 0.0) + 1e-40;
  bool used = row >= n;

  for (int k = 0; k < n; ++k) {
    // A row at its floor is published as negative, and is chosen only when no other is left.
    if (helper == 0) remaining[k % 2][row] = used ? 0 : left > floor ? left : -floor;
    __syncthreads();
    unsigned best = 0;
    for (int i = lane; i < n; i += 32) {
      const double value = remaining[k % 2][i];
      const unsigned key = value > 0 ? static_cast<unsigned>(__double2hiint(value)) & ~0xffU : value < 0 ? 0x100U : 0U;
      best = max(best, key | (255 - i));
    }
    const int pivot_row = 255 - static_cast<int>(__reduce_max_sync(all_lanes, best) & 0xffU);
    const double pivot = remaining[k % 2][pivot_row];
    const double inverse_root = rsqrt(fabs(pivot));
    const T entry = used ? T{} : scale * conjugated(gram[pivot_row * n + row]);
    T known{};
#pragma unroll 4
    for (int j = helper; j < k; j += helpers) {
      known = multiply_add(columns[j * pitch<Depth> + row], conjugated(columns[j * pitch<Depth> + pivot_row]), known);
    }
    T value = inverse_root * (entry - group_sum<helpers>(known));
    if (used || pivot < 0) value = T{};
    if (row == pivot_row) value = convert<T>(fabs(pivot) * inverse_root);
    used = used || row == pivot_row;
    left -= squared(value);
    if (helper == 0) columns[k * pitch<Depth> + row] = value;
  }
  __syncthreads();
  return trace;
}

template <typename T, int Depth>
struct Column {
  T entries[Depth];
  double energy;

  __device__ void load(const T* column) {
#pragma unroll
    for (int i = 0; i < Depth; ++i) entries[i] = column[threadIdx.x % lanes + lanes * i];
    energy = real(column[lanes * Depth]);
  }

  __device__ void store(T* column) const {
#pragma unroll
    for (int i = 0; i < Depth; ++i) column[threadIdx.x % lanes + lanes * i] = entries[i];
    if (threadIdx.x % lanes == 0) column[lanes * Depth] = convert<T>(energy);
  }

  __device__ T dot(const Column& other) const {
    T sums[2] = {};
#pragma unroll
    for (int i = 0; i < Depth; ++i) sums[i % 2] = multiply_add(conjugated(entries[i]), other.entries[i], sums[i % 2]);
    return group_sum<lanes>(sums[0] + sums[1]);
  }

  __device__ void measure() { energy = real(dot(*this)); }
};

/// What a sweep saw. It is the last if its cosines were at rounding level, or if cosines and sines were all so small
/// that their products, which is what a sweep leaves behind, are.
struct Progress {
  bool above_rounding = false;
  bool above_root_of_rounding = false;
};

/// Makes the two columns orthogonal, and swaps them.
template <typename T, int Depth>
__device__ void rotate(Column<T, Depth>& p, Column<T, Depth>& q, T overlap, Progress& progress) {
  const double coupling = squared(overlap);
  const double product = p.energy * q.energy;
  const double half_gap = (q.energy - p.energy) / 2;
  const bool turns = coupling > 1e-33 * product;
  const double inverse_radius = rsqrt(fma(half_gap, half_gap, coupling));
  const double cosine_squared = fma(fabs(half_gap) / 2, inverse_radius, 0.5);
  const double inverse_cosine = rsqrt(cosine_squared);
  const double sine_per_overlap = turns ? copysign(0.5, half_gap) * inverse_radius * inverse_cosine : 0;
  const double cosine = turns ? cosine_squared * inverse_cosine : 1;
  const T sine = sine_per_overlap * overlap;
  const T opposite = -1.0 * conjugated(sine);
#pragma unroll
  for (int i = 0; i < Depth; ++i) {
    const T first = p.entries[i];
    p.entries[i] = multiply_add(sine, first, cosine * q.entries[i]);
    q.entries[i] = multiply_add(opposite, q.entries[i], cosine * first);
  }
  const double moved = turns ? coupling * sine_per_overlap * inverse_cosine : 0;
  const double first_energy = p.energy;
  p.energy = fabs(q.energy + moved);
  q.energy = fabs(first_energy - moved);
  progress.above_rounding |= coupling > 4e-30 * product;
  progress.above_root_of_rounding |= coupling > 1e-16 * product || squared(sine) > 1e-16;
}

/// Odd-even ordering: a group keeps an odd column in registers, and meets its left and right neighbours in turn.
/// Every rotation swaps the pair, so all pairs meet in `count` steps.
template <typename T, int Depth>
__device__ void orthogonalize_columns(T* columns, int count) {
  const int group = threadIdx.x / lanes;
  const bool active = 2 * group < count;
  T* left = columns + 2 * group * pitch<Depth>;
  Column<T, Depth> own{};
  Column<T, Depth> other{};
  if (active) own.load(left + pitch<Depth>);

  for (int sweep = 0; sweep < 40; ++sweep) {
    Progress progress;
    for (int step = 0; step < count; ++step) {
      const bool paired = 2 * (group + step % 2) < count;
      T* neighbour = left + step % 2 * 2 * pitch<Depth>;
      if (paired) other.load(neighbour);
      if (step == 0) {  // updated norms drift
        own.measure();
        other.measure();
      }
      const T overlap = own.dot(other);
      __syncwarp();  // every lane has read the energy that the first will overwrite
      if (paired) {
        rotate(own, other, overlap, progress);
        other.store(neighbour);
      }
      __syncthreads();
    }
    if (!__syncthreads_or(progress.above_rounding) || !__syncthreads_or(progress.above_root_of_rounding)) break;
  }

  if (active) other.load(left);
  own.measure();
  other.measure();
  __syncwarp();
  if (active) {
    other.store(left);
    own.store(left + pitch<Depth>);
  }
  __syncthreads();
}

template <typename T, int Depth>
__global__ void __launch_bounds__(4 * lanes * Depth) solve(const T* gram, int n, double* values, T* vectors) {
  extern __shared__ __align__(16) std::byte shared[];
  __shared__ int order[lanes * Depth];
  T* columns = reinterpret_cast<T*>(shared);
  const int count = n + n % 2;  // a zero column evens the pairs, and sorts last
  for (int i = threadIdx.x; i < count * pitch<Depth>; i += blockDim.x) columns[i] = T{};
  const double trace = pivoted_cholesky<T, Depth>(gram + Index{blockIdx.x} * n * n, n, columns);
  orthogonalize_columns<T, Depth>(columns, count);

  const auto energy = [&](int column) { return real(columns[column * pitch<Depth> + lanes * Depth]); };
  if (const int column = threadIdx.x; column < count) {
    int place = 0;
    for (int j = 0; j < count; ++j) place += energy(j) > energy(column) || (energy(j) == energy(column) && j < column);
    order[place] = column;
  }
  __syncthreads();
  for (int place = threadIdx.x % 32; place < n; place += 32) {
    const int column = order[place];
    const double scale = rsqrt(energy(column));
    if (threadIdx.x < 32) values[Index{blockIdx.x} * n + place] = trace * energy(column);
    for (int row = threadIdx.x / 32; row < n; row += blockDim.x / 32) {
      vectors[(Index{blockIdx.x} * n + row) * n + place] = scale * columns[column * pitch<Depth> + row];
    }
  }
}

template <typename T, int Depth>
void solve_at_depth(const Queue& queue, const Tensor& gram, const Eigenpairs& result) {
  const auto n = static_cast<int>(gram.extent(1));
  if constexpr (Depth < (complex_type<T> ? 12 : 16)) {
    if (n > lanes * Depth) return solve_at_depth < T, Depth<8 ? Depth + 2 : Depth + 4>(queue, gram, result);
  }
  const Grid grid{gram.extent(0), 4 * lanes * Depth, static_cast<int>(round_up(n, 2) * pitch<Depth> * sizeof(T))};
  launch(queue, solve<T, Depth>, grid, static_cast<const T*>(gram.data()), n, result.values.data<double>(),
         static_cast<T*>(result.vectors.data()));
}

}  // namespace

Index jacobi_limit(DType dtype, const Queue& queue) {
  Index limit = is_complex(dtype) ? 96 : 128;
  while (limit * (limit + 4) * size_of(widened(dtype)) + static_shared_bytes > queue.shared_memory) limit -= 32;
  return limit;
}

Eigenpairs jacobi_eigh(const Queue& queue, const Tensor& gram) {
  Eigenpairs result{queue.backend.allocate({gram.extent(0), gram.extent(1)}, DType::float64),
                    queue.backend.allocate(gram.shape(), gram.dtype())};
  with_wide_type(gram.dtype(), [&](auto element) { solve_at_depth<decltype(element), 2>(queue, gram, result); });
  return result;
}

}  // namespace tenfold::cuda::kernels
