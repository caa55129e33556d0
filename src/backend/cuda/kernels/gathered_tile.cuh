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

template <typename T>
struct TileView {
  __device__ const T& operator()(int line, int term) const { return origin[line * line_step + term * depth_step]; }

  /// The view from the entry (g, t) of mma.cuh.
  __device__ TileView of_lane() const {
    return {&(*this)(threadIdx.x % 32 / 4, threadIdx.x % 4), line_step, depth_step};
  }

  const T* origin;
  int line_step;
  int depth_step;
};

/// The offsets of some indices. The first `read` come from memory, and the rest up to `written` are cleared.
struct Table {
  const Index* offsets;
  int read;
  int written;
};

template <typename T, int Lines, int Depth, int Threads>
struct GatheredTile : TileLayout<T, Lines, Depth> {
  using Layout = TileLayout<T, Lines, Depth>;

  /// Starts the copy.
  static __device__ void load(std::byte* shared, const void* from, Reading reading, const Table& lines,
                              const Table& terms) {
    const auto load_in = [&]<int Vector>() {
      if (reading.along_depth) {
        copy_runs<Vector, Lines, Depth, Layout::line_pitch>(shared, from, lines, terms);
      } else {
        copy_runs<Vector, Depth, Lines, Layout::depth_pitch>(shared, from, terms, lines);
      }
    };
    sizeof(T) == 16 || reading.in_vectors ? load_in.template operator()<16 / sizeof(T)>()
                                          : load_in.template operator()<1>();
  }

  static __device__ TileView<T> view(const std::byte* shared, Reading reading, int first_line) {
    const int line_step = reading.along_depth ? Layout::line_pitch : 1;
    return {reinterpret_cast<const T*>(shared) + first_line * line_step, line_step,
            reading.along_depth ? 1 : Layout::depth_pitch};
  }

 private:
  template <int Vector, int Runs, int Length, int Pitch>
  static __device__ void copy_runs(std::byte* shared, const void* origin, const Table& runs, const Table& places) {
    constexpr int per_run = Length / Vector;
    constexpr int step = Threads / per_run;
    constexpr int bytes = Vector * sizeof(T);
    static_assert(Threads % per_run == 0 && (Runs % step == 0 || Runs < step));
    const int first = threadIdx.x / per_run;
    const int place = threadIdx.x % per_run * Vector;
    if (place >= places.written || first >= Runs) return;
    const T* from = static_cast<const T*>(origin) + places.offsets[place];
    T* to = reinterpret_cast<T*>(shared) + first * Pitch + place;
    if (runs.read == Runs) {
      // A read of shared memory waits for the copy before it to start, so offsets are read several at a time.
      constexpr int group = std::clamp(Runs / step, 1, 4);
#pragma unroll
      for (int run = 0; run < Runs; run += group * step) {
        const T* sources[group];
#pragma unroll
        for (int i = 0; i < group; ++i) sources[i] = from + runs.offsets[first + run + i * step];
#pragma unroll
        for (int i = 0; i < group; ++i)
          copy_async<bytes>(to + (run + i * step) * Pitch, sources[i], place < places.read ? bytes : 0);
      }
      return;
    }
#pragma unroll 2
    for (int run = 0; first + run < runs.written; run += step) {
      copy_async<bytes>(to + run * Pitch, from + runs.offsets[first + run],
                        place < places.read && first + run < runs.read ? bytes : 0);
    }
  }
};

}  // namespace tenfold::cuda::kernels
