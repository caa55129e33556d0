#pragma once

#include <cooperative_groups.h>

#include "backend/cuda/kernels/block_tile.cuh"

namespace tenfold::cuda::kernels {

/// Waits for all blocks of a cooperative launch, and sees what they wrote.
__device__ inline void grid_barrier() { gridDim.x == 1 ? __syncthreads() : cooperative_groups::this_grid().sync(); }

/// Sums of pairs of numbers over all threads of a cooperative launch. Each is a barrier, and gives all the same bits.
class GridSum {
 public:
  /// Two for each block, as one may start the next sum while others still read this one.
  static Tensor allocate(const Queue& queue) {
    return queue.backend.allocate({2 * queue.multiprocessors}, DType::complex128);
  }

  __device__ explicit GridSum(WideComplex* slots) : slots_(slots) {}

  __device__ WideComplex operator()(WideComplex value) {
    __shared__ WideComplex of_warp[tile_warps];
    const int lane = threadIdx.x % 32;
    WideComplex* slots = slots_ + (turn_++ % 2) * gridDim.x;
    value = group_sum<32>(value);
    if (lane == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    value = group_sum<tile_warps>(of_warp[lane % tile_warps]);
    if (threadIdx.x == 0) slots[blockIdx.x] = value;
    grid_barrier();
    value = {};
    constexpr int at_once = 5;
    for (unsigned first = lane; first < gridDim.x; first += 32 * at_once) {
      WideComplex parts[at_once];
#pragma unroll
      for (int i = 0; i < at_once; ++i)
        parts[i] = first + 32 * i < gridDim.x ? fresh(slots + first + 32 * i) : WideComplex{};
      for (const WideComplex part : parts) value = value + part;
    }
    return group_sum<32>(value);
  }

  __device__ double operator()(double value) { return (*this)(WideComplex{value, 0}).re; }

 private:
  WideComplex* slots_;
  unsigned turn_ = 0;
};

}  // namespace tenfold::cuda::kernels
