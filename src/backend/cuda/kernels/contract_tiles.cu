// A contraction on the tensor cores with no transposed copy: each block gathers its tiles from where they lie.

#include <bit>

#include "backend/cuda/kernels/contraction.cuh"
#include "backend/cuda/kernels/gathered_tile.cuh"
#include "backend/cuda/kernels/mma.cuh"

namespace tenfold::cuda::kernels {
namespace {

using Plan = ContractionPlan;

/// Products in double precision.
template <typename T>
struct WideTerms {
  using Element = T;
  using Sum = Wide<T>;
  static constexpr int depth = 8;

  template <int Strips>
  static __device__ void add(Sum (&sums)[2][Strips][4], const LaneView<T>& a, const LaneView<T>& b, int k) {
    Sum rows[2][4];
#pragma unroll
    for (int i = 0; i < 8; ++i) rows[i / 4][i % 4] = widen(a(i / 4 * 16 + i % 2 * 8, k + (i & 2) * 2));
#pragma unroll
    for (int strip = 0; strip < Strips; ++strip) {
      const Sum columns[] = {widen(b(8 * strip, k)), widen(b(8 * strip, k + 4))};
      mma(sums[0][strip], rows[0], columns);
      mma(sums[1][strip], rows[1], columns);
    }
  }
};

/// Each float is the sum of two of 11 bits, and three products leave out only low · low. Unlike halves they keep a
/// float's range, so an entry's accuracy does not depend on its neighbours' size.
struct SplitTerms {
  using Element = float;
  using Sum = float;
  static constexpr int depth = 16;

  static __device__ void split(float value, float& high, float& low) {
    high = __uint_as_float((__float_as_uint(value) + 0x1000U) & 0xffffe000U);
    low = value - high;
  }

  /// Tensor cores round toward zero. So they sum few terms, the large ones last, and ordinary additions do the rest.
  template <int Strips>
  static __device__ void add(float (&sums)[2][Strips][4], const LaneView<float>& a, const LaneView<float>& b, int k) {
    float a_high[2][2][4];
    float a_low[2][2][4];
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const int band = i / 8;
      const int chunk = i / 4 % 2;
      split(a(16 * band + i % 2 * 8, k + 8 * chunk + (i & 2) * 2), a_high[band][chunk][i % 4],
            a_low[band][chunk][i % 4]);
    }
#pragma unroll
    for (int strip = 0; strip < Strips; ++strip) {
      float b_high[2][2];
      float b_low[2][2];
#pragma unroll
      for (int i = 0; i < 4; ++i) split(b(8 * strip, k + 4 * i), b_high[i / 2][i % 2], b_low[i / 2][i % 2]);
      float inner[2][4] = {};
#pragma unroll
      for (int i = 0; i < 12; ++i) {
        const int band = i % 2;
        const int chunk = i / 2 % 2;
        mma(inner[band], (i / 4 == 0 ? a_low : a_high)[band][chunk], (i / 4 == 1 ? b_low : b_high)[chunk]);
      }
#pragma unroll
      for (int i = 0; i < 8; ++i) sums[i / 4][strip][i % 4] += inner[i / 4][i % 4];
    }
  }
};

/// `Down` × `Across` warps, each with 32 rows and `Strips` strips of 8 columns.
template <typename Terms, int Down, int Across, int Strips>
struct Layout {
  using T = Terms::Element;
  static constexpr int threads = 32 * Down * Across;
  static constexpr int rows = 32 * Down;
  static constexpr int columns = 8 * Strips * Across;
  static constexpr int loaded_columns = std::bit_ceil(unsigned{columns});
  static constexpr int depth = 128 / sizeof(T);
  using Left = GatheredTile<T, rows, depth, threads>;
  using Right = GatheredTile<T, loaded_columns, depth, threads>;
  static constexpr int stage_bytes = Left::bytes + Right::bytes;
  static constexpr int stages = columns >= 48 && threads == 128 ? 2 : 3;

