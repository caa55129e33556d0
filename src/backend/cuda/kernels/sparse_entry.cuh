#pragma once

#include "backend/cuda/kernels/launch.cuh"
#include "backend/sparse/layout.hpp"

namespace tenfold::cuda::kernels {

/// One lane's entry, of 32 that a warp loads together. Lanes past the piece's end repeat its last, and do not count.
class LaneEntry {
 public:
  __device__ LaneEntry(const sparse::Sweep& sweep, const sparse::Piece& piece, Index first) {
    const auto wanted = static_cast<unsigned>(first) + threadIdx.x % 32;
    const unsigned entry = min(wanted, static_cast<unsigned>(piece.end) - 1);
    limit_ = wanted != entry ? 0 : sweep.skips_held_out ? sparse::Fibres::held_out : ~0U;
    flagged_ = __ldcs(sweep.fibres.leaves + entry);
    value = __ldcs(sweep.fibres.values + entry);
    fibre = sweep.fibres.fibre_of(entry);
  }

  __device__ bool counts() const { return flagged_ < limit_; }
  __device__ int leaf() const { return static_cast<int>(flagged_ & ~sparse::Fibres::held_out); }
  __device__ int middle(const sparse::Fibres& fibres, int level) const { return __ldcs(&fibres.middle(level, fibre)); }

  int fibre;
  float value;

 private:
  std::uint32_t flagged_;
  std::uint32_t limit_;
};

/// The sum over lanes that differ in the bits from `low` up to, but not including, `high`.
__device__ inline float sum_over_lanes(float value, int low = 1, int high = 32) {
  for (int distance = low; distance < high; distance *= 2) value += __shfl_xor_sync(all_lanes, value, distance);
  return value;
}

}  // namespace tenfold::cuda::kernels
