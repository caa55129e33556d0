// A float32 contraction in halves. The smaller operand is packed beforehand, and streams through shared memory. The
// larger goes from where it lies straight to registers, one step ahead of the arithmetic.
//
// Tensor cores give a thread two neighbours of each eight terms or columns, and rows eight apart. All three indices
// are renumbered so that these are four neighbouring terms or columns, and two neighbouring rows.

#include "backend/cuda/kernels/contraction.cuh"
#include "backend/cuda/kernels/half_tiles.cuh"
#include "backend/cuda/kernels/packet_ring.cuh"

namespace tenfold::cuda::kernels {
namespace {

using Plan = ContractionPlan;

/// Marks a column that is past the edge.
constexpr int absent = -1;

constexpr int most_groups(int columns) { return columns > 64 ? 2 : 3; }

/// The term or column at a place of a tile.
__device__ int index_at(int place) { return (place & ~14) | (place & 6) << 1 | (place & 8) >> 2; }

/// One step of one tile of columns.
template <int Columns, int Planes>
struct Packet {
  HalfTile<Columns, Planes> tile;
  float scales[Columns];

  /// Where the columns lie in the result, and the terms in the larger operand. A term past the edge is term 0 again,
  /// which meets zeros.
  int columns[Columns];
  int terms[tile_side];

  /// The scale of all columns if they are of like size, or else 0.
  float common_scale;
};

/// Along which index a thread's entries of a tensor are contiguous and aligned.
enum class Runs : std::uint8_t { none, row_pairs, quads };

/// Jobs are numbered by (matrix, part, row, column), and packets by (matrix, column, part, step).
struct Problem {
  Sums sums;
  Divisor tiles_across, tiles_down, parts, steps_in_all;
  unsigned jobs;
  int steps;
  Runs a, out;
  bool b_along_terms;
};

template <int Columns, int Planes>
__global__ void __launch_bounds__(256)
    pack_columns(const __grid_constant__ Plan plan, const __grid_constant__ Problem problem,
                 Packet<Columns, Planes>* packets) {
  __shared__ float values[Columns][tile_side + 1];
  __shared__ Index offsets[Columns + tile_side];
  Packet<Columns, Planes>& packet = packets[blockIdx.x];
  Index matrix = blockIdx.x;
  const Index first_term = problem.steps_in_all.split(matrix) * tile_side;
  const Index first_column = problem.tiles_across.split(matrix) * Columns;
  const auto terms = static_cast<int>(max(min(Index{tile_side}, plan.terms.size - first_term), Index{0}));
  const auto columns = static_cast<int>(min(Index{Columns}, plan.columns.size - first_column));
  if (const int i = threadIdx.x; i < Columns) {
    const Plan::Offsets column = plan.offsets(plan.columns, i < columns ? first_column + i : 0);
    offsets[i] = column.b + plan.offsets(plan.batch, matrix).b;
    packet.columns[i] = i < columns ? static_cast<int>(column.out) : absent;
  } else if (const int k = i - Columns; k < tile_side) {
    const Plan::Offsets term = plan.offsets(plan.terms, k < terms ? first_term + k : 0);
    offsets[i] = term.b;
    packet.terms[k] = static_cast<int>(term.a);
  }
  __syncthreads();

  constexpr int share = Columns * tile_side / 256;
  const auto each_entry = [&](const auto& body) {
#pragma unroll
    for (int k = 0; k < share; ++k) {
      const int i = 256 * k + threadIdx.x;
      body(k, problem.b_along_terms ? i / tile_side : i % Columns, problem.b_along_terms ? i % tile_side : i / Columns);
    }
  };
  float read[share];
  each_entry([&](int k, int column, int term) {
    const float* from = static_cast<const float*>(plan.b) + offsets[column] + offsets[Columns + term];
    read[k] = column < columns && term < terms ? __ldg(from) : 0;
  });
  each_entry([&](int k, int column, int term) { values[column][term] = read[k]; });
  __syncthreads();

  const int octet = threadIdx.x % 8;
  float runs[Columns / 32][8];
  float largest[Columns / 32] = {};
  float of_all = 0;
#pragma unroll
  for (int k = 0; k < Columns / 32; ++k) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      runs[k][i] = values[index_at(32 * k + threadIdx.x / 8)][index_at(8 * octet + i)];
      largest[k] = fmaxf(largest[k], fabsf(runs[k][i]));
    }
    largest[k] = group_largest<8>(largest[k]);
    of_all = fmaxf(of_all, largest[k]);
  }
  of_all = block_largest(of_all);
  bool alike = true;
#pragma unroll
  for (const float own : largest) alike = alike && (own == 0 || own > of_all / 16);
  alike = __syncthreads_and(alike) != 0;
#pragma unroll
  for (int k = 0; k < Columns / 32; ++k) {
    const int line = 32 * k + threadIdx.x / 8;
    const HalfScale scale(alike ? of_all : largest[k]);
    packet.tile.store(line, octet, runs[k], scale.up);
    if (octet == 0) packet.scales[index_at(line)] = scale.down;
  }
  if (threadIdx.x == 0) packet.common_scale = alike ? HalfScale(of_all).down : 0;
}

