#pragma once

// Two ways to add the product of a contraction's tiles to a warp's sums, which are `bands` of 16 rows by `Strips` of 8
// columns. Every thread of the block calls `add`, which calls `meanwhile` when that costs least.
// The tiles' terms are zero from `terms` up to a multiple of `chunk`.

#include "backend/cuda/kernels/gathered_tile.cuh"
#include "backend/cuda/kernels/group_mma.cuh"
#include "backend/cuda/kernels/mma.cuh"

namespace tenfold::cuda::kernels {

/// In double precision.
template <typename T, int Bands, int Strips>
struct WideProduct {
  using Element = T;
  using Sum = Wide<T>;
  static constexpr bool compiled = true;
  static constexpr bool exact_on_infinity = true;
  static constexpr int bands = Bands;
  static constexpr int strips = Strips;
  static constexpr int chunk = 8;
  static constexpr int scratch_bytes = 0;

  /// How many blocks a multiprocessor has registers for.
  static constexpr int resident = Bands * Strips * sizeof(Sum) <= 16 ? 3 : 2;

  template <typename Work>
  static __device__ void add(Sum (&sums)[bands][Strips][4], TileView<T> a, TileView<T> b, int terms,
                             std::byte* /*scratch*/, const Work& meanwhile) {
    meanwhile();
    a = a.of_lane();
    b = b.of_lane();
#pragma unroll 2
    for (int k = 0; k < terms; k += chunk) {
      Sum rows[bands][4];
#pragma unroll
      for (int i = 0; i < 4 * bands; ++i) rows[i / 4][i % 4] = widen(a(i / 4 * 16 + i % 2 * 8, k + (i & 2) * 2));
#pragma unroll
      for (int strip = 0; strip < Strips; ++strip) {
        const Sum columns[] = {widen(b(8 * strip, k)), widen(b(8 * strip, k + 4))};
#pragma unroll
        for (int band = 0; band < Bands; ++band) mma(sums[band][strip], rows[band], columns);
      }
    }
  }
};

/// Each float is the sum of two of 11 bits, and three products leave out only low · low. Unlike halves they keep a
/// float's range, so an entry's accuracy does not depend on its neighbours' size. The block is eight warps high.
template <int Strips>
struct SplitProduct {
  using Element = float;
  using Sum = float;
  static constexpr bool compiled = has_group_mma;
  static constexpr bool exact_on_infinity = false;
  static constexpr int bands = 1;
  static constexpr int strips = Strips;
  static constexpr int chunk = 32;
  static constexpr int columns = 8 * Strips;
  static constexpr int scratch_bytes = 2 * chunk * columns * sizeof(float);
  static constexpr int resident = 2;

  static __device__ void split(float value, unsigned& high, unsigned& low) {
    high = to_tf32(value) & 0xffffe000U;
    low = __float_as_uint(value - __uint_as_float(high));
  }

  template <typename Work>
  static __device__ void add(float (&sums)[bands][Strips][4], TileView<float> a, const TileView<float>& b,
                             int /*terms*/, std::byte* scratch, const Work& meanwhile) {
    auto* b_high = reinterpret_cast<uint4*>(scratch);
    uint4* b_low = b_high + chunk / 4 * columns;
#pragma unroll
    for (int first = 0; first < chunk / 4 * columns; first += 256) {
      const int i = first + threadIdx.x;
      const float* from = &b(i % columns, i / columns * 4);
      const float4 run = b.depth_step == 1
                             ? *reinterpret_cast<const float4*>(from)
                             : float4{from[0], from[b.depth_step], from[2 * b.depth_step], from[3 * b.depth_step]};
      uint4 high;
      uint4 low;
      split(run.x, high.x, low.x);
      split(run.y, high.y, low.y);
      split(run.z, high.z, low.z);
      split(run.w, high.w, low.w);
      b_high[i] = high;
      b_low[i] = low;
    }
    publish_columns();
    a = a.of_lane();
    unsigned a_high[4][4];
    unsigned a_low[4][4];
#pragma unroll
    for (int i = 0; i < 16; ++i) split(a(i % 2 * 8, i / 2 * 4), a_high[i / 4][i % 4], a_low[i / 4][i % 4]);
    __syncthreads();

    // Tensor cores round toward zero. So they sum few terms, the large ones last, and ordinary additions do the rest.
    float inner[Strips][4];
    begin_group_mma();
#pragma unroll
    for (int i = 0; i < 12; ++i) {
      const uint4* right = (i / 4 == 1 ? b_low : b_high) + i % 4 * 2 * columns;
      group_mma(inner, (i / 4 == 0 ? a_low : a_high)[i % 4], describe_columns(right, columns), i);
    }
    end_group_mma();
    await_group_mma(inner);
    meanwhile();
#pragma unroll
    for (int i = 0; i < 4 * Strips; ++i) sums[0][i / 4][i % 4] += inner[i / 4][i % 4];
  }
};

}  // namespace tenfold::cuda::kernels
