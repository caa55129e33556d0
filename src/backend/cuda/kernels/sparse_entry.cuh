#pragma once

#include "backend/cuda/kernels/launch.cuh"
#include "backend/sparse/layout.hpp"

namespace tenfold::cuda::kernels {

/// One lane's entry, of 32 that a warp loads together. Lanes past the piece's end repeat its last, and do not count.
struct LaneEntry {
  __device__ LaneEntry(const sparse::Sweep& sweep, const sparse::Piece& piece, Index first) {
    const Index wanted = first + threadIdx.x % 32;
    const Index entry = min(wanted, Index{piece.end} - 1);
    const std::uint32_t flagged = __ldcs(sweep.fibres.leaves + entry);
    counts = wanted == entry && !(sweep.skips_held_out && flagged >= sparse::Fibres::held_out);
    leaf = static_cast<int>(flagged & ~sparse::Fibres::held_out);
    value = __ldcs(sweep.fibres.values + entry);
    fibre = sweep.fibres.fibre_of(entry);
  }

  __device__ int index(const sparse::Fibres& fibres, int level) const {
    return level + 1 == fibres.order ? leaf : __ldcs(&fibres.middle(level, fibre));
  }

  bool counts;
  int leaf;
  int fibre;
  float value;
};

/// The sum over lanes that differ in the bits from `low` up to, but not including, `high`.
__device__ inline float sum_over_lanes(float value, int low = 1, int high = 32) {
  for (int distance = low; distance < high; distance *= 2) value += __shfl_xor_sync(all_lanes, value, distance);
  return value;
}

}  // namespace tenfold::cuda::kernels