  /// Blocks per multiprocessor, as far as registers go.
  static constexpr int sum_bytes = Strips * sizeof(typename Terms::Sum);
  static constexpr int resident = (sum_bytes <= 16 ? 512 : sum_bytes <= 32 ? 384 : 256) / threads;
};

struct Problem {
  Sums sums;
  Reading a, b;
  bool paired_out;
  unsigned tiles_across, tiles;
};

/// Splitting turns infinity into NaN, so such an entry is summed again plainly.
__device__ __noinline__ float plain_sum(const Plan& plan, Index a, Index b, Index first, Index count) {
  return static_cast<float>(sum_terms<float>(plan, {a, b}, {first, count}));
}

template <typename Terms, int Down, int Across, int Strips>
__global__ void __launch_bounds__(32 * Down * Across, Layout<Terms, Down, Across, Strips>::resident)
    multiply_gathered(const __grid_constant__ Plan plan, const __grid_constant__ Problem problem) {
  using L = Layout<Terms, Down, Across, Strips>;
  using T = Terms::Element;
  extern __shared__ __align__(16) std::byte shared[];
  __shared__ Index a_rows[L::rows], out_rows[L::rows], b_columns[L::loaded_columns], out_columns[L::loaded_columns];
  __shared__ Index a_terms[2][L::depth], b_terms[2][L::depth];

  const unsigned tile = blockIdx.x % problem.tiles;
  const unsigned part = blockIdx.x / problem.tiles % problem.sums.parts;
  const Plan::Offsets entry = plan.offsets(plan.batch, blockIdx.x / problem.tiles / problem.sums.parts);
  const Index first_row = Index{tile / problem.tiles_across} * L::rows;
  const Index first_column = Index{tile % problem.tiles_across} * L::columns;
  const auto rows = static_cast<int>(min(Index{L::rows}, plan.rows.size - first_row));
  const auto columns = static_cast<int>(min(Index{L::columns}, plan.columns.size - first_column));
  const Range steps = problem.sums.share(part, ceil_div(plan.terms.size, L::depth));
  const Index first_term = steps.start * L::depth;
  const Index terms = min(steps.count * L::depth, plan.terms.size - first_term);

  // Indices past an edge read index 0.
  if (const int i = threadIdx.x; i < L::rows) {
    const Plan::Offsets row = plan.offsets(plan.rows, i < rows ? first_row + i : 0);
    a_rows[i] = entry.a + row.a;
    out_rows[i] = entry.out + row.out;
  }
  if (const int i = L::threads - 1 - threadIdx.x; i < L::loaded_columns) {
    const Plan::Offsets column = plan.offsets(plan.columns, i < columns ? first_column + i : 0);
    b_columns[i] = entry.b + column.b;
    out_columns[i] = column.out;
  }
  const auto find_terms = [&](Index step) {
    const int i = threadIdx.x % 32;
    if (threadIdx.x / 32 != step % 4 || i >= L::depth) return;
    const Index term = step * L::depth + i;
    const Plan::Offsets offsets = plan.offsets(plan.terms, term < terms ? first_term + term : 0);
    a_terms[step % 2][i] = offsets.a;
    b_terms[step % 2][i] = offsets.b;
  };
  const auto depth_of = [&](Index step) { return static_cast<int>(min(Index{L::depth}, terms - step * L::depth)); };
  find_terms(0);

  const int warp_row = threadIdx.x / 32 % Down * 32;
  const int warp_column = threadIdx.x / 32 / Down * 8 * Strips;
  typename Terms::Sum sums[2][Strips][4] = {};
  int loading = 0;
  for (Index step = 1 - L::stages; step < steps.count; ++step) {
    await_copies<L::stages - 2>();
    __syncthreads();
    if (const Index next = step + L::stages - 1; next < steps.count) {
      std::byte* stage = shared + loading * L::stage_bytes;
      L::Left::load(stage, static_cast<const T*>(plan.a), problem.a, a_rows, a_terms[next % 2], depth_of(next));
      L::Right::load(stage + L::Left::bytes, static_cast<const T*>(plan.b), problem.b, b_columns, b_terms[next % 2],
                     depth_of(next));
      find_terms(next + 1);
    }
    commit_copies();
    loading = loading + 1 == L::stages ? 0 : loading + 1;  // now the oldest stage, which has arrived
    if (step < 0 || warp_row >= rows || warp_column >= columns) continue;

    const std::byte* stage = shared + loading * L::stage_bytes;
    const LaneView<T> a = L::Left::view(stage, problem.a, warp_row);
    const LaneView<T> b = L::Right::view(stage + L::Left::bytes, problem.b, warp_column);
#pragma unroll 1
    for (int k = 0, depth = depth_of(step); k < depth; k += Terms::depth) Terms::add(sums, a, b, k);
  }

#pragma unroll
  for (int i = 0; i < 4 * Strips; ++i) {
    const int row = warp_row + i / Strips * 8 + threadIdx.x % 32 / 4;
    const int column = warp_column + i % Strips * 8 + threadIdx.x % 4 * 2;
    if (row >= rows || column >= columns) continue;
    struct alignas(std::min<int>(16, 2 * sizeof(T))) Pair {
      T first, second;
    };
    auto* pair = &sums[i / Strips / 2][i % Strips][i / Strips % 2 * 2];
    if constexpr (std::is_same_v<Terms, SplitTerms>) {
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        if (!isfinite(pair[j])) pair[j] = plain_sum(plan, a_rows[row], b_columns[column + j], first_term, terms);
      }
    }
    const Index offset = out_rows[row] + out_columns[column];
    if (problem.paired_out) {
      *reinterpret_cast<Pair*>(static_cast<T*>(plan.out) + offset) = {convert<T>(pair[0]), convert<T>(pair[1])};
      continue;
    }
    problem.sums.store<T>(plan, part, offset, pair[0]);
    if (column + 1 < columns) problem.sums.store<T>(plan, part, out_rows[row] + out_columns[column + 1], pair[1]);
  }
}

