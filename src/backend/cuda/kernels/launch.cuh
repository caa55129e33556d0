#pragma once

#include <algorithm>
#include <climits>

#include "backend/cuda/kernels/kernels.hpp"
#include "backend/cuda/kernels/scalar.cuh"
#include "backend/cuda/status.hpp"
#include "core/integer.hpp"

namespace tenfold::cuda::kernels {

constexpr unsigned all_lanes = 0xffffffffU;

/// The most shared memory that a kernel declares if it is also launched with some.
constexpr int static_shared_bytes = 4096;

struct Grid {
  Index blocks;
  int threads = 256;
  int shared_bytes = 0;

  /// Whether the blocks wait for each other, and so must all be resident at once.
  bool cooperative = false;

  /// How much of a multiprocessor's shared memory to provide, if not as much as could be used. The rest is cache.
  int shared_percent = 0;

  /// The extent of `blockIdx.y`.
  Index rows = 1;
};

/// Enough blocks of 256 threads for a grid-stride loop over `count` items.
inline Grid covering(const Queue& queue, Index count) {
  return {std::clamp<Index>(ceil_div(count, 256), 1, Index{64} * queue.multiprocessors)};
}

/// Into how many parts to cut sums of `steps` steps, so that waves of blocks finish soonest. A few steps are counted
/// for each block's start and end.
inline Index best_parts(Index blocks, Index steps, Index slots) {
  const auto time = [&](Index parts) { return ceil_div(blocks * parts, slots) * (ceil_div(steps, parts) + 6); };
  Index best = 1;
  for (Index waves = 1; waves <= 4; ++waves) {
    const Index parts = std::clamp<Index>(waves * slots / blocks, 1, ceil_div(steps, 3));
    if (time(parts) + 6 < time(best)) best = parts;
  }
  return best;
}

template <typename... Parameters>
void allow_shared_memory(const Queue& queue, void (*kernel)(Parameters...), int bytes) {
  if (bytes <= 40 << 10) return;
  // Always the device's limit, as another thread may launch the same kernel with another size.
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             queue.shared_memory - static_shared_bytes),
        "reserve shared memory");
}

template <typename... Parameters, typename... Arguments>
void launch(const Queue& queue, void (*kernel)(Parameters...), Grid grid, const Arguments&... arguments) {
  if (grid.blocks > INT_MAX) throw InvalidArgument("the problem needs more blocks than one GPU launch allows");
  allow_shared_memory(queue, kernel, grid.shared_bytes);
  cudaLaunchAttribute attributes[2];
  unsigned count = 0;
  if (grid.cooperative) attributes[count++] = {.id = cudaLaunchAttributeCooperative, .val = {.cooperative = 1}};
  if (grid.shared_percent > 0) {
    attributes[count++] = {.id = cudaLaunchAttributePreferredSharedMemoryCarveout,
                           .val = {.sharedMemCarveout = static_cast<unsigned>(grid.shared_percent)}};
  }
  const cudaLaunchConfig_t config{.gridDim = {static_cast<unsigned>(grid.blocks), static_cast<unsigned>(grid.rows)},
                                  .blockDim = static_cast<unsigned>(grid.threads),
                                  .dynamicSmemBytes = static_cast<std::size_t>(grid.shared_bytes),
                                  .stream = queue.stream,
                                  .attrs = attributes,
                                  .numAttrs = count};
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launch a kernel");
}

__device__ inline Index thread_index() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline Index thread_count() { return Index{gridDim.x} * blockDim.x; }

__device__ inline double exchange(double value, int distance) { return __shfl_xor_sync(all_lanes, value, distance); }
__device__ inline WideComplex exchange(WideComplex value, int distance) {
  return {exchange(value.re, distance), exchange(value.im, distance)};
}

/// The sum over each aligned group of `Lanes` lanes, in all of them.
template <int Lanes, typename T>
__device__ T group_sum(T value) {
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2) value = value + exchange(value, distance);
  return value;
}

/// The sum, or the largest, of the block's non-negative values, in thread 0. A barrier must come between two calls.
__device__ inline double block_total(double value, bool largest = false) {
  __shared__ double of_warp[32];
  const auto over_warp = [&] {
    for (int distance = 16; distance > 0; distance /= 2) {
      const double other = exchange(value, distance);
      value = largest ? fmax(value, other) : value + other;
    }
  };
  over_warp();
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  value = threadIdx.x < blockDim.x / 32 ? of_warp[threadIdx.x] : 0;
  over_warp();
  return value;
}

}  // namespace tenfold::cuda::kernels