struct Job {
  __device__ Job(const Problem& problem, unsigned number) : matrix(number) {
    column = problem.tiles_across.split(matrix);
    row = problem.tiles_down.split(matrix);
    part = problem.parts.split(matrix);
  }

  __device__ Index first_packet(const Problem& problem) const {
    return ((matrix * problem.tiles_across + column) * problem.parts + part) * problem.steps;
  }

  Index matrix, part, row, column;
};

/// Where a thread's two rows of a job lie. One past the edge reads row 0, and is not stored.
struct Rows {
  __device__ Rows(const Plan& plan, const Problem& problem, unsigned number) {
    const Job job(problem, number);
    const Plan::Offsets entry = plan.offsets(plan.batch, job.matrix);
    const Index first = job.row * (blockDim.x / 2) + threadIdx.x / 4 * 2;
    part = static_cast<unsigned>(job.part);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const Plan::Offsets row = plan.offsets(plan.rows, first + i < plan.rows.size ? first + i : 0);
      a[i] = static_cast<const float*>(plan.a) + entry.a + row.a;
      out[i] = first + i < plan.rows.size ? static_cast<float*>(plan.out) + entry.out + row.out : nullptr;
    }
  }

  const float* a[2];
  float* out[2];
  unsigned part;
};

/// The thread's four of a packet's list of sixteen.
template <typename Four, typename T>
__device__ Four own_four(const T* list, int sixteen) {
  return reinterpret_cast<const Four*>(list)[4 * sixteen + threadIdx.x % 4];
}

/// A thread's entries of one step, in the order in which they arrive, so that nothing need wait for them to move them.
struct Entries {
  __device__ void load(const Rows& rows, const int* terms, Runs runs) {
    const auto each_term = [&](const auto& body) {
#pragma unroll
      for (int q = 0; q < 4; ++q) {
        const int4 four = own_four<int4>(terms, q);
        const int offsets[] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (int i = 0; i < 4; ++i) body(values[q], i, offsets[i]);
      }
    };
    if (runs == Runs::quads) {
      each_term([&](float* to, int i, int offset) {
        for (int row = 0; i == 0 && row < 2; ++row) read<float4>(to + 4 * row, rows.a[row] + offset);
      });
    } else if (runs == Runs::row_pairs) {
      each_term([&](float* to, int i, int offset) { read<float2>(to + 2 * i, rows.a[0] + offset); });
    } else {
      each_term([&](float* to, int i, int offset) {
        for (int row = 0; row < 2; ++row) read<float>(to + 4 * row + i, rows.a[row] + offset);
      });
    }
  }

  template <int Planes>
  __device__ void split(HalfRows<Planes>& halves, Runs runs) const {
    if (runs == Runs::row_pairs) {
      halves.assign([&](int strip, int i) { return values[strip / 2][strip % 2 * 4 + i % 2 * 2 + i / 2]; });
    } else {
      halves.assign([&](int strip, int i) { return values[strip / 2][i / 2 * 4 + strip % 2 * 2 + i % 2]; });
    }
  }

