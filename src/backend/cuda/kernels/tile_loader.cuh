#pragma once

// Asynchronous copies of operand tiles into shared memory, in the operand's own type and orientation.

#include "backend/cuda/kernels/async_copy.cuh"
#include "backend/cuda/kernels/launch.cuh"

namespace tenfold::cuda::kernels {

/// A factor of a product as `lines` (the rows of a, the columns of b) that run along the summed index.
struct Factor {
  explicit Factor(const Matrices& matrices)
      : data(matrices.data),
        lines(matrices.rows),
        stride(matrices.stride),
        pitch(matrices.pitch()),
        along_depth(matrices.row_major()),
        aligned(matrices.aligned_to(16)),
        conjugate(matrices.conjugate) {}

  const void* data;
  Index lines;
  Index stride;
  Index pitch;

  /// Whether memory is contiguous along the summed index, or across it.
  bool along_depth;

  bool aligned;
  bool conjugate;
};

/// `Lines` × `Depth` elements, padded so that a warp's 8 lines × 4 depths fall in distinct banks in either orientation.
template <typename T, int Lines, int Depth>
struct TileLayout {
  static constexpr int line_pitch = Depth + 4;
  static constexpr int depth_pitch = Lines + 32 / sizeof(T);
  static constexpr int bytes = sizeof(T) * std::max(Lines * line_pitch, Depth* depth_pitch);
};

template <typename T, int Lines, int Depth, int Threads>
class Tile : public TileLayout<T, Lines, Depth> {
 public:
  using TileLayout<T, Lines, Depth>::line_pitch;
  using TileLayout<T, Lines, Depth>::depth_pitch;

  __device__ Tile(const Factor& factor, Index first_line)
      : factor_(factor),
        origin_(static_cast<const T*>(factor.data) + first_line * (factor.along_depth ? factor.pitch : 1)),
        lines_(static_cast<int>(min(Index{Lines}, factor.lines - first_line))) {}

  __device__ int lines() const { return lines_; }
  __device__ int line_step() const { return factor_.along_depth ? line_pitch : 1; }
  __device__ int depth_step() const { return factor_.along_depth ? 1 : depth_pitch; }

  /// Starts loading `depth` terms from `first` on; terms beyond them are cleared. Lines past the edge are left as they
  /// are, since they reach only results that are not stored.
  __device__ void load(std::byte* shared, Index matrix, Index first, int depth) const {
    T* to = reinterpret_cast<T*>(shared);
    const T* from = origin_ + matrix * factor_.stride + first * (factor_.along_depth ? 1 : factor_.pitch);
    if (sizeof(T) == 16 || factor_.aligned) {
      load_in<16 / sizeof(T)>(to, from, depth);
    } else {
      load_in<1>(to, from, depth);
    }
  }

 private:
  template <int Vector>
  __device__ void load_in(T* to, const T* from, int depth) const {
    if (factor_.along_depth) {
      copy_runs<Vector, Lines, Depth, line_pitch>(to, from, lines_, lines_, depth);
    } else {
      copy_runs<Vector, Depth, Lines, depth_pitch>(to, from, Depth, depth, lines_);
    }
  }

  /// Writes `written` runs: the first `length` elements of the first `read` come from memory, and the rest are zero.
  template <int Vector, int Runs, int Length, int Pitch>
  __device__ void copy_runs(T* to, const T* from, int written, int read, int length) const {
    constexpr int per_run = Length / Vector;
    constexpr int step = Threads / per_run;
    static_assert(Threads % per_run == 0 && Runs % step == 0);
    const int first = threadIdx.x / per_run;
    const int offset = threadIdx.x % per_run * Vector;
    const int filled = max(0, min(Vector, length - offset)) * sizeof(T);
    const T* source = from + first * factor_.pitch + offset;
    to += first * Pitch + offset;
#pragma unroll
    for (int run = 0; run < Runs; run += step, source += step * factor_.pitch) {
      if (first + run < written)
        copy_async<Vector * sizeof(T)>(to + run * Pitch, source, first + run < read ? filled : 0);
    }
  }

  const Factor& factor_;
  const T* origin_;
  int lines_;
};

}  // namespace tenfold::cuda::kernels
