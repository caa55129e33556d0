// A few rows times a large real matrix, near the speed at which that matrix can be read. The small factor is put once
// into the form and order that the tensor cores take. Blocks stay resident, so loads do not pause between tiles.

#include "backend/cuda/kernels/arithmetic.cuh"
#include "backend/cuda/kernels/run.cuh"
#include "backend/cuda/kernels/warp_slice.cuh"

namespace tenfold::cuda::kernels {
namespace {

constexpr int step_depth = 32;
constexpr int stage_count = 3;

/// Each sum is cut into `parts` of `steps` steps, and `out` has a matrix for each part. `blocks` share the `jobs` of
/// one product, which are ordered by (column, part, row).
struct Problem {
  Matrices a, b, out;
  bool wide_a, wide_out, aligned_b, aligned_out;
  void* bands;
  double* energies;
  unsigned steps, parts, tiles_down, jobs, blocks;
};

/// A tile is `Bands` bands high, and a block has as many warps side by side as a multiprocessor has registers for.
template <typename T, typename Arithmetic, int Bands, bool AlongDepth>
struct Stage {
  using Slice = WarpSlice<T, AlongDepth>;
  static constexpr int warps = Bands * Slice::strips * sizeof(typename Arithmetic::Sum) > 64 ? 8 : 12;
  static constexpr int columns = warps * 8 * Slice::strips;

