// Matrix products on the float64 tensor cores, for the shapes that a truncation has and BLAS serves badly: few rows,
// very long sums, and single-precision data that must be accumulated in double without being copied first.

#include "backend/cuda/kernels/mma.cuh"
#include "backend/cuda/kernels/output.cuh"
#include "backend/cuda/kernels/tile_loader.cuh"

namespace tenfold::cuda::kernels {
namespace {

constexpr int threads = 128;
constexpr int tile_rows = 64;

/// The sum for one output runs over `steps` tiles of depth, which `parts` blocks share.
struct Problem {
  Factor a;
  Factor b;
  Output out;
  double* energies;
  Index depth;
  Index steps_per_matrix;
  Index steps;
  unsigned parts;
  unsigned tiles_down;
  unsigned tiles;

  /// Only the lower triangle is computed.
  bool hermitian;

  /// The product is Hermitian and one tile, so both factors are the same tile.
  bool shares_tile;
};

/// Four warps stand side by side, each with 64 rows and `Strips` strips of 8 columns.
template <typename A, typename B, int Strips>
struct Layout {
  static constexpr int columns = 32 * Strips;
  static constexpr int depth = 128 / sizeof(A);
  using LeftTile = Tile<A, tile_rows, depth, threads>;
  using RightTile = Tile<B, columns, depth, threads>;
  static constexpr int stages = std::min(4, (92 << 10) / (LeftTile::bytes + RightTile::bytes));

  /// Blocks per multiprocessor, as far as registers go.
  static constexpr int resident = Strips == 2 && !complex_type<A> ? 3 : 2;

  static constexpr TENFOLD_HOST_DEVICE int stage_bytes(bool shares_tile) {
    return LeftTile::bytes + (shares_tile ? 0 : RightTile::bytes);
  }
};

/// A warp's view of one stage. It works on the bands of 16 rows from `first_band` up to `end_band`.
template <typename A, typename B>
struct WarpTile {
  const A* a;
  const B* b;
  int a_line, a_depth, b_line, b_depth;
  int first_band, end_band;
  bool conjugate_a, conjugate_b;

  template <typename T>
  static __device__ Wide<T> prepared(T value, bool conjugate) {
    return conjugate ? conjugated(widen(value)) : widen(value);
  }

