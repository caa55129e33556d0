#include "backend/conventions.hpp"
#include "backend/cuda/kernels/launch.cuh"

namespace tenfold::cuda::kernels {
namespace {

/// Over every `step`th of `length` real parts.
template <typename R>
__device__ double own_total(const R* parts, Index length, Index first, Index step, bool largest) {
  double total = 0;
#pragma unroll 8
  for (Index i = first; i < length; i += step) {
    const double part = parts[i];
    total = largest ? fmax(total, isnan(part) ? HUGE_VAL : fabs(part)) : fma(part, part, total);
  }
  return total;
}

/// `pieces` blocks share each run.
template <typename R>
__global__ void reduce_parts(const R* parts, Index length, int pieces, bool largest, double* results) {
  const double total =
      block_total(own_total(parts + blockIdx.x / pieces * length, length,
                            Index{blockIdx.x % pieces} * blockDim.x + threadIdx.x, Index{pieces} * blockDim.x, largest),
                  largest);
  if (threadIdx.x == 0) results[blockIdx.x] = total;
}

constexpr int lanes_per_run = 16;

template <typename R>
__global__ void reduce_short_runs(const R* parts, Index length, Index count, bool largest, double* results) {
  const Index run = thread_index() / lanes_per_run;
  const int lane = threadIdx.x % lanes_per_run;
  double total = run < count ? own_total(parts + run * length, length, lane, lanes_per_run, largest) : 0;
  for (int distance = lanes_per_run / 2; distance > 0; distance /= 2) {
    const double other = exchange(total, distance);
    total = largest ? fmax(total, other) : total + other;
  }
  if (run < count && lane == 0) results[run] = total;
}

struct Runs {
  const void* parts[longest_list];
  Index lengths[longest_list];
};

/// A row of blocks shares each run.
template <typename R>
__global__ void reduce_listed(const __grid_constant__ Runs runs, bool largest, double* results) {
  const double total = block_total(own_total(static_cast<const R*>(runs.parts[blockIdx.y]), runs.lengths[blockIdx.y],
                                             thread_index(), thread_count(), largest),
                                   largest);
  if (threadIdx.x == 0) results[blockIdx.y * gridDim.x + blockIdx.x] = total;
}

__global__ void combine(const double* terms, Index count, bool largest, bool accumulate, double* results) {
  terms += blockIdx.x * count;
  double total = 0;
#pragma unroll 4
  for (Index i = threadIdx.x; i < count; i += blockDim.x) total = largest ? fmax(total, terms[i]) : total + terms[i];
  total = block_total(total, largest);
  if (threadIdx.x == 0) results[blockIdx.x] = accumulate ? results[blockIdx.x] + total : total;
}

/// `pieces` blocks share each matrix, a row to a warp.
template <typename T>
__global__ void measure_amplification(const T* gram, const T* inverse, Index n, int pieces, double* results) {
  gram += blockIdx.x / pieces * n * n;
  inverse += blockIdx.x / pieces * n * n;
  const Index warps = blockDim.x / 32;
  double total = 0;
  for (Index i = blockIdx.x % pieces * warps + threadIdx.x / 32; i < n; i += pieces * warps) {
    for (Index j = i + threadIdx.x % 32; j < n; j += 32)
      total += amplification_term(real(gram[i * n + i]), squared(inverse[i * n + j]));
  }
  total = block_total(total);
  if (threadIdx.x == 0) results[blockIdx.x] = total;
}

int threads_for(Index count) { return static_cast<int>(std::min<Index>(round_up(count, 32), 1024)); }

/// One value for each run of `pieces`.
Tensor combined(const Queue& queue, const Tensor& partial, Index pieces, bool largest) {
  if (pieces == 1) return partial;
  const Tensor result = queue.backend.allocate({partial.size() / pieces}, DType::float64);
  launch(queue, combine, {result.size(), threads_for(pieces)}, partial.data<double>(), pieces, largest, false,
         result.data<double>());
  return result;
}

}  // namespace

void add_sums(const Queue& queue, const Tensor& terms, const Tensor& sums) {
  const Index count = terms.size() / sums.size();
  launch(queue, combine, {sums.size(), threads_for(count)}, terms.data<double>(), count, false, true,
         sums.data<double>());
}

Tensor reduce(const Queue& queue, const Tensor& tensor, Reduction reduction) {
  const Index batch = tensor.extent(0);
  const Index length = tensor.size() / batch * (is_complex(tensor.dtype()) ? 2 : 1);
  const auto pieces = static_cast<int>(std::min(ceil_div(length, 8192), ceil_div(16 * queue.multiprocessors, batch)));
  const bool largest = reduction == Reduction::largest;
  Tensor partial = queue.backend.allocate({batch * pieces}, DType::float64);
  with_precision<double>(tensor.dtype(), [&](auto part) {
    using R = decltype(part);
    if (length <= 1024 && batch > 8 * queue.multiprocessors) {
      return launch(queue, reduce_short_runs<R>, {ceil_div(batch * lanes_per_run, 256)},
                    static_cast<const R*>(tensor.data()), length, batch, largest, partial.data<double>());
    }
    launch(queue, reduce_parts<R>, {batch * pieces, threads_for(length)}, static_cast<const R*>(tensor.data()), length,
           pieces, largest, partial.data<double>());
  });
  return combined(queue, partial, pieces, largest);
}

Tensor reduce_each(const Queue& queue, std::span<const Tensor> tensors, Reduction reduction) {
  const Index part_bytes = size_of(real_part(tensors.front().dtype()));
  const Index longest = std::ranges::max(tensors, {}, &Tensor::bytes).bytes() / part_bytes;
  const Index pieces = std::clamp<Index>(ceil_div(longest, 8192), 1, 2 * queue.multiprocessors);
  const bool largest = reduction == Reduction::largest;
  const Tensor partial = queue.backend.allocate({std::ssize(tensors) * pieces}, DType::float64);
  for (std::size_t first = 0; first < tensors.size(); first += longest_list) {
    Runs runs{};
    Grid grid{.blocks = pieces, .threads = 512, .rows = 0};
    for (const Tensor& tensor : tensors.subspan(first, std::min(longest_list, tensors.size() - first))) {
      runs.parts[grid.rows] = tensor.data();
      runs.lengths[grid.rows++] = tensor.bytes() / part_bytes;
    }
    launch(queue, part_bytes == 8 ? reduce_listed<double> : reduce_listed<float>, grid, runs, largest,
           partial.data<double>() + first * pieces);
  }
  return combined(queue, partial, pieces, largest);
}

Tensor amplification(const Queue& queue, const Tensor& gram, const Tensor& inverse) {
  const Index n = gram.extent(1);
  const auto pieces = static_cast<int>(n <= 128 ? 1 : ceil_div(n, 32));
  const Tensor partial = queue.backend.allocate({gram.extent(0) * pieces}, DType::float64);
  with_wide_type(gram.dtype(), [&](auto element) {
    using T = decltype(element);
    launch(queue, measure_amplification<T>, {partial.size(), threads_for(32 * n)}, static_cast<const T*>(gram.data()),
           static_cast<const T*>(inverse.data()), n, pieces, partial.data<double>());
  });
  return combined(queue, partial, pieces, false);
}

}  // namespace tenfold::cuda::kernels
