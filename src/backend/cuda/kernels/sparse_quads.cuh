#pragma once

// A row of C, spread over a team of lanes four numbers at a time.

#include <bit>

#include "backend/sparse/layout.hpp"

namespace tenfold::cuda::kernels {

inline int team_for(int rank) { return static_cast<int>(std::bit_ceil(static_cast<unsigned>(rank + 3) / 4)); }

__device__ inline float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
__device__ inline float4 operator*(float4 a, float4 b) { return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w}; }
__device__ inline float4 operator*(float a, float4 b) { return {a * b.x, a * b.y, a * b.z, a * b.w}; }
__device__ inline float dot(float4 a, float4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }

__device__ inline float4 quad_of(const float* row, int member) {
  return __ldg(reinterpret_cast<const float4*>(row + sparse::Column::cache) + member);
}

__device__ inline void add_quad(float* row, int member, float4 terms) {
  float* to = row + sparse::Column::cache + 4 * member;
#if __CUDA_ARCH__ >= 900
  atomicAdd(reinterpret_cast<float4*>(to), terms);
#else
  atomicAdd(to, terms.x);
  atomicAdd(to + 1, terms.y);
  atomicAdd(to + 2, terms.z);
  atomicAdd(to + 3, terms.w);
#endif
}

}  // namespace tenfold::cuda::kernels
