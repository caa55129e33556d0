// A contraction on the tensor cores with no transposed copy: each block gathers its tiles from where they lie.
// Blocks stay resident, and load the next job's tiles while they finish the last one's.

#include "backend/cuda/kernels/contraction.cuh"
#include "backend/cuda/kernels/tile_arithmetic.cuh"

namespace tenfold::cuda::kernels {
namespace {

using Plan = ContractionPlan;

constexpr int threads = 256;
constexpr int stages = 3;

/// A job is one part of the sums of one tile. They are numbered by (matrix, part, row, column).
struct Problem {
  Sums sums;
  Reading a, b;
  bool paired_out;
  Divisor tiles_across, tiles_down, parts;
  unsigned jobs;

  /// For each job.
  int steps;
};

/// How many of a group's indices fall in the tile of `size` that starts at `first`.
__device__ int inside(const Plan::Group& group, Index first, int size) {
  return static_cast<int>(min(Index{size}, group.size - first));
}

/// Where a job's rows, and then its columns, lie in the operands and in the result.
template <int Lines>
struct Job {
  Index inputs[Lines];
  Index outputs[Lines];
  int rows, columns;
  unsigned part;
};

/// The warps stand `Across` wide.
template <typename Product, int Across>
struct Layout {
  using T = Product::Element;
  static constexpr int down = threads / 32 / Across;
  static constexpr int rows = 16 * Product::bands * down;
  static constexpr int columns = 8 * Product::strips * Across;
  static constexpr int depth = 128 / sizeof(T);
  using Left = GatheredTile<T, rows, depth, threads>;
  using Right = GatheredTile<T, columns, depth, threads>;

  struct Stage {
    alignas(16) std::byte left[Left::bytes];
    alignas(16) std::byte right[Right::bytes];
  };

  struct Shared {
    Stage tiles[stages];
    alignas(16) std::byte scratch[Product::scratch_bytes + 16];

    /// Rings, since the loader may be a job ahead for each stage.
    Job<rows + columns> jobs[stages + 1];
    Index a_terms[2][depth];
    Index b_terms[2][depth];
  };
};

/// Goes through the steps of a block's jobs, ahead of the arithmetic.
template <typename Product, typename L>
class Loader {
 public:
  __device__ Loader(const Plan& plan, const Problem& problem, L::Shared& shared)
      : plan_(plan), problem_(problem), shared_(shared) {}

  __device__ void load(L::Stage& stage) const {
    if (number_ < problem_.jobs) {
      const auto& job = shared_.jobs[job_slot_];
      const int terms = inside(plan_.terms, first_term_, L::depth);
      const int padded = max(Product::chunk, (terms + Product::chunk - 1) & -Product::chunk);
      L::Left::load(stage.left, plan_.a, problem_.a, {job.inputs, job.rows, job.rows},
                    {shared_.a_terms[terms_slot_], terms, padded});
      L::Right::load(stage.right, plan_.b, problem_.b, {job.inputs + L::rows, job.columns, job.columns},
                     {shared_.b_terms[terms_slot_], terms, padded});
    }
    commit_copies();
  }

  /// Tabulates the offsets for the next load, which must follow a barrier. Indices past an edge take those of index 0.
  __device__ void advance() {
    first_term_ += L::depth;
    if (--steps_left_ <= 0) {
      if (steps_left_ == 0) number_ += gridDim.x;
      steps_left_ = problem_.steps;
      if (number_ < problem_.jobs) begin_job();
    }
    terms_slot_ ^= 1;
    if (const int i = threads - 1 - threadIdx.x; i < L::depth) {
      const Plan::Offsets term = plan_.offsets(plan_.terms, first_term_ + i < plan_.terms.size ? first_term_ + i : 0);
      shared_.a_terms[terms_slot_][i] = term.a;
      shared_.b_terms[terms_slot_][i] = term.b;
    }
  }

 private:
  __device__ void begin_job() {
    Index matrix = number_;
    const Index first_column = problem_.tiles_across.split(matrix) * L::columns;
    const Index first_row = problem_.tiles_down.split(matrix) * L::rows;
    const Index part = problem_.parts.split(matrix);
    first_term_ = part * problem_.steps * L::depth;
    job_slot_ = (job_slot_ + 1) % (stages + 1);
    auto& job = shared_.jobs[job_slot_];
    const int i = threadIdx.x;
    if (i >= L::rows + L::columns) return;
    const Plan::Offsets entry = plan_.offsets(plan_.batch, matrix);
    if (i < L::rows) {
      const Plan::Offsets row = plan_.offsets(plan_.rows, first_row + i < plan_.rows.size ? first_row + i : 0);
      job.inputs[i] = entry.a + row.a;
      job.outputs[i] = entry.out + row.out;
      return;
    }
    const Index index = first_column + i - L::rows;
    const Plan::Offsets column = plan_.offsets(plan_.columns, index < plan_.columns.size ? index : 0);
    job.inputs[i] = entry.b + column.b;
    job.outputs[i] = column.out;
    if (i > L::rows) return;
    job.rows = inside(plan_.rows, first_row, L::rows);
    job.columns = inside(plan_.columns, first_column, L::columns);
    job.part = static_cast<unsigned>(part);
  }