  typename Arithmetic::Band bands[Bands];
  Slice slices[warps];
};

/// Fills the bands, in the order (matrix, part, tile, step, band), with one warp for each.
template <typename Arithmetic>
__global__ void pack_bands(const __grid_constant__ Problem problem, int run) {
  const Matrices& a = problem.a;
  const unsigned tile = blockIdx.x / problem.steps;
  const unsigned part = tile / problem.tiles_down;
  const Index first_row = (tile % problem.tiles_down * blockDim.x + threadIdx.x) / 32 * 16 + threadIdx.x % 32 / 4;
  const Index step = Index{part % problem.parts} * problem.steps + blockIdx.x % problem.steps;
  BandEntries entries = {};
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const Index row = first_row + i % 2 * 8;
    const Index term = step * step_depth + i / 8 * 16 + term_of(threadIdx.x % 4, i / 2 % 4, run);
    const Index offset = part / problem.parts * a.stride + row * a.row_stride + term * a.column_stride;
    if (row >= a.rows || term >= a.columns) continue;
    entries[i / 8][i / 2 % 4][i % 2] = problem.wide_a ? reinterpret_cast<const double*>(a.data)[offset]
                                                      : reinterpret_cast<const float*>(a.data)[offset];
  }
  static_cast<typename Arithmetic::Band*>(problem.bands)[thread_index() / 32].pack(entries);
}

/// Where a warp's sums of one job lie.
struct Place {
  Index matrix, row, column;
};

/// Stores a warp's sums as `To`, and returns their energy.
template <typename To, typename Sum, int Bands, int Strips>
__device__ double store_sums(const Sum (&sums)[Bands][Strips][4], const Problem& problem, const Place& place) {
  const Matrices& out = problem.out;
  const Index row = place.row + threadIdx.x % 32 / 4;
  const Index column = place.column + threadIdx.x % 4 * 2 * Strips;
  To* first = reinterpret_cast<To*>(out.data) + place.matrix * out.stride + row * out.row_stride + column;
  double energy = 0;
#pragma unroll
  for (int i = 0; i < 4 * Bands; ++i) {
    if (row + i / 2 * 8 >= out.rows) continue;
    Run<To, Strips> run;
#pragma unroll
    for (int strip = 0; strip < Strips; ++strip) {
      const Sum sum = sums[i / 4][strip][i % 4];
      energy += squared(widen(sum));
      run.values[strip] = static_cast<To>(sum);
    }
    run.store(first + i / 2 * 8 * out.row_stride + i % 2 * Strips, out.columns - column - i % 2 * Strips,
              problem.aligned_out);
  }
  return energy;
}

template <typename T, typename Arithmetic, int Bands, bool AlongDepth>
__global__ void __launch_bounds__(32 * Stage<T, Arithmetic, Bands, AlongDepth>::warps, 1)
    project(const __grid_constant__ Problem problem) {
  using S = Stage<T, Arithmetic, Bands, AlongDepth>;
  constexpr int strips = S::Slice::strips;
  extern __shared__ __align__(16) std::byte shared[];
  S* stages = reinterpret_cast<S*>(shared);
  const Matrices& b = problem.b;
  const Index matrix = blockIdx.x / problem.blocks;
  const unsigned jobs_per_column = problem.parts * problem.tiles_down;
  const auto place_of = [&](unsigned job) -> Place {
    return {matrix * problem.parts + job % jobs_per_column / problem.tiles_down, job % problem.tiles_down * 16 * Bands,
            Index{job / jobs_per_column} * S::columns + threadIdx.x / 32 * 8 * strips};
  };

  // Loading runs two steps ahead of the arithmetic.
  unsigned loading_job = blockIdx.x % problem.blocks;
  unsigned loading_step = 0;
  const T* source = nullptr;
  const uint4* bands = nullptr;
  constexpr int band_words = Bands * sizeof(typename Arithmetic::Band) / sizeof(uint4);
  int terms = 0;
  int columns = 0;
  const auto load_next = [&](S& stage) {
    if (loading_job >= problem.jobs) return commit_copies();
    if (loading_step == 0) {
      const Place place = place_of(loading_job);
      const Index term = (place.matrix - matrix * problem.parts) * problem.steps * step_depth;
      source =
          reinterpret_cast<const T*>(b.data) + matrix * b.stride + term * b.row_stride + place.column * b.column_stride;
      const Index packed = (problem.a.count == 1 ? 0 : matrix) * jobs_per_column + loading_job % jobs_per_column;
      bands = static_cast<const uint4*>(problem.bands) + packed * problem.steps * band_words;
      terms = static_cast<int>(min(b.rows - term, Index{problem.steps} * step_depth));
      columns = static_cast<int>(min(b.columns - place.column, Index{S::columns}));
    }
    stage.slices[threadIdx.x / 32].load(source, AlongDepth ? b.column_stride : b.row_stride, problem.aligned_b, terms,
                                        columns);
#pragma unroll
    for (int first = 0; first < band_words; first += 32 * S::warps) {
      const int i = first + threadIdx.x;
      if (i < band_words) copy_async<16>(reinterpret_cast<uint4*>(stage.bands) + i, bands + i, 16);
    }
    commit_copies();
    source += step_depth * b.row_stride;
    bands += band_words;
    terms -= step_depth;
    if (++loading_step == problem.steps) {
      loading_step = 0;
      loading_job += problem.blocks;
    }
  };

#pragma unroll 1
  for (int i = 0; i < stage_count - 1; ++i) load_next(stages[i]);
  int free = stage_count - 1;
  double energy = 0;
  for (unsigned job = blockIdx.x % problem.blocks; job < problem.jobs; job += problem.blocks) {
    const bool last_band_used = job % problem.tiles_down * 16 * Bands + 16 * (Bands - 1) < problem.out.rows;
    typename Arithmetic::Sum sums[Bands][strips][4] = {};
    for (unsigned step = 0; step < problem.steps; ++step) {
      await_copies<stage_count - 2>();
      __syncthreads();
      const int oldest = free + 1 == stage_count ? 0 : free + 1;
      const S& stage = stages[oldest];
#pragma unroll 1
      for (int piece = 0; piece < Arithmetic::pieces; ++piece) {
        // Warps that share a tensor core start their loads at different times, so that one is always multiplying.
        if (piece == (Bands == 1 ? 0 : threadIdx.x / 128 % Arithmetic::pieces)) load_next(stages[free]);
        const typename Arithmetic::template Columns<typename S::Slice> right(stage.slices[threadIdx.x / 32], piece);
#pragma unroll
        for (int band = 0; band < Bands; ++band) {
          if (band < 3 || last_band_used) right.add_product(stage.bands[band], sums[band]);
        }
      }
      free = oldest;
    }
    const bool wide = sizeof(T) == 8 || problem.wide_out;
    energy += wide ? store_sums<double>(sums, problem, place_of(job)) : store_sums<T>(sums, problem, place_of(job));
  }
  energy = block_total(energy);
  if (threadIdx.x == 0) problem.energies[blockIdx.x] = energy;
}

/// The number of parts at which `tiles` sums finish soonest, counting a few steps to store and add each.
Index resident_parts(Index tiles, Index steps, Index multiprocessors) {
  const auto time = [&](Index parts) {
    return ceil_div(tiles * parts, multiprocessors) * (ceil_div(steps, parts) + 8);
  };
  Index best = 1;
  for (Index parts = 2; parts <= std::min<Index>(64, steps / 8); ++parts) {
    if (time(parts) < time(best)) best = parts;
  }
  return best;
}

template <typename T, typename Arithmetic, int Bands, bool AlongDepth>
bool try_in(const Queue& queue, const Matrices& a, const Matrices& b, const Matrices& out,
            const ProductOptions& options) {
  using S = Stage<T, Arithmetic, Bands, AlongDepth>;
  const Index tiles_down = ceil_div(out.rows, 16 * Bands);
  const Index tiles = tiles_down * ceil_div(out.columns, S::columns);
  const Index depth_steps = ceil_div(a.columns, step_depth);
  const bool measured = options.energy != nullptr;
  const Index parts =
      queue.backend.affordable(measured ? 1 : resident_parts(b.count * tiles, depth_steps, queue.multiprocessors),
                               b.count * out.rows * out.columns * size_of(DType::float64));
  const Index steps = ceil_div(depth_steps, parts);
  const bool staged = parts > 1 || options.accumulate || options.scale != 1 || out.count != b.count ||
                      !out.row_major() || (is_wide(b.dtype) && !is_wide(out.dtype));
  const bool fits = stage_count * sizeof(S) + static_shared_bytes <= queue.shared_memory;
  const bool fills_gpu = 3 * b.count * tiles * parts >= 2 * queue.multiprocessors;
  // Longer sums would gather more rounding in single precision than `native_noise` allows.
  if (!fits || !fills_gpu || steps > 2048 || (staged && (measured || a.columns < 8 * out.rows))) return false;

  const Index blocks = std::min(tiles * parts, ceil_div(queue.multiprocessors * (b.count == 1 ? 1 : 8), b.count));
  const Index packed_steps = a.count * parts * tiles_down * steps;
  const Tensor bands = queue.backend.allocate({packed_steps, sizeof(S::bands) / 8}, DType::float64);
  const Tensor energies = queue.backend.allocate({b.count * blocks}, DType::float64);
  const Tensor partial =
      staged ? queue.backend.allocate({b.count * parts, out.rows, out.columns}, DType::float64) : Tensor{};
  const Matrices target = staged ? Matrices(partial) : out;
  const Problem problem{.a = a,
                        .b = b,
                        .out = target,
                        .wide_a = is_wide(a.dtype),
                        .wide_out = is_wide(target.dtype),
                        .aligned_b = b.aligned_to(16),
                        .aligned_out = target.aligned_to(16),
                        .bands = bands.data(),
                        .energies = energies.data<double>(),
                        .steps = static_cast<unsigned>(steps),
                        .parts = static_cast<unsigned>(parts),
                        .tiles_down = static_cast<unsigned>(tiles_down),
                        .jobs = static_cast<unsigned>(tiles * parts),
                        .blocks = static_cast<unsigned>(blocks)};
  launch(queue, pack_bands<Arithmetic>, {packed_steps, 32 * Bands}, problem, S::Slice::run);
  launch(queue, project<T, Arithmetic, Bands, AlongDepth>, {b.count * blocks, 32 * S::warps, stage_count * sizeof(S)},
         problem);
  if (measured) add_sums(queue, energies, *options.energy);
  if (staged) add_parts(queue, partial, out, options);
  return true;
}

template <typename T, bool AlongDepth>
auto choose(Index rows, bool split) {
  if (rows <= 16) return try_in<T, DoubleArithmetic, 1, AlongDepth>;  // which already keeps up with memory
  if constexpr (std::is_same_v<T, float>) {
    if (split)
      return rows <= 32 ? try_in<T, SplitArithmetic, 2, AlongDepth> : try_in<T, SplitArithmetic, 4, AlongDepth>;
  }
  return rows <= 32 ? try_in<T, DoubleArithmetic, 2, AlongDepth> : try_in<T, DoubleArithmetic, 4, AlongDepth>;
}

}  // namespace

bool try_projection(const Queue& queue, const Matrices& a, const Matrices& b, const Matrices& out,
                    const ProductOptions& options) {
  const bool large = b.count * b.rows * b.columns >= 1 << 22 && b.columns >= std::max<Index>(1024, 16 * a.rows);
  if (!large || options.hermitian || is_complex(out.dtype) || a.count > b.count) return false;
  bool done = false;
  with_precision<double>(b.dtype, [&](auto element) {
    using T = decltype(element);
    const bool split = options.precision == Precision::native && !is_wide(a.dtype);
    done = (b.row_major() ? choose<T, false> : choose<T, true>)(out.rows, split)(queue, a, b, out, options);
  });
  return done;
}

}  // namespace tenfold::cuda::kernels