Reading reading_of(const Plan& plan, const Plan::Group& lines, Plan::Member operand) {
  const Index vector = 16 / size_of(plan.dtype);
  if (vector > 1 && plan.has_runs(plan.terms, operand, vector)) return {true, true};
  if (vector > 1 && plan.has_runs(lines, operand, vector)) return {false, true};
  return {plan.cache_lines(plan.terms, operand) < plan.cache_lines(lines, operand), false};
}

template <typename Terms, int Down, int Across, int Strips>
void run(const Queue& queue, const Plan& plan) {
  using L = Layout<Terms, Down, Across, Strips>;
  const Index tiles_across = ceil_div(plan.columns.size, L::columns);
  const Index tiles = tiles_across * ceil_div(plan.rows.size, L::rows);
  const Index steps = ceil_div(plan.terms.size, L::depth);
  const Index resident =
      std::min(L::resident, queue.shared_memory / (L::stages * L::stage_bytes + static_shared_bytes));
  const Index parts = best_parts(plan.batch.size * tiles, steps, queue.multiprocessors * std::max<Index>(resident, 1));
  const auto shared_bytes = static_cast<int>(std::min<Index>(L::stages, steps) * L::stage_bytes);
  sum_in_parts(queue, plan, parts, [&](const Sums& sums) {
    const Problem problem{.sums = sums,
                          .a = reading_of(plan, plan.rows, &Plan::Offsets::a),
                          .b = reading_of(plan, plan.columns, &Plan::Offsets::b),
                          .paired_out = parts == 1 && plan.has_runs(plan.columns, &Plan::Offsets::out, 2),
                          .tiles_across = static_cast<unsigned>(tiles_across),
                          .tiles = static_cast<unsigned>(tiles)};
    launch(queue, multiply_gathered<Terms, Down, Across, Strips>,
           {plan.batch.size * tiles * parts, L::threads, shared_bytes}, plan, problem);
  });
}

/// Whether tiles of 128 rows would be half empty, or too few to fill the GPU.
bool wants_short_tiles(const Queue& queue, const Plan& plan) {
  const Index tiles = plan.batch.size * ceil_div(plan.rows.size, 128) * ceil_div(plan.columns.size, 64);
  return plan.rows.size <= 64 || tiles * ceil_div(plan.terms.size, 256) < queue.multiprocessors;
}

void contract_split(const Queue& queue, const Plan& plan) {
  const Index columns = plan.columns.size;
  if (columns <= 32) return run<SplitTerms, 4, 1, 4>(queue, plan);
  if (wants_short_tiles(queue, plan)) return run<SplitTerms, 2, 2, 4>(queue, plan);
  if (round_up(columns, 48) < round_up(columns, 64) && columns < 256) return run<SplitTerms, 4, 1, 6>(queue, plan);
  if (round_up(columns, 64) < round_up(columns, 128) && columns < 512) return run<SplitTerms, 4, 1, 8>(queue, plan);
  run<SplitTerms, 4, 2, 8>(queue, plan);
}

}  // namespace

void contract_tiles(const Queue& queue, const ContractionPlan& plan) {
  // Under some 48 terms, splitting would lose more than a plain sum does.
  const Index columns = plan.columns.size;
  if (plan.dtype == DType::float32 && columns > 16 && plan.terms.size >= 48) return contract_split(queue, plan);
  with_type(plan.dtype, [&](auto element) {
    using T = decltype(element);
    if (columns <= 16) return run<WideTerms<T>, 4, 1, 2>(queue, plan);
    if constexpr (!complex_type<T>) {
      if (columns > 32 && !wants_short_tiles(queue, plan)) return run<WideTerms<T>, 4, 1, 8>(queue, plan);
    }
    columns <= 32 ? run<WideTerms<T>, 4, 1, 4>(queue, plan) : run<WideTerms<T>, 2, 2, 4>(queue, plan);
  });
}

}  // namespace tenfold::cuda::kernels