  const Plan& plan_;
  const Problem& problem_;
  L::Shared& shared_;
  unsigned number_ = blockIdx.x;
  int steps_left_ = 0;
  Index first_term_ = 0;
  unsigned job_slot_ = stages;
  int terms_slot_ = 0;
};

/// Stores a thread's sums, of which the first is at the given row and column of the tile.
template <typename Product, typename L>
__device__ void store_sums(const typename Product::Sum (&sums)[Product::bands][Product::strips][4], const Plan& plan,
                           const Problem& problem, const Job<L::rows + L::columns>& job, int first_row,
                           int first_column) {
  using T = Product::Element;
  struct alignas(std::min<int>(16, 2 * sizeof(T))) Pair {
    T first, second;
  };
  const auto each_pair = [&](const auto& store) {
    Index rows[2 * Product::bands];
#pragma unroll
    for (int i = 0; i < 2 * Product::bands; ++i) rows[i] = job.outputs[first_row + 8 * i];
#pragma unroll
    for (int strip = 0; strip < Product::strips; ++strip) {
      const int column = first_column + 8 * strip;
      const Index offset = job.outputs[L::rows + column];
      const Index next = job.outputs[L::rows + column + 1] - offset;
#pragma unroll
      for (int i = 0; i < 2 * Product::bands; ++i) {
        const auto* pair = &sums[i / 2][strip][i % 2 * 2];
        if (first_row + 8 * i < job.rows && column < job.columns) {
          store(rows[i] + offset, column + 1 < job.columns ? next : 0, pair[0], pair[1]);
        }
      }
    }
  };
  const auto store_singly = [&]<typename To>(To* out) {
    each_pair([&](Index offset, Index next, auto first, auto second) {
      out[offset] = convert<To>(first);
      if (next != 0) out[offset + next] = convert<To>(second);
    });
  };
  T* out = static_cast<T*>(plan.out);
  if (problem.paired_out) {
    each_pair([&](Index offset, Index, auto first, auto second) {
      *reinterpret_cast<Pair*>(out + offset) = {convert<T>(first), convert<T>(second)};
    });
  } else if (problem.sums.parts == 1) {
    store_singly(out);
  } else {
    store_singly(static_cast<Wide<T>*>(problem.sums.partial) + job.part * problem.sums.size);
  }

  // Splitting turns infinity into NaN, so such an entry is summed again plainly.
  if constexpr (!Product::exact_on_infinity) {
    float total = 0;
#pragma unroll
    for (int i = 0; i < 4 * Product::strips; ++i) total += sums[0][i / 4][i % 4];
    if (isfinite(total)) return;
    unsigned spoiled = 0;
#pragma unroll
    for (int i = 0; i < 4 * Product::strips; ++i) spoiled |= isfinite(sums[0][i / 4][i % 4]) ? 0U : 1U << i;
    for (; spoiled != 0; spoiled &= spoiled - 1) {
      const int i = __ffs(spoiled) - 1;
      const int row = first_row + (i & 2) * 4;
      const int column = first_column + i / 4 * 8 + i % 2;
      if (row >= job.rows || column >= job.columns) continue;
      const Plan::Offsets origin{job.inputs[row], job.inputs[L::rows + column]};
      const Index length = Index{problem.steps} * L::depth;
      const Range terms{job.part * length, min(length, plan.terms.size - job.part * length)};
      problem.sums.store<T>(plan, job.part, job.outputs[row] + job.outputs[L::rows + column],
                            sum_terms<T>(plan, origin, terms));
    }
  }
}

template <typename Product, int Across>
__global__ void __launch_bounds__(threads, Product::resident)
    multiply_gathered(const __grid_constant__ Plan plan, const __grid_constant__ Problem problem) {
  if constexpr (Product::compiled) {
    using L = Layout<Product, Across>;
    extern __shared__ __align__(16) std::byte memory[];
    auto& shared = *reinterpret_cast<L::Shared*>(memory);
    const int warp_row = threadIdx.x / 32 % L::down * 16 * Product::bands;
    const int warp_column = threadIdx.x / 32 / L::down * 8 * Product::strips;

    Loader<Product, L> loader(plan, problem, shared);
#pragma unroll 1
    for (int stage = 0;; ++stage) {
      loader.advance();
      if (stage == stages - 1) break;
      __syncthreads();
      loader.load(shared.tiles[stage]);
    }
    int free = stages - 1;
    for (unsigned number = blockIdx.x, done = 0; number < problem.jobs; number += gridDim.x, ++done) {
      const auto& job = shared.jobs[done % (stages + 1)];
      const bool idle = warp_row >= job.rows || warp_column >= job.columns;
      Index term = idle ? plan.terms.size : Index{job.part} * problem.steps * L::depth;
      typename Product::Sum sums[Product::bands][Product::strips][4] = {};
#pragma unroll 1
      for (int step = 0; step < problem.steps; ++step, term += L::depth) {
        await_copies<stages - 2>();
        __syncthreads();
        const int oldest = free + 1 == stages ? 0 : free + 1;
        Product::add(sums, L::Left::view(shared.tiles[oldest].left, problem.a, warp_row),
                     L::Right::view(shared.tiles[oldest].right, problem.b, warp_column),
                     term < plan.terms.size ? inside(plan.terms, term, L::depth) : 0, shared.scratch,
                     [&] { loader.load(shared.tiles[free]); });
        loader.advance();
        free = oldest;
      }
      store_sums<Product, L>(sums, plan, problem, job, warp_row + threadIdx.x % 32 / 4,
                             warp_column + threadIdx.x % 4 * 2);
    }
  }
}

Reading reading_of(const Plan& plan, const Plan::Group& lines, Plan::Member operand) {
  const Index vector = 16 / size_of(plan.dtype);
  if (vector > 1 && plan.has_runs(plan.terms, operand, vector)) return {true, true};
  if (vector > 1 && plan.has_runs(lines, operand, vector)) return {false, true};
  return {plan.cache_lines(plan.terms, operand) < plan.cache_lines(lines, operand), false};
}

template <typename Product, int Across>
void run(const Queue& queue, const Plan& plan) {
  using L = Layout<Product, Across>;
  constexpr int shared_bytes = sizeof(typename L::Shared);
  const Index tiles_down = ceil_div(plan.rows.size, L::rows);
  const Index tiles_across = ceil_div(plan.columns.size, L::columns);
  const Index tiles = plan.batch.size * tiles_down * tiles_across;
  const Index steps = ceil_div(plan.terms.size, L::depth);
  const Index slots =
      queue.multiprocessors * std::clamp(queue.shared_memory / (shared_bytes + 512), 1, Product::resident);
  const Index parts = best_parts(tiles, steps, slots);
  if (std::max(tiles * parts, steps / parts) >= INT_MAX)
    throw InvalidArgument("the contraction is too large for one GPU launch");
  sum_in_parts(queue, plan, parts, [&](const Sums& sums) {
    const Problem problem{.sums = sums,
                          .a = reading_of(plan, plan.rows, &Plan::Offsets::a),
                          .b = reading_of(plan, plan.columns, &Plan::Offsets::b),
                          .paired_out = parts == 1 && plan.has_runs(plan.columns, &Plan::Offsets::out, 2),
                          .tiles_across = tiles_across,
                          .tiles_down = tiles_down,
                          .parts = parts,
                          .jobs = static_cast<unsigned>(tiles * parts),
                          .steps = static_cast<int>(ceil_div(steps, parts))};
    launch(queue, multiply_gathered<Product, Across>, {std::min(tiles * parts, slots), threads, shared_bytes}, plan,
           problem);
  });
}

}  // namespace

bool can_split_products() {
  // Where the instructions are missing the kernel is empty, and has too few registers for its sums.
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, multiply_gathered<SplitProduct<8>, 1>), "describe a kernel");
  return attributes.numRegs > 64;
}

void contract_tiles(const Queue& queue, const ContractionPlan& plan, bool split) {
  const Index columns = plan.columns.size;
  const bool short_tiles = plan.rows.size <= 64;
  if (split) return columns <= 32 ? run<SplitProduct<4>, 1>(queue, plan) : run<SplitProduct<8>, 1>(queue, plan);
  with_type(plan.dtype, [&](auto element) {
    using T = decltype(element);
    if (columns <= 16) return run<WideProduct<T, 1, 2>, 1>(queue, plan);
    if (columns <= 32) return run<WideProduct<T, 1, 4>, 1>(queue, plan);
    if constexpr (!complex_type<T>) {
      const Index tiles = plan.batch.size * ceil_div(plan.rows.size, 128) * ceil_div(columns, 64);
      const bool fills_gpu = tiles * ceil_div(plan.terms.size, 256) >= queue.multiprocessors;
      if (!short_tiles && fills_gpu) return run<WideProduct<T, 2, 4>, 2>(queue, plan);
    }
    run<WideProduct<T, 1, 4>, 2>(queue, plan);
  });
}

}  // namespace tenfold::cuda::kernels
