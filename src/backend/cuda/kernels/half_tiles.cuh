#pragma once

// float32 products on Hopper's half-precision tensor cores, which are twice as fast as its TF32 ones.
//
// Numbers that share a power of two are scaled so that the largest is just under 2^15. Each is then a half, or with two
// `Planes` the sum of a high and a low one, which holds 22 bits of anything over 2^-17 of the largest. Three products
// leave out only low · low. Tensor cores round toward zero, so they sum one tile's terms, the large ones last, and
// ordinary additions do the rest.

#include <cuda_fp16.h>

#include "backend/cuda/kernels/group_mma.cuh"
#include "backend/cuda/kernels/launch.cuh"

namespace tenfold::cuda::kernels {

/// The entries of a line of a tile, and the rows that a group of four warps multiplies.
constexpr int tile_side = 64;
constexpr int group_threads = 128;

/// Reciprocal powers of two, for numbers whose largest magnitude is given.
struct HalfScale {
  __device__ explicit HalfScale(float largest) {
    const unsigned exponent = max(__float_as_uint(largest) >> 23U, 15U);
    up = __uint_as_float((268 - exponent) << 23U);
    down = __uint_as_float((exponent - 14) << 23U);
  }

  float up;
  float down;
};

/// The largest over each aligned group of `Lanes` lanes, in all of them. NaN is passed over.
template <int Lanes>
__device__ float group_largest(float value) {
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2)
    value = fmaxf(value, __shfl_xor_sync(all_lanes, value, distance));
  return value;
}

/// The same over a block of 256 threads, once.
__device__ inline float block_largest(float value) {
  __shared__ float of_warp[8];
  value = group_largest<32>(value);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  return group_largest<8>(of_warp[threadIdx.x % 8]);
}

/// Two scaled numbers, as one word for each plane.
template <int Planes>
struct HalfPair {
  __device__ HalfPair(float first, float second) {
    const __half2 high = __floats2half2_rn(first, second);
    const __half2 low = __floats2half2_rn(first - __low2float(high), second - __high2float(high));
    words[0] = reinterpret_cast<const unsigned&>(high);
    if constexpr (Planes == 2) words[1] = reinterpret_cast<const unsigned&>(low);
  }

  unsigned words[Planes];
};

/// Lines of 64 halves, swizzled as the tensor cores read them, which they do from a multiple of 1024 bytes.
template <int Lines, int Planes>
struct alignas(128) HalfTile {
  /// Writes the entries from 8 · `octet` on.
  __device__ void store(int line, int octet, const float (&values)[8], float up) {
    const auto pair = [&](int i) { return HalfPair<Planes>(up * values[i], up * values[i + 1]); };
    const HalfPair<Planes> pairs[] = {pair(0), pair(2), pair(4), pair(6)};
#pragma unroll
    for (int p = 0; p < Planes; ++p)
      octets[p][line][octet ^ line % 8] = {pairs[0].words[p], pairs[1].words[p], pairs[2].words[p], pairs[3].words[p]};
  }

  /// Describes the terms from 16 · `step` on, which run along a line, or else `Across` the lines.
  template <bool Across>
  __device__ std::uint64_t describe(int plane, int step) const {
    return describe_swizzled(octets) + (plane * sizeof(octets[0]) + step * (Across ? 16 * 128 : 32)) / 16;
  }

  uint4 octets[Planes][Lines][8];
};

/// Calls product(left plane, right plane, step, whether to add) for each product of two tiles, the small ones first.
template <int Planes, typename Product>
__device__ void for_half_products(const Product& product) {
  begin_group_mma();
#pragma unroll
  for (int i = Planes == 2 ? 0 : 8; i < 12; ++i) product(i<4, i / 4 == 1, i % 4, i>(Planes == 2 ? 0 : 8));
  end_group_mma();
}

/// A group's 64 × 64 left factor in registers, with a scale for each of a thread's two rows.
template <int Planes>
struct HalfRows {
  /// `entry(strip, i)` gives the thread's entries in the order of a product's sums.
  template <typename Entry>
  __device__ void assign(const Entry& entry) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float largest[2] = {};
#pragma unroll
      for (int i = 0; i < 16; ++i) largest[i % 2] = fmaxf(largest[i % 2], fabsf(entry(i / 2, 2 * row + i % 2)));
      const HalfScale scale(group_largest<4>(fmaxf(largest[0], largest[1])));
      scales[row] = scale.down;
#pragma unroll
      for (int strip = 0; strip < 8; ++strip) {
        const HalfPair<Planes> pair(scale.up * entry(strip, 2 * row), scale.up * entry(strip, 2 * row + 1));
#pragma unroll
        for (int p = 0; p < Planes; ++p) words[p][strip / 2][strip % 2 * 2 + row] = pair.words[p];
      }
    }
  }

  /// Starts sums = this · tile, whose terms run along its lines or else `Across` them.
  template <bool Across, int Strips, int Lines>
  __device__ void multiply(const HalfTile<Lines, Planes>& tile, float (&sums)[Strips][4]) {
#pragma unroll
    for (int i = 0; i < 16 * Planes; ++i) asm volatile("" : "+r"(words[i / 16][i / 4 % 4][i % 4]));  // complete by now
    for_half_products<Planes>([&](int left, int right, int step, int add) {
      half_mma<Across>(sums, words[left][step], tile.template describe<Across>(right, step), add);
    });
  }

  /// Adds a finished product to the sums, given the scale of its other factors.
  template <int Strips>
  __device__ void add_product(float (&sums)[Strips][4], const float (&product)[Strips][4], float scale) const {
    const float factors[] = {scales[0] * scale, scales[1] * scale};
#pragma unroll
    for (int i = 0; i < 4 * Strips; ++i) sums[i / 4][i % 4] += factors[i % 4 / 2] * product[i / 4][i % 4];
  }

  unsigned words[Planes][4][4];
  float scales[2];
};

}  // namespace tenfold::cuda::kernels
