// A warp takes one piece, 32 entries at a time. A team of lanes holds one row, four numbers in each lane, and goes
// through the entries that its lanes loaded. The root's row and gradient stay in registers for the whole piece, and
// the middle levels' for a fibre.

#include <bit>

#include "backend/cuda/kernels/sparse_entry.cuh"
#include "backend/cuda/kernels/sparse_operations.hpp"
#include "backend/cuda/kernels/sparse_quads.cuh"

namespace tenfold::cuda::kernels {
namespace {

using namespace sparse;

/// For up to `Middles` levels between the root and the leaf.
template <int Middles>
__global__ void __launch_bounds__(64)
    add_pieces(const __grid_constant__ Sweep sweep, const __grid_constant__ Gradients gradients, int batch, int batches,
               int team_size) {
  const Index number = batch + thread_index() / 32 * batches;
  if (number >= sweep.piece_count) return;
  const Piece piece = sweep.pieces[number];
  const int leaf_level = sweep.fibres.order - 1;
  const int member = threadIdx.x & (team_size - 1);
  const bool has_quad = 4 * member < sweep.tables.rank;
  const auto quad = [&](int level, int index) {
    return has_quad ? quad_of(sweep.tables.row(level, index), member) : float4{};
  };
  const auto gradient = [&](int level, int index) {
    return gradients.tables.row(level, (blockIdx.x & (gradients.copies[level] - 1)) * gradients.rows[level] + index);
  };
  const auto add = [&](int level, int index, float4 terms) {
    if (has_quad) add_quad(gradient(level, index), member, terms);
  };
  const auto for_middles = [&](const auto& visit) {
#pragma unroll
    for (int i = 0; i < Middles; ++i) {
      if (i + 1 < leaf_level) visit(i);
    }
  };

  const float4 root = quad(0, piece.row);
  const float root_bias = sweep.tables.row(0, piece.row)[Column::bias];
  float4 of_root{};
  float residuals = 0;
  float squares = 0;
  for (Index first = piece.begin; first < piece.end; first += 32) {
    const LaneEntry entry(sweep, piece, first);
    float target = entry.value - root_bias - sweep.tables.row(leaf_level, entry.leaf())[Column::bias];
    int own_indices[Middles] = {};
    for_middles([&](int i) {
      own_indices[i] = entry.middle(sweep.fibres, i + 1);
      target -= sweep.tables.row(i + 1, own_indices[i])[Column::bias];
    });
    const int team_start = threadIdx.x % 32 - member;
    const unsigned counted = __ballot_sync(all_lanes, entry.counts()) >> team_start;
    const int next_fibre = __shfl_down_sync(all_lanes, entry.fibre, 1);
    const unsigned ends = __ballot_sync(all_lanes, next_fibre != entry.fibre || member + 1 == team_size) >> team_start;

    float4 middles[Middles] = {};
    float4 shared{};
    float4 of_fibre{};
    float fibre_residuals = 0;
    float own_residual = 0;
    unsigned fibre_counts = 0;
    for (int turn = 0; turn < team_size; ++turn) {
      const int leaf_index = __shfl_sync(all_lanes, entry.leaf(), turn, team_size);
      const float4 leaf = quad(leaf_level, leaf_index);
      int indices[Middles] = {};
      for_middles([&](int i) { indices[i] = __shfl_sync(all_lanes, own_indices[i], turn, team_size); });
      if (turn == 0 || (ends >> (turn - 1)) % 2 == 1) {
        for_middles([&](int i) { middles[i] = quad(i + 1, indices[i]); });
        shared = root;
        for_middles([&](int i) { shared = shared * middles[i]; });
        of_fibre = {};
        fibre_residuals = 0;
        fibre_counts = 0;
      }
      const float residual =
          __shfl_sync(all_lanes, target, turn, team_size) - sum_over_lanes(dot(shared, leaf), 1, team_size);
      if ((counted >> turn) % 2 == 1) {
        add(leaf_level, leaf_index, residual * shared);
        of_fibre = of_fibre + residual * leaf;
        fibre_residuals += residual;
        fibre_counts = 1;
        if (member == turn) own_residual = residual;
      }
      if (((ends >> turn) & fibre_counts) == 0) continue;
      float4 above[Middles] = {root};
#pragma unroll
      for (int i = 1; i < Middles; ++i) above[i] = above[i - 1] * middles[i - 1];
#pragma unroll
      for (int i = Middles - 1; i >= 0; --i) {
        if (i + 1 >= leaf_level) continue;
        add(i + 1, indices[i], above[i] * of_fibre);
        if (member == 0) atomicAdd(gradient(i + 1, indices[i]) + Column::bias, fibre_residuals);
        of_fibre = of_fibre * middles[i];
      }
      of_root = of_root + of_fibre;
    }
    if (entry.counts()) atomicAdd(gradient(leaf_level, entry.leaf()) + Column::bias, own_residual);
    residuals += own_residual;
    squares += own_residual * own_residual;
  }

  of_root = {sum_over_lanes(of_root.x, team_size), sum_over_lanes(of_root.y, team_size),
             sum_over_lanes(of_root.z, team_size), sum_over_lanes(of_root.w, team_size)};
  residuals = sum_over_lanes(residuals);
  squares = sum_over_lanes(squares);
  if (threadIdx.x % 32 < team_size) add(0, piece.row, of_root);
  if (threadIdx.x % 32 == 0) {
    atomicAdd(gradient(0, piece.row) + Column::bias, residuals);
    sweep.residual_norms[number] = sqrtf(squares);
  }
}

}  // namespace

/// A power of two. Additions to one address take turns, so copies divide the busiest row's time, and each costs its
/// bytes.
int SparseOperations::gradient_copies(Index table_bytes, Index /*entries*/, Index most_in_a_row) const {
  const double best = std::sqrt(64 * static_cast<double>(most_in_a_row) / static_cast<double>(table_bytes));
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp(best, 1.0, 1024.0))));
}

void SparseOperations::add_gradients(const Sweep& sweep, const Gradients& gradients, int batch, int batches) {
  const int order = sweep.fibres.order;
  const auto kernel = order <= 3 ? add_pieces<1> : order <= 5 ? add_pieces<3> : add_pieces<max_order - 2>;
  launch(queue_, kernel, {ceil_div(sweep.piece_count, 2 * batches), 64}, sweep, gradients, batch, batches,
         team_for(sweep.tables.rank));
}

}  // namespace tenfold::cuda::kernels
