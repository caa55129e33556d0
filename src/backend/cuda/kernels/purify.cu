// All steps of a purification in one launch. Only tiles that reach the lower triangle are computed, and are mirrored.

#include "backend/cuda/kernels/grid_sum.cuh"

namespace tenfold::cuda::kernels {
namespace {

template <typename T, bool Large>
class ResidentIterate {
 public:
  using Tile = BlockTile<T, Large>;
  static constexpr int tiles_per_square = Tile::rows / Tile::columns;

  static TENFOLD_HOST_DEVICE int tiles(int n) {
    const int bands = (n + Tile::rows - 1) / Tile::rows;
    return bands * (bands + 1) / 2 * tiles_per_square;
  }

  __device__ ResidentIterate(T* x, T* spare, int n, T* scratch, WideComplex* slots)
      : x_(x), spare_(spare), n_(n), scratch_(scratch), sum_(slots) {}

  __device__ blocks::Moments start(double shift) {
    double trace = 0;
    for (Index i = thread_index(); i < n_; i += thread_count()) trace += real(x_[i * (n_ + 1)]);
    return combine({1 / sum_(trace), 0, stored(), {}, 0, 1}, {shift, 0, {}, {}, 0, 1});
  }

  // X = Xᴴ, and reading the left factor down its columns makes longer runs.
  __device__ blocks::Moments step(double linear, double quadratic) {
    return combine({quadratic, 0, {x_, 1, n_, 0, 1}, stored(), n_, 1},
                   {linear, 0, stored(), {}, 0, linear != 0 ? 1 : 0});
  }

  __device__ void leave_in(T* result) const {
    for (Index i = thread_index(); x_ != result && i < Index{n_} * n_; i += thread_count()) result[i] = fresh(x_ + i);
  }

 private:
  __device__ PackedMatrix stored() const { return {x_, n_, 1, 0, 0}; }

  __device__ blocks::Moments combine(const PackedTerm& first, const PackedTerm& second) {
    __shared__ PackedTerm terms[2];
    if (threadIdx.x == 0) {
      terms[0] = first;
      terms[1] = second;
    }
    __syncthreads();
    WideComplex moments{};
    T* next = spare_;
    for (int tile = blockIdx.x; tile < tiles(n_); tile += gridDim.x) {
      const int square = tile / tiles_per_square;
      const int band = static_cast<int>((sqrtf(8.0F * static_cast<float>(square) + 2) - 1) / 2);
      const int across = tile - band * (band + 1) / 2 * tiles_per_square;
      Tile::sum(terms, 2, {0, band * Tile::rows, across * Tile::columns, n_, n_}, scratch_,
                [&](int row, int column, T value) {
                  if (column > row) return;
                  if (column == row) value = convert<T>(real(value));
                  next[Index{row} * n_ + column] = value;
                  next[Index{column} * n_ + row] = conjugated(value);
                  moments = moments + (column == row ? WideComplex{real(value), squared(value)}
                                                     : WideComplex{0, 2 * squared(value)});
                });
    }
    spare_ = x_;
    x_ = next;
    moments = sum_(moments);
    return {moments.re, moments.im};
  }

  T* x_;
  T* spare_;
  int n_;
  T* scratch_;
  GridSum sum_;
};

template <typename T, bool Large>
__global__ void __launch_bounds__(tile_threads, 1)
    run_purification(T* gram, T* spare, int n, blocks::SubspaceLimits limits, WideComplex* slots, double* rank) {
  extern __shared__ __align__(16) std::byte shared[];
  ResidentIterate<T, Large> iterate(gram, spare, n, reinterpret_cast<T*>(shared), slots);
  const Index found = blocks::purify(iterate, limits);
  iterate.leave_in(gram);
  if (thread_index() == 0) *rank = static_cast<double>(found);
}

}  // namespace

Tensor purify(const Queue& queue, const Tensor& gram, const blocks::SubspaceLimits& limits) {
  const auto n = static_cast<int>(gram.extent(1));
  const Tensor spare = queue.backend.allocate(gram.shape(), gram.dtype());
  const Tensor slots = GridSum::allocate(queue);
  Tensor rank = queue.backend.allocate({1}, DType::float64);
  with_wide_type(gram.dtype(), [&](auto element) {
    using T = decltype(element);
    const bool large = ResidentIterate<T, false>::tiles(n) > 2 * queue.multiprocessors;
    const int tiles = large ? ResidentIterate<T, true>::tiles(n) : ResidentIterate<T, false>::tiles(n);
    launch(queue, large ? run_purification<T, true> : run_purification<T, false>,
           {std::min(tiles, queue.multiprocessors), tile_threads, BlockTile<T, true>::scratch_bytes, true},
           static_cast<T*>(gram.data()), static_cast<T*>(spare.data()), n, limits,
           static_cast<WideComplex*>(slots.data()), rank.data<double>());
  });
  return rank;
}

}  // namespace tenfold::cuda::kernels