  template <typename Vector>
  static __device__ void read(float* to, const float* from) {
    const Vector vector = __ldg(reinterpret_cast<const Vector*>(from));
    memcpy(to, &vector, sizeof vector);
  }

  float values[4][8];
};

template <int Strips>
__device__ void store_sums(const float (&sums)[Strips][4], const Plan& plan, const Problem& problem, const Rows& rows,
                           const int* columns) {
  const auto each_column = [&](const auto& body) {
#pragma unroll
    for (int q = 0; q < Strips / 2; ++q) {
      const int4 four = own_four<int4>(columns, q);
      const int offsets[] = {four.x, four.y, four.z, four.w};
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const auto sum = [&](int row, int column) { return sums[2 * q + column / 2][2 * row + column % 2]; };
        if (rows.out[i / 4] != nullptr && offsets[i % 4] != absent) body(i / 4, i % 4, offsets[i % 4], sum);
      }
    }
  };
  if (problem.out == Runs::quads) {
    each_column([&](int row, int i, int offset, const auto& sum) {
      if (i == 0)
        *reinterpret_cast<float4*>(rows.out[row] + offset) = {sum(row, 0), sum(row, 1), sum(row, 2), sum(row, 3)};
    });
  } else if (problem.out == Runs::row_pairs) {
    each_column([&](int row, int i, int offset, const auto& sum) {
      if (row == 0) *reinterpret_cast<float2*>(rows.out[0] + offset) = {sum(0, i), sum(1, i)};
    });
  } else if (problem.sums.parts == 1) {
    each_column([&](int row, int i, int offset, const auto& sum) { rows.out[row][offset] = sum(row, i); });
  } else {
    double* partial = static_cast<double*>(problem.sums.partial) + rows.part * problem.sums.size;
    each_column([&](int row, int i, int offset, const auto& sum) {
      partial[rows.out[row] - static_cast<float*>(plan.out) + offset] = sum(row, i);
    });
  }
}

template <int Columns, int Planes>
using Ring = PacketRing<Packet<Columns, Planes>, 5>;

template <int Columns, int Planes>
__global__ void __launch_bounds__(most_groups(Columns) * group_threads, 1)
    multiply_halves(const __grid_constant__ Plan plan, const __grid_constant__ Problem problem,
                    const Packet<Columns, Planes>* packets) {
  if constexpr (has_group_mma) {
    auto& ring = aligned_shared<Ring<Columns, Planes>>();
    auto fill = [&, job = blockIdx.x, filled = 0U, step = 0, first = packets]() mutable {
      if (threadIdx.x == 0 && job < problem.jobs) {
        if (step == 0) first = packets + Job(problem, job).first_packet(problem);
        ring.fill(filled++, first + step);
        step = step + 1 == problem.steps ? 0 : step + 1;
        if (step == 0) job += gridDim.x;
      }
      __syncwarp();
    };
    if (threadIdx.x == 0) ring.start();
#pragma unroll 1
    for (int i = 0; i < ring.lead; ++i) fill();
    __syncthreads();

    Rows ahead(plan, problem, blockIdx.x);
    Entries entries;
    entries.load(ahead, ring.await(0).terms, problem.a);
    unsigned number = 0;
    for (unsigned job = blockIdx.x; job < problem.jobs; job += gridDim.x) {
      const Rows rows = ahead;
      float sums[Columns / 8][4] = {};
#pragma unroll 1
      for (int left = problem.steps; left > 0; --left, ++number) {
        HalfRows<Planes> halves;
        entries.split(halves, problem.a);
        const bool more_jobs = job + gridDim.x < problem.jobs;
        if (left == 1 && more_jobs) ahead = Rows(plan, problem, job + gridDim.x);
        if (left > 1 || more_jobs) entries.load(ahead, ring.await(number + 1).terms, problem.a);

        const auto& packet = ring.await(number);
        float inner[Columns / 8][4];
        const float common_scale = packet.common_scale;
        halves.template multiply<false>(packet.tile, inner);
        fill();
        await_group_mma(inner);
        if (common_scale == 0) {
#pragma unroll
          for (int i = 0; i < Columns / 2; ++i)
            inner[i / 4][i % 4] *= packet.scales[i / 8 * 16 + threadIdx.x % 4 * 4 + i / 4 % 2 * 2 + i % 2];
        }
        halves.add_product(sums, inner, common_scale == 0 ? 1 : common_scale);
        if (left == 1) store_sums(sums, plan, problem, rows, packet.columns);
        ring.release(number);
      }
    }
  }
}

