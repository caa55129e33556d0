#pragma once

// Tiles of an operand whose lines and terms each run over several modes, and so are found through tables of offsets.

#include "backend/cuda/kernels/tile_loader.cuh"

namespace tenfold::cuda::kernels {

/// How an operand is best read.
struct Reading {
  bool along_depth;

  /// Runs of 16 bytes are contiguous and aligned.
  bool in_vectors;
};

/// A lane's view of a tile: entry (g, t) is at its origin.
template <typename T>
struct LaneView {
  __device__ T operator()(int line, int term) const { return origin[line * line_step + term * depth_step]; }

  const T* origin;
  int line_step;
  int depth_step;
};

template <typename T, int Lines, int Depth, int Threads>
struct GatheredTile : TileLayout<T, Lines, Depth> {
  using Layout = TileLayout<T, Lines, Depth>;

  /// Starts the copy, and clears the terms from `depth` on. Every offset in the tables must be safe to read.
  static __device__ void load(std::byte* shared, const T* from, Reading reading, const Index* lines, const Index* terms,
                              int depth) {
    if (sizeof(T) == 16 || reading.in_vectors) {
      load_in<16 / sizeof(T)>(reinterpret_cast<T*>(shared), from, reading, lines, terms, depth);
    } else {
      load_in<1>(reinterpret_cast<T*>(shared), from, reading, lines, terms, depth);
    }
  }

  static __device__ LaneView<T> view(const std::byte* shared, Reading reading, int first_line) {
    const int line_step = reading.along_depth ? Layout::line_pitch : 1;
    const int depth_step = reading.along_depth ? 1 : Layout::depth_pitch;
    const int lane = threadIdx.x % 32;
    return {reinterpret_cast<const T*>(shared) + (first_line + lane / 4) * line_step + lane % 4 * depth_step, line_step,
            depth_step};
  }

 private:
  template <int Vector>
  static __device__ void load_in(T* to, const T* from, Reading reading, const Index* lines, const Index* terms,
                                 int depth) {
    if (reading.along_depth) {
      copy_runs<Vector, Lines, Depth, Layout::line_pitch>(to, from, lines, terms, Lines, depth);
    } else {
      copy_runs<Vector, Depth, Lines, Layout::depth_pitch>(to, from, terms, lines, depth, Lines);
    }
  }

  /// The first `length` elements of the first `read` runs come from memory.
  template <int Vector, int Runs, int Length, int Pitch>
  static __device__ void copy_runs(T* to, const T* from, const Index* runs, const Index* places, int read, int length) {
    constexpr int per_run = Length / Vector;
    constexpr int step = Threads / per_run;
    static_assert(Threads % per_run == 0 && Runs % step == 0);
    const int first = threadIdx.x / per_run;
    const int place = threadIdx.x % per_run * Vector;
    from += places[place];
    to += first * Pitch + place;
    const int filled_runs = place < length ? read - first : 0;
#pragma unroll 8
    for (int run = 0; run < Runs; run += step) {
      copy_async<Vector * sizeof(T)>(to + run * Pitch, from + runs[first + run],
                                     run < filled_runs ? Vector * sizeof(T) : 0);
    }
  }
};

}  // namespace tenfold::cuda::kernels
