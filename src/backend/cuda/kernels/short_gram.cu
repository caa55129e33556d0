// The Gram matrix of up to 32 very long rows. Both factors of a tensor-core product are the same registers, so each
// warp goes from memory to its own partial sum with no shared memory and no barrier.

#include "backend/cuda/kernels/launch.cuh"
#include "backend/cuda/kernels/mma.cuh"
#include "backend/cuda/kernels/run.cuh"

namespace tenfold::cuda::kernels {
namespace {

constexpr int warps = 4;

/// A lane reads runs of four columns, from one row in each of `Groups` groups of eight.
template <typename T, int Groups>
struct Layout {
  static constexpr int runs = std::max<int>(1, 32 / (Groups * sizeof(T)));
  static constexpr int columns = 16 * runs;
  static constexpr int bands = (Groups + 1) / 2;
};

template <typename T, int Groups, bool Aligned>
__global__ void __launch_bounds__(32 * warps, complex_type<T> ? 2 : 4)
    sum_outer_products(Matrices a, unsigned parts, Wide<T>* partial) {
  using L = Layout<T, Groups>;
  const unsigned part = blockIdx.x * warps + threadIdx.x / 32;
  const int g = threadIdx.x % 32 / 4;
  const int t = threadIdx.x % 4;
  const T* first_row = reinterpret_cast<const T*>(a.data) + part / parts * a.stride + g * a.row_stride;

  Wide<T> sums[L::bands][Groups][4] = {};
  for (Index first = Index{part % parts} * L::columns; first < a.columns; first += Index{parts} * L::columns) {
    Run<T, 4> runs[L::runs][2 * L::bands] = {};
#pragma unroll
    for (int i = 0; i < L::runs * Groups; ++i) {
      const int group = i % Groups;
      const Index column = first + i / Groups * 16 + (Aligned ? 4 * t : t);
      if (g + 8 * group >= a.rows) continue;
      runs[i / Groups][group].template load<Aligned>(first_row + 8 * group * a.row_stride + column, a.columns - column);
    }
#pragma unroll
    for (int chunk = 0; chunk < 2 * L::runs; ++chunk) {
      const auto term = [&](int group, int i) { return widen(runs[chunk / 2][group].values[chunk % 2 * 2 + i]); };
#pragma unroll
      for (int i = 0; i < L::bands * Groups; ++i) {
        const int band = i / Groups;
        const int strip = i % Groups;
        if (strip / 2 > band) continue;
        mma(sums[band][strip], {term(2 * band, 0), term(2 * band + 1, 0), term(2 * band, 1), term(2 * band + 1, 1)},
            {conjugated(term(strip, 0)), conjugated(term(strip, 1))});
      }
    }
  }

#pragma unroll
  for (int i = 0; i < L::bands * Groups * 4; ++i) {
    const int band = i / 4 / Groups;
    const int strip = i / 4 % Groups;
    const int row = 16 * band + g + i % 4 / 2 * 8;
    const int column = 8 * strip + 2 * t + i % 2;
    if (row < a.rows && column <= row) partial[(part * a.rows + row) * a.rows + column] = sums[band][strip][i % 4];
  }
}

template <typename T, int Groups>
auto kernel_for(bool aligned) {
  return aligned ? sum_outer_products<T, Groups, true> : sum_outer_products<T, Groups, false>;
}

}  // namespace

bool try_short_gram(const Queue& queue, const Matrices& a, const Matrices& out, const ProductOptions& options) {
  if (!options.hermitian || a.rows > 32 || a.columns < 1 << 16 || !a.row_major() || a.conjugate) return false;
  const Index blocks =
      queue.backend.affordable(std::min(ceil_div(4 * queue.multiprocessors, a.count), a.columns / (256 * warps)),
                               a.count * warps * a.rows * a.rows * size_of(widened(a.dtype)));
  const Tensor partial = queue.backend.allocate({a.count * blocks * warps, a.rows, a.rows}, widened(a.dtype));
  with_type(a.dtype, [&](auto element) {
    using T = decltype(element);
    const auto choose = a.rows <= 8 ? kernel_for<T, 1> : a.rows <= 16 ? kernel_for<T, 2> : kernel_for<T, 4>;
    launch(queue, choose(a.aligned_to(16) && a.columns % 4 == 0), {a.count * blocks, 32 * warps}, a,
           static_cast<unsigned>(blocks * warps), static_cast<Wide<T>*>(partial.data()));
  });
  add_parts(queue, partial, out, options);
  return true;
}

}  // namespace tenfold::cuda::kernels
