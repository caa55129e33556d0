// FFTs of many short tubes, fused with the change of layout. A block holds some tubes side by side in shared memory, so
// that it reads whole tubes and writes whole runs of each slice, or the reverse.

#include <bit>

#include "backend/cuda/kernels/async_copy.cuh"
#include "backend/cuda/kernels/launch.cuh"
#include "backend/fourier_plan.hpp"

namespace tenfold::cuda::kernels {
namespace {

constexpr int threads = 256;

/// The plan's tables, computed as they are read.
template <typename R>
struct Roots {
  __device__ Pair<R> operator[](int j) const {
    double sine = 0;
    double cosine = 0;
    sincospi(2.0 * j / length, &sine, &cosine);
    return {static_cast<R>(cosine), static_cast<R>(-sine)};
  }

  int length;
};

template <typename R>
struct Weights {
  __device__ R operator[](int f) const { return static_cast<R>((factors != nullptr ? factors[f] : 1) / length); }

  const double* factors;
  int length;
};

/// A block takes 2^`shift` tubes at a time. `reciprocal` divides by the plan's size.
struct Problem {
  void* tubes;
  void* slices;
  const double* factors;
  Index count;
  int shift;
  unsigned reciprocal;
};

template <typename R, Direction Way>
__global__ void __launch_bounds__(threads, sizeof(R) == 4 ? 5 : 3)
    transform(const __grid_constant__ FourierPlan plan, const Problem problem) {
  extern __shared__ __align__(16) std::byte shared[];
  const int width = 1 << problem.shift;
  const int pitch = width + 1;
  auto* roots = reinterpret_cast<Pair<R>*>(shared);
  Pair<R>* a = roots + plan.length;
  Pair<R>* b = a + (plan.size + 1) * pitch;
  auto* weights = reinterpret_cast<R*>(b + (plan.size + 1) * pitch);
  for (int j = threadIdx.x; j < plan.length; j += threads) {
    weights[j] = Weights<R>{problem.factors, plan.length}[min(j, plan.frequencies - 1)];
    roots[j] = Roots<R>{plan.length}[j];
  }
  const int lane = threadIdx.x & (width - 1);
  const int first_item = threadIdx.x >> problem.shift;
  const int item_step = threads >> problem.shift;
  const bool single = plan.real && !plan.halved;

  for (Index first = Index{blockIdx.x} * width; first < problem.count; first += Index{gridDim.x} * width) {
    const auto tubes = static_cast<int>(min(Index{width}, problem.count - first));
    R* tube_parts = static_cast<R*>(problem.tubes) + first * plan.size * (single ? 1 : 2);
    auto* slices = static_cast<Pair<R>*>(problem.slices) + first + lane;
    const auto place_of = [&](int i) {
      const int tube = plan.size == 1 ? i : static_cast<int>(__umulhi(i, problem.reciprocal));
      return (i - tube * plan.size) * pitch + tube;
    };

    __syncthreads();
    if constexpr (Way == Direction::forward) {
#pragma unroll 4
      for (int i = threadIdx.x; i < tubes * plan.size; i += threads) {
        if (single) {
          a[place_of(i)] = {tube_parts[i], 0};
        } else {
          copy_async<sizeof(Pair<R>)>(a + place_of(i), tube_parts + 2 * i, sizeof(Pair<R>));
        }
      }
    } else {
#pragma unroll 4
      for (int f = first_item; f < plan.frequencies && lane < tubes; f += item_step) {
        copy_async<sizeof(Pair<R>)>(b + f * pitch + lane, slices + f * problem.count, sizeof(Pair<R>));
      }
    }
    commit_copies();
    await_copies<0>();
    if constexpr (Way == Direction::inverse) {
      __syncthreads();
      for (int j = first_item; j < plan.size; j += item_step) {
        a[j * pitch + lane] = plan.inverse_input(j, b + lane, pitch, roots, weights);
      }
    }
    __syncthreads();

    Pair<R>* from = a;
    Pair<R>* to = b;
    for (int s = 0; s < plan.stage_count; ++s) {
      const FourierPlan::Stage stage = plan.stages[s];
      for (int item = first_item; item < stage.items(); item += item_step)
        plan.run(stage, item, from + lane, to + lane, pitch, roots);
      __syncthreads();
      to = from;
      from = from == a ? b : a;
    }

    if constexpr (Way == Direction::forward) {
      for (int f = first_item; f < plan.frequencies && lane < tubes; f += item_step) {
        slices[f * problem.count] = plan.frequency(f, from + lane, pitch, roots);
      }
    } else {
      for (int i = threadIdx.x; i < tubes * plan.size; i += threads) {
        if (single) {
          tube_parts[i] = from[place_of(i)].re;
        } else {
          reinterpret_cast<Pair<R>*>(tube_parts)[i] = from[place_of(i)].conjugated();
        }
      }
    }
  }
}

/// A block turns a tile of 2^`shift` tubes, so that both sides are read or written in runs.
template <typename R, Direction Way>
__global__ void __launch_bounds__(threads)
    convert_tiles(const __grid_constant__ FourierPlan plan, const Problem problem, Index slice_pitch,
                  Divisor tiles_along) {
  constexpr int area = 1024;
  __shared__ Pair<R> tile[area + 32];
  const Roots<R> roots{plan.length};
  const int height = area >> problem.shift;
  Index tile_row = blockIdx.x;
  const auto first = static_cast<int>(tiles_along.split(tile_row)) * height;
  const Index first_tube = tile_row << problem.shift;
  auto* rows = static_cast<Pair<R>*>(problem.tubes) + first_tube * plan.size;
  auto* slices = static_cast<Pair<R>*>(problem.slices) + first_tube;
  const auto for_entries = [&](bool along_tubes, const auto& body) {
#pragma unroll
    for (int i = threadIdx.x; i < area; i += threads) {
      const int tube = along_tubes ? i >> (10 - problem.shift) : i & ((1 << problem.shift) - 1);
      const int j = along_tubes ? i & (height - 1) : i >> problem.shift;
      if (first_tube + tube < problem.count && first + j < (Way == Direction::forward ? plan.frequencies : plan.size))
        body(Index{tube}, first + j, tile[tube * (height + 1) + j]);
    }
  };
  if constexpr (Way == Direction::forward) {
    for_entries(true, [&](Index tube, int f, Pair<R>& held) {
      held = plan.frequency(f, rows + tube * plan.size, 1, roots);
      if (plan.is_real(f)) held.im = 0;
    });
    __syncthreads();
    for_entries(false, [&](Index tube, int f, const Pair<R>& held) { slices[f * slice_pitch + tube] = held; });
  } else {
    const Weights<R> weights{problem.factors, plan.length};
    for_entries(false, [&](Index tube, int j, Pair<R>& held) {
      held = plan.inverse_input(j, slices + tube, slice_pitch, roots, weights).conjugated();
    });
    __syncthreads();
    for_entries(true, [&](Index tube, int j, const Pair<R>& held) { rows[tube * plan.size + j] = held; });
  }
}

/// A root w gives the block [re, -im; im, re] of the forward transform, and its transpose of the inverse.
template <typename R>
__global__ void fill_matrix(const __grid_constant__ FourierPlan plan, bool forward, const double* factors, R* matrix) {
  const auto i = static_cast<int>(thread_index());
  if (i >= plan.frequencies * plan.length) return;
  const int f = i / plan.length;
  const int j = i % plan.length;
  const double mirrors = plan.real && !plan.is_real(f) ? 2 : 1;
  const Pair<double> root = Roots<double>{plan.length}[f * j % plan.length].times(
      forward ? 1 : mirrors * Weights<double>{factors, plan.length}[f]);
  const int parts = plan.real ? 1 : 2;
  for (int k = 0; k < 2 * parts; ++k) {
    const int of_slice = 2 * f + k % 2;
    const int of_tube = parts * j + k / 2;
    matrix[forward ? of_slice * parts * plan.length + of_tube : of_tube * 2 * plan.frequencies + of_slice] =
        static_cast<R>(k == 1   ? root.im
                       : k == 2 ? -root.im
                                : root.re);
  }
}

}  // namespace

void convert_spectra(const Queue& queue, const FourierPlan& plan, const Tensor& rows, const Tensor& slices,
                     Direction direction, const Tensor& factors) {
  const bool forward = direction == Direction::forward;
  const Index count = rows.extent(0);
  const int shift = std::min(5, static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count - 1))));
  const Index tiles_along = ceil_div(forward ? plan.frequencies : plan.size, 1024 >> shift);
  const Problem problem{rows.data(), slices.data(), static_cast<const double*>(factors.data()), count, shift, 0};
  with_precision<double>(rows.dtype(), [&]<typename R>(R) {
    launch(queue, forward ? convert_tiles<R, Direction::forward> : convert_tiles<R, Direction::inverse>,
           {ceil_div(count, 1 << shift) * tiles_along, threads}, plan, problem, slices.stride(0), Divisor(tiles_along));
  });
}

