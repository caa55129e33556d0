#pragma once

#include "backend/cuda/kernels/tile_loader.cuh"

namespace tenfold::cuda::kernels {

/// Copies tile after tile along the summed index of a wide matrix. Unlike a `Tile`, whose factor is fixed for a launch,
/// it keeps each thread's place in registers and takes both orientations in one short path.
template <typename T, int Lines, int Depth, int Threads>
class TileStream : public TileLayout<T, Lines, Depth> {
 public:
  /// One of the strides is 1.
  __device__ void open(const T* matrix, Index line_stride, Index depth_stride, int first_line, int lines) {
    along_depth_ = depth_stride == 1;
    const Index pitch = along_depth_ ? line_stride : depth_stride;
    const int per_run = along_depth_ ? Depth / vector : Lines / vector;
    run_ = threadIdx.x / per_run;
    offset_ = threadIdx.x % per_run * vector;
    lines_ = lines - first_line;
    from_ = matrix + first_line * line_stride + run_ * pitch + offset_;
    next_run_ = pitch * (Threads / per_run);
    next_tile_ = Depth * depth_stride;
    aligned_ = (reinterpret_cast<std::uintptr_t>(matrix) | pitch * sizeof(T)) % 16 == 0;
  }

  /// Starts loading the next tile, and clears what lies past the last line or the `remaining` terms.
  __device__ void load(std::byte* shared, int remaining) {
    const int runs_apart = along_depth_ ? Threads / (Depth / vector) : Threads / (Lines / vector);
    const int pitch = along_depth_ ? this->line_pitch : this->depth_pitch;
    const int runs_left = (along_depth_ ? lines_ : remaining) - run_;
    const int filled = max(0, min(vector, (along_depth_ ? remaining : lines_) - offset_)) * sizeof(T);
    T* to = reinterpret_cast<T*>(shared) + run_ * pitch + offset_;
    const auto for_runs = [&](const auto& copy) {
#pragma unroll
      for (int i = 0; i < Lines * Depth / vector / Threads; ++i)
        copy(to + i * runs_apart * pitch, from_ + i * next_run_, i * runs_apart < runs_left ? filled : 0);
    };
    // Copies that may be cut short take several times the instructions.
    const bool whole = remaining >= Depth && lines_ >= Lines;
    if (vector == 1 || aligned_) {
      if (whole) {
        for_runs([](T* place, const T* from, int /*count*/) { copy_async<16>(place, from); });
      } else {
        for_runs([](T* place, const T* from, int count) { copy_async<16>(place, from, count); });
      }
    } else if (whole) {
      for_runs([](T* place, const T* from, int /*count*/) {
        copy_async<8>(place, from);
        copy_async<8>(place + 1, from + 1);
      });
    } else {
      for_runs([](T* place, const T* from, int count) {
        copy_async<8>(place, from, min(count, 8));
        copy_async<8>(place + 1, from + 1, max(count - 8, 0));
      });
    }
    from_ += next_tile_;
  }

 private:
  static constexpr int vector = 16 / sizeof(T);

  const T* from_;
  Index next_run_;
  Index next_tile_;
  int run_;
  int offset_;
  int lines_;
  bool along_depth_;
  bool aligned_;
};

}  // namespace tenfold::cuda::kernels
