// A warp sums the normal equations of one piece on the tensor cores, 8 entries at a time, straight from the rows that
// it gathers. With g = lane / 4 and t = lane % 4, a lane holds features 2g and 2g + 1, of each 16, of entries t mod 4.

#include "backend/cuda/kernels/mma.cuh"
#include "backend/cuda/kernels/sparse_entry.cuh"
#include "backend/cuda/kernels/sparse_operations.hpp"

namespace tenfold::cuda::kernels {
namespace {

using namespace sparse;

/// Given each lane's term of 8 sums over g, returns sum number g.
__device__ float transposed_sums(float (&terms)[8]) {
#pragma unroll
  for (int half = 4; half > 0; half /= 2) {
    const bool upper = (threadIdx.x & (4 * half)) != 0;
#pragma unroll
    for (int i = 0; i < half; ++i) {
      terms[i] = (upper ? terms[i + half] : terms[i]) +
                 __shfl_xor_sync(all_lanes, upper ? terms[i] : terms[i + half], 4 * half);
    }
  }
  return terms[0];
}

template <int Tiles>
struct NormalEquations {
  /// Adds entries 8 step to 8 step + 7.
  __device__ void add(const float2 (&z)[8][Tiles], float residual, int step) {
    const int lane = threadIdx.x % 32;
    unsigned a[Tiles][4];
    unsigned extra[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float e = __shfl_sync(all_lanes, residual, 8 * step + 4 * half + lane % 4);
      extra[half] = to_tf32(lane < 4 ? 1.0F : e);
#pragma unroll
      for (int tile = 0; tile < Tiles; ++tile) {
        a[tile][2 * half] = to_tf32(z[2 * step + half][tile].x);
        a[tile][2 * half + 1] = to_tf32(z[2 * step + half][tile].y);
      }
    }
#pragma unroll
    for (int down = 0; down < Tiles; ++down) {
      mma_tf32(sums[down], a[down], extra);
#pragma unroll
      for (int across = down; across < Tiles; ++across) {
        mma_tf32(gram[down][across][0], a[down], {a[across][0], a[across][2]});
        mma_tf32(gram[down][across][1], a[down], {a[across][1], a[across][3]});
      }
    }
  }

  /// Writes the first row, the last column, and the tiles on and above the diagonal.
  __device__ void write(double* system, int rank) const {
    const int g = threadIdx.x % 32 / 4;
    const int t = threadIdx.x % 4;
#pragma unroll
    for (int down = 0; down < Tiles; ++down) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int row = 16 * down + 2 * g + i / 2;
        if (row >= rank) continue;
        double* line = system + (1 + row) * system_width(rank);
        if (t == 0) (i % 2 == 0 ? system[1 + row] : line[rank + 1]) = sums[down][i];
#pragma unroll
        for (int across = down; across < Tiles; ++across) {
#pragma unroll
          for (int odd = 0; odd < 2; ++odd) {
            const int column = 16 * across + 4 * t + 2 * (i % 2) + odd;
            if (column < rank) line[1 + column] = gram[down][across][odd][i];
          }
        }
      }
    }
  }

  float gram[Tiles][Tiles][2][4] = {};

  /// Σ z in column 0, and Σ z e in the others.
  float sums[Tiles][4] = {};
};