  /// Adds `Chunks` times 8 terms from `k` on.
  template <int Chunks, int Strips>
  __device__ void add_terms(Wide<A> (&sums)[4][Strips][4], int k) const {
    Wide<A> columns[Chunks][Strips][2];
#pragma unroll
    for (int i = 0; i < Chunks * Strips * 2; ++i) {
      const int chunk = i / (2 * Strips);
      const int strip = i / 2 % Strips;
      columns[chunk][strip][i % 2] =
          prepared(b[8 * strip * b_line + (k + 8 * chunk + i % 2 * 4) * b_depth], conjugate_b);
    }
#pragma unroll
    for (int band = 0; band < 4; ++band) {
      if (band < first_band || band >= end_band) continue;
#pragma unroll
      for (int chunk = 0; chunk < Chunks; ++chunk) {
        Wide<A> rows[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          rows[i] = prepared(a[(16 * band + i % 2 * 8) * a_line + (k + 8 * chunk + i / 2 * 4) * a_depth], conjugate_a);
        }
#pragma unroll
        for (int strip = 0; strip < Strips; ++strip) mma(sums[band][strip], rows, columns[chunk][strip]);
      }
    }
  }
};

template <typename A, typename B, int Strips>
__global__ void __launch_bounds__(threads, Layout<A, B, Strips>::resident)
    multiply_tiles(const __grid_constant__ Problem problem) {
  using L = Layout<A, B, Strips>;
  extern __shared__ __align__(16) std::byte shared[];
  const unsigned tile = blockIdx.x % problem.tiles;
  const unsigned part = blockIdx.x / problem.tiles;
  const Index first_row = Index{tile % problem.tiles_down} * tile_rows;
  const Index first_column = Index{tile / problem.tiles_down} * L::columns;
  if (problem.hermitian && first_column >= first_row + tile_rows) return;
  const typename L::LeftTile left(problem.a, first_row);
  const typename L::RightTile right(problem.b, first_column);

  // Warps take turns at the columns, so that blocks with idle warps still load every tensor core alike.
  const int warp_column = (threadIdx.x / 32 + part) % 4 * 8 * Strips;
  const int g = threadIdx.x % 32 / 4;
  const int t = threadIdx.x % 4;
  const int first_band =
      problem.hermitian ? static_cast<int>(max(Index{0}, first_column + warp_column - first_row)) / 16 : 0;
  const int end_band = warp_column < right.lines() ? (left.lines() + 15) / 16 : 0;

  const unsigned share = part % problem.parts;
  const Index first_step = problem.steps * share / problem.parts;
  const Index steps = problem.steps * (share + 1) / problem.parts - first_step;
  const int stage_bytes = L::stage_bytes(problem.shares_tile);
  Index matrix = part / problem.parts + first_step / problem.steps_per_matrix;
  Index position = first_step % problem.steps_per_matrix * L::depth;
  const auto load_next = [&](int stage) {
    const auto depth = static_cast<int>(min(Index{L::depth}, problem.depth - position));
    left.load(shared + stage * stage_bytes, matrix, position, depth);
    if (!problem.shares_tile) right.load(shared + stage * stage_bytes + L::LeftTile::bytes, matrix, position, depth);
    position += L::depth;
    if (position >= problem.depth) {
      position = 0;
      ++matrix;
    }
  };

  Wide<A> sums[4][Strips][4] = {};
  int loading = 0;
  for (Index step = 1 - L::stages; step < steps; ++step) {
    await_copies<L::stages - 2>();
    __syncthreads();
    if (step + L::stages - 1 < steps) load_next(loading);
    commit_copies();
    loading = loading + 1 == L::stages ? 0 : loading + 1;  // now the oldest stage, which has arrived
    if (step < 0 || first_band >= end_band) continue;

    const std::byte* stage = shared + loading * stage_bytes;
    const auto* a = reinterpret_cast<const A*>(stage);
    const auto* b = reinterpret_cast<const B*>(stage + (problem.shares_tile ? 0 : L::LeftTile::bytes));
    const WarpTile<A, B> warp{a + g * left.line_step() + t * left.depth_step(),
                              b + (warp_column + g) * right.line_step() + t * right.depth_step(),
                              left.line_step(),
                              left.depth_step(),
                              right.line_step(),
                              right.depth_step(),
                              first_band,
                              end_band,
                              problem.a.conjugate,
                              problem.b.conjugate};
    constexpr int chunks = complex_type<A> ? 1 : 2;
#pragma unroll
    for (int k = 0; k < L::depth; k += 8 * chunks) warp.template add_terms<chunks>(sums, k);
  }

  double energy = 0;
#pragma unroll
  for (int band = 0; band < 4; ++band) {
    if (band < first_band || band >= end_band) continue;
#pragma unroll
    for (int i = 0; i < 4 * Strips; ++i) {
      const int row = 16 * band + g + i % 4 / 2 * 8;
      const int column = warp_column + i / 4 * 8 + 2 * t + i % 2;
      if (row >= left.lines() || column >= right.lines()) continue;
      const auto sum = sums[band][i / 4][i % 4];
      energy += squared(sum);
      problem.out.store(part, first_row + row, first_column + column, sum);
    }
  }
  if (problem.energies == nullptr) return;
  energy = block_total(energy);
  if (threadIdx.x == 0) problem.energies[blockIdx.x] = energy;
}

template <typename A, typename B, int Strips>
void run(const Queue& queue, const Matrices& a, const Matrices& b, const Matrices& out, const ProductOptions& options) {
  using L = Layout<A, B, Strips>;
  const Index steps_per_matrix = ceil_div(a.columns, L::depth);
  const Index steps = std::max(a.count, b.count) / out.count * steps_per_matrix;
  const Index tiles_down = ceil_div(out.rows, tile_rows);
  const Index tiles = tiles_down * ceil_div(out.columns, L::columns);
  Index busy_tiles = options.hermitian ? 0 : tiles;
  for (Index down = 0; options.hermitian && down < tiles_down; ++down) busy_tiles += down * tile_rows / L::columns + 1;
  const bool shares_tile = options.hermitian && tiles == 1 && L::columns == tile_rows;
  const Index slots = queue.multiprocessors * (shares_tile ? L::resident : 2);
  const Index parts =
      queue.backend.affordable(options.energy != nullptr ? 1 : best_parts(out.count * busy_tiles, steps, slots),
                               out.count * out.rows * out.columns * size_of(widened(out.dtype)));
  const Index blocks = out.count * parts * tiles;

  const bool staged = parts > 1 || options.hermitian;
  const Tensor partial =
      staged ? queue.backend.allocate({out.count * parts, out.rows, out.columns}, widened(out.dtype)) : Tensor{};
  const Tensor energies = options.energy != nullptr ? queue.backend.allocate({blocks}, DType::float64) : Tensor{};
  const Problem problem{.a = Factor(a),
                        .b = Factor(b.transposed()),
                        .out = staged ? Output(Matrices(partial), {}) : Output(out, options),
                        .energies = static_cast<double*>(energies.data()),
                        .depth = a.columns,
                        .steps_per_matrix = steps_per_matrix,
                        .steps = steps,
                        .parts = static_cast<unsigned>(parts),
                        .tiles_down = static_cast<unsigned>(tiles_down),
                        .tiles = static_cast<unsigned>(tiles),
                        .hermitian = options.hermitian,
                        .shares_tile = shares_tile};
  launch(queue, multiply_tiles<A, B, Strips>, {blocks, threads, L::stages * L::stage_bytes(shares_tile)}, problem);

  if (options.energy != nullptr) add_sums(queue, energies, *options.energy);
  if (staged) add_parts(queue, partial, out, options);
}

template <typename A, typename B>
void choose_layout(const Queue& queue, const Matrices& a, const Matrices& b, const Matrices& out,
                   const ProductOptions& options) {
  if constexpr (!complex_type<A>) {
    const Index tile_steps =
        std::max(a.count, b.count) * ceil_div(out.rows, 64) * ceil_div(out.columns, 128) * ceil_div(a.columns, 16);
    if (out.columns > 64 && tile_steps >= 32 * queue.multiprocessors) return run<A, B, 4>(queue, a, b, out, options);
  }
  run<A, B, 2>(queue, a, b, out, options);
}

}  // namespace

void product(const Queue& queue, const Matrices& a, const Matrices& b, const Matrices& out,
             const ProductOptions& options) {
  // The left factor is the wider type, or else the one with fewer lines, since unused rows of a tile cost nothing.
  if (a.dtype == b.dtype ? out.rows > out.columns : is_wide(b.dtype)) {
    return product(queue, b.transposed(), a.transposed(), out.transposed(), options);
  }
  if (try_short_gram(queue, a, out, options) || try_mix_rows(queue, a, b, out, options) ||
      try_projection(queue, a, b, out, options))
    return;
  with_wide_type(a.dtype, [&](auto wide) {
    using W = decltype(wide);
    if (is_wide(b.dtype)) return choose_layout<W, W>(queue, a, b, out, options);
    if (is_wide(a.dtype)) return choose_layout<W, Narrow<W>>(queue, a, b, out, options);
    choose_layout<Narrow<W>, Narrow<W>>(queue, a, b, out, options);
  });
}

}  // namespace tenfold::cuda::kernels