Tensor fourier_matrix(const Queue& queue, const FourierPlan& plan, DType dtype, Direction direction,
                      const Tensor& factors) {
  const bool forward = direction == Direction::forward;
  Shape shape{2 * plan.frequencies, (plan.real ? 1 : 2) * plan.length};
  if (!forward) std::swap(shape[0], shape[1]);
  const Tensor matrix = queue.backend.allocate(shape, dtype);
  with_precision<double>(dtype, [&]<typename R>(R) {
    launch(queue, fill_matrix<R>, {ceil_div(plan.frequencies * plan.length, threads), threads}, plan, forward,
           static_cast<const double*>(factors.data()), static_cast<R*>(matrix.data()));
  });
  return matrix;
}

void fourier(const Queue& queue, const Tensor& tubes, const Tensor& slices, Direction direction,
             const Tensor& factors) {
  const FourierPlan plan(tubes.extent(1), tubes.dtype());
  const Index count = tubes.extent(0);
  const auto bytes_at = [&](int shift) {
    return static_cast<int>((2 * plan.length + 2 * (plan.size + 1) * ((1 << shift) + 1)) * size_of(slices.dtype()));
  };
  // As many tubes as leave room for several blocks, and blocks for every multiprocessor.
  int shift = 8;
  while (shift > 0 &&
         (bytes_at(shift) > (shift > 3 ? 40 : 100) << 10 || (shift > 2 && count >> shift < queue.multiprocessors)))
    --shift;
  const Problem problem{tubes.data(), slices.data(), static_cast<const double*>(factors.data()),
                        count,        shift,         ~0U / plan.size + 1};
  const Index resident = std::clamp(queue.shared_memory / (bytes_at(shift) + 1024), 1, is_wide(tubes.dtype()) ? 3 : 5);
  const Grid grid{std::min(ceil_div(count, 1 << shift), resident * queue.multiprocessors), threads, bytes_at(shift)};
  with_precision<double>(tubes.dtype(), [&](auto part) {
    using R = decltype(part);
    launch(queue, direction == Direction::forward ? transform<R, Direction::forward> : transform<R, Direction::inverse>,
           grid, plan, problem);
  });
}

}  // namespace tenfold::cuda::kernels