template <int Tiles>
__global__ void __launch_bounds__(64, Tiles == 1 ? 12 : 1)
    solve_pieces(const __grid_constant__ Sweep sweep, Penalty penalty, float* shares) {
  extern __shared__ double systems[];
  const Index number = thread_index() / 32;
  if (number >= sweep.piece_count) return;
  const Piece piece = sweep.pieces[number];
  const int lane = threadIdx.x % 32;
  const int rank = sweep.tables.rank;
  const unsigned row_bytes = table_width(rank) * sizeof(float);
  float* root = sweep.tables.row(0, piece.row);
  const float root_bias = root[Column::bias];
  // Lanes beyond the rank read the first features, and weigh them by 0.
  bool in_rank[Tiles];
  int columns[Tiles];
  float2 own[Tiles];
#pragma unroll
  for (int tile = 0; tile < Tiles; ++tile) {
    in_rank[tile] = 16 * tile + 2 * (lane / 4) < rank;
    columns[tile] = Column::cache + (in_rank[tile] ? 16 * tile + 2 * (lane / 4) : 0);
    own[tile] = *reinterpret_cast<const float2*>(root + columns[tile]);
  }

  NormalEquations<Tiles> equations;
  int count = 0;
  float residuals = 0;
  float squares = 0;
  LaneEntry next(sweep, piece, piece.begin);
  for (Index first = piece.begin; first < piece.end; first += 32) {
    const LaneEntry entry = next;
    next = LaneEntry(sweep, piece, first + 32);
    const unsigned counted = __ballot_sync(all_lanes, entry.counts());
    float2 z[8][Tiles];
#pragma unroll
    for (int i = 0; i < 8 * Tiles; ++i) {
      const float weight = in_rank[i % Tiles] && (counted >> (4 * (i / Tiles) + lane % 4)) % 2 == 1 ? 1.0F : 0.0F;
      z[i / Tiles][i % Tiles] = make_float2(weight, weight);
    }
    float residual = entry.value - root_bias;
    int coming = entry.leaf();
#pragma unroll 1
    for (int level = sweep.fibres.order - 1; level > 0; --level) {
      const unsigned index = coming;
      if (level > 1) coming = entry.middle(sweep.fibres, level - 1);
      const auto at = [&](int column, unsigned row) {
        return reinterpret_cast<const char*>(sweep.tables.of_level[level] + column) + std::size_t{row} * row_bytes;
      };
      const float bias = __ldg(reinterpret_cast<const float*>(at(Column::bias, index)));
      unsigned rows[8];
#pragma unroll
      for (int j = 0; j < 8; ++j) rows[j] = __shfl_sync(all_lanes, index, 4 * j + lane % 4);
#pragma unroll
      for (int tile = 0; tile < Tiles; ++tile) {
        float2 factors[8];
#pragma unroll
        for (int j = 0; j < 8; ++j) factors[j] = __ldg(reinterpret_cast<const float2*>(at(columns[tile], rows[j])));
#pragma unroll
        for (int j = 0; j < 8; ++j) z[j][tile] = {z[j][tile].x * factors[j].x, z[j][tile].y * factors[j].y};
      }
      residual -= bias;
    }
    float dots[8] = {};
#pragma unroll
    for (int i = 0; i < 8 * Tiles; ++i) {
      dots[i / Tiles] += z[i / Tiles][i % Tiles].x * own[i % Tiles].x + z[i / Tiles][i % Tiles].y * own[i % Tiles].y;
    }
    residual -= transposed_sums(dots);
    if (!entry.counts()) residual = 0;
    count += __popc(counted);
    residuals += residual;
    squares += residual * residual;
#pragma unroll
    for (int step = 0; step < 4; ++step) equations.add(z, residual, step);
  }

  const int size = system_size(rank);
  double* system = systems + threadIdx.x / 32 * size;
  for (int i = lane; i < size; i += 32) system[i] = 0;
  __syncwarp();
  equations.write(system, rank);
  residuals = sum_over_lanes(residuals);
  squares = sum_over_lanes(squares);
  if (lane == 0) {
    system[0] = count;
    system[rank + 1] = residuals;
    sweep.residual_norms[number] = sqrtf(squares);
  }
  __syncwarp();
  if (piece.share < 0) return solve_row<32>(system, root, rank, penalty, lane, [] { __syncwarp(); });
  for (int i = lane; i < size; i += 32) shares[Index{piece.share} * size + i] = static_cast<float>(system[i]);
}

/// A block adds up the shares of one heavy slice, in order, and its first warp solves.
__global__ void solve_heavy(const __grid_constant__ Sweep sweep, Penalty penalty, const float* shares) {
  extern __shared__ double systems[];
  const HeavySlice slice = sweep.heavy[blockIdx.x];
  const int size = system_size(sweep.tables.rank);
  for (int i = threadIdx.x; i < size; i += blockDim.x) {
    double sum = 0;
#pragma unroll 16
    for (int share = 0; share < slice.shares; ++share) sum += shares[Index{slice.first_share + share} * size + i];
    systems[i] = sum;
  }
  __syncthreads();
  if (threadIdx.x >= 32) return;
  solve_row<32>(systems, sweep.tables.row(0, slice.row), sweep.tables.rank, penalty, threadIdx.x, [] { __syncwarp(); });
}

}  // namespace

void SparseOperations::solve_rows(const Sweep& sweep, const Penalty& penalty) {
  const int rank = sweep.tables.rank;
  const int bytes = system_size(rank) * static_cast<int>(sizeof(double));
  const Tensor shares = queue_.backend.allocate({sweep.share_count, system_size(rank)}, DType::float32);
  const auto kernel = rank <= 16 ? solve_pieces<1> : rank <= 32 ? solve_pieces<2> : solve_pieces<4>;
  launch(queue_, kernel, {ceil_div(sweep.piece_count, 2), 64, 2 * bytes}, sweep, penalty, shares.data<float>());
  if (sweep.heavy_count > 0)
    launch(queue_, solve_heavy, {sweep.heavy_count, 320, bytes}, sweep, penalty, shares.data<float>());
}

}  // namespace tenfold::cuda::kernels
