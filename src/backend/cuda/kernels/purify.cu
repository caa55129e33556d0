// All steps of a purification in one launch. Only tiles that reach the lower triangle are computed, and are mirrored.

#include "backend/cuda/kernels/grid_sum.cuh"

namespace tenfold::cuda::kernels {
namespace {

/// How many tiles of a band of rows reach the lower triangle.
TENFOLD_HOST_DEVICE int tiles_in_band(TileShape shape, int band, int n) {
  return static_cast<int>(ceil_div(std::min(n, (band + 1) * shape.rows), shape.columns));
}

template <typename T, TileSize Size>
class ResidentIterate {
 public:
  using Tile = BlockTile<T, Size>;

  __device__ ResidentIterate(T* x, T* spare, int n, std::byte* shared, WideComplex* slots)
      : x_(x), spare_(spare), n_(n), shared_(shared), sum_(slots) {}

  __device__ blocks::Moments start(double shift) {
    double trace = 0;
    for (Index i = thread_index(); i < n_; i += thread_count()) trace += real(x_[i * (n_ + 1)]);
    return combine({1 / sum_(trace), 0, stored(), {}, 0, 1}, {shift, 0, {}, {}, 0, 1});
  }

  // X = Xᴴ, and reading the left factor down its columns makes longer runs.
  __device__ blocks::Moments step(blocks::Polynomial polynomial) {
    const auto [linear, quadratic] = polynomial;
    return combine({quadratic, 0, {x_, 1, n_, 0, 1}, stored(), n_, 1}, {linear, 0, stored(), {}, 0, 1});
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
    constexpr TileShape shape(Size, complex_type<T>);
    for (int band = 0, across = blockIdx.x;; across += gridDim.x) {
      for (; band * shape.rows < n_ && across >= tiles_in_band(shape, band, n_); ++band)
        across -= tiles_in_band(shape, band, n_);
      if (band * shape.rows >= n_) break;
      const TileTask task{
          terms, first.depth > 0 ? 1 : 0, second.re != 0 ? 2 : 1, 0, band * shape.rows, across * shape.columns, n_, n_};
      Tile::sum(
          task, shared_, [](int, int) { return T{}; },
          [&](int row, int column, T value, T /*nothing*/) {
            if (column > row) return;
            if (column == row) value = convert<T>(real(value));
            next[Index{row} * n_ + column] = value;
            next[Index{column} * n_ + row] = conjugated(value);
            moments = moments +
                      (column == row ? WideComplex{real(value), squared(value)} : WideComplex{0, 2 * squared(value)});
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
  std::byte* shared_;
  GridSum sum_;
};

template <typename T, TileSize Size>
__global__ void __launch_bounds__(tile_threads, 1)
    run_purification(T* gram, T* spare, int n, blocks::SubspaceLimits limits, WideComplex* slots, double* rank) {
  extern __shared__ __align__(16) std::byte shared[];
  ResidentIterate<T, Size> iterate(gram, spare, n, shared, slots);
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
    const auto tiles = [&](TileSize size) {
      const TileShape shape(size, complex_type<T>);
      Index count = 0;
      for (int band = 0; band * shape.rows < n; ++band) count += tiles_in_band(shape, band, n);
      return count;
    };
    const TileSize size = best_tile_size(queue, tiles, n);
    auto kernel = run_purification<T, TileSize::small>;
    with_tile_size<T>(size, [&](auto known) { kernel = run_purification<T, decltype(known)::value>; });
    launch(queue, kernel,
           {std::min<Index>(tiles(size), queue.multiprocessors), tile_threads,
            size == TileSize::small ? small_tile_bytes : staged_tile_bytes, true},
           static_cast<T*>(gram.data()), static_cast<T*>(spare.data()), n, limits,
           static_cast<WideComplex*>(slots.data()), rank.data<double>());
  });
  return rank;
}

}  // namespace tenfold::cuda::kernels