Runs runs_of(const Plan& plan, const Plan::Group& across, Plan::Member tensor) {
  if (plan.has_runs(across, tensor, 4)) return Runs::quads;
  return plan.has_runs(plan.rows, tensor, 2) ? Runs::row_pairs : Runs::none;
}

template <int Columns, int Planes>
void run(const Queue& queue, const Plan& plan) {
  // The taller tile is used unless it would be a quarter empty.
  const auto padded = [&](Index groups) { return round_up(plan.rows.size, groups * tile_side); };
  const int groups = most_groups(Columns) == 3 && 4 * padded(3) <= 5 * padded(2) ? 3 : 2;
  const Index tiles_down = ceil_div(plan.rows.size, Index{groups} * tile_side);
  const Index tiles_across = ceil_div(plan.columns.size, Columns);
  const Index tiles = plan.batch.size * tiles_down * tiles_across;
  const Index parts = best_parts(tiles, ceil_div(plan.terms.size, tile_side), queue.multiprocessors);
  const Index steps = ceil_div(plan.terms.size, tile_side * parts);
  const Index count = plan.batch.size * tiles_across * parts * steps;
  if (std::max(tiles * parts, tiles * parts * steps / queue.multiprocessors) >= INT_MAX)
    throw InvalidArgument("the contraction is too large for one GPU launch");
  const RawTensor memory = queue.backend.allocate_raw({count, sizeof(Packet<Columns, Planes>)}, 1);
  auto* packets = static_cast<Packet<Columns, Planes>*>(memory.data());
  sum_in_parts(queue, plan, parts, [&](const Sums& sums) {
    const Problem problem{.sums = sums,
                          .tiles_across = tiles_across,
                          .tiles_down = tiles_down,
                          .parts = parts,
                          .steps_in_all = parts * steps,
                          .jobs = static_cast<unsigned>(tiles * parts),
                          .steps = static_cast<int>(steps),
                          .a = runs_of(plan, plan.terms, &Plan::Offsets::a),
                          .out = parts == 1 ? runs_of(plan, plan.columns, &Plan::Offsets::out) : Runs::none,
                          .b_along_terms = plan.cache_lines(plan.terms, &Plan::Offsets::b) <=
                                           plan.cache_lines(plan.columns, &Plan::Offsets::b)};
    launch(queue, pack_columns<Columns, Planes>, {count}, plan, problem, packets);
    const Grid grid{std::min<Index>(tiles * parts, queue.multiprocessors), groups * group_threads,
                    aligned_shared_bytes<Ring<Columns, Planes>>};
    launch(queue, multiply_halves<Columns, Planes>, grid, plan, problem, packets);
  });
}

template <int Planes>
void run(const Queue& queue, const Plan& plan) {
  const Index columns = plan.columns.size;
  if (columns <= 32) return run<32, Planes>(queue, plan);
  4 * round_up(columns, 128) <= 5 * round_up(columns, 64) ? run<128, Planes>(queue, plan)
                                                          : run<64, Planes>(queue, plan);
}

/// Whether the group's offsets in the tensor fit a packet.
bool is_near(const Plan& plan, const Plan::Group& group, Plan::Member tensor) {
  for (int i = group.first; i < group.first + group.count; ++i) {
    if (plan.modes[i].strides.*tensor < 0) return false;
  }
  return plan.offsets(group, group.size - 1).*tensor < INT_MAX;
}

}  // namespace

bool try_contract_halves(const Queue& queue, const ContractionPlan& plan, Precision precision) {
  if (!is_near(plan, plan.terms, &Plan::Offsets::a) || !is_near(plan, plan.columns, &Plan::Offsets::out)) return false;
  precision == Precision::reduced ? run<1>(queue, plan) : run<2>(queue, plan);
  return true;
}

}  // namespace tenfold::cuda::kernels
