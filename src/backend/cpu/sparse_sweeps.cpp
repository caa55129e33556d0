#include <algorithm>
#include <atomic>
#include <cmath>
#include <vector>

#include "backend/cpu/elements.hpp"
#include "backend/cpu/sparse_operations.hpp"
#include "backend/cpu/threads.hpp"

namespace tenfold::cpu {
namespace {

using namespace sparse;

using Eight = float __attribute__((vector_size(32)));
constexpr int most_parts = max_core_rank / 8;
constexpr int entries_ahead = 8;

[[gnu::always_inline]] inline Eight* parts_of_row(float* row) { return reinterpret_cast<Eight*>(row + Column::cache); }

[[gnu::always_inline]] inline float total(Eight v) {
  return ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));
}

/// Walks a piece. For each fibre it puts the product of the middle rows in `shared`, and calls begin(), then
/// entry(the leaf's index, its row, the value less all biases) for each entry, then end(the fibre's number).
template <typename Begin, typename Entry, typename End>
[[gnu::always_inline]] inline void walk(const Sweep& sweep, const Piece& piece, int parts, Eight* shared,
                                        const Begin& begin, const Entry& entry, const End& end) {
  const Fibres& fibres = sweep.fibres;
  const int leaf_level = fibres.order - 1;
  const auto prefetch = [&](int level, Index index) {
    const float* row = sweep.tables.row(level, index);
    for (int part = 0; part <= parts; part += 2) __builtin_prefetch(row + 8 * part);
    __builtin_prefetch(row + 8 * parts);
  };
  for (Index next = piece.begin, fibre = fibres.fibre_of(next); next < piece.end; ++fibre) {
    float biases = sweep.tables.row(0, piece.row)[Column::bias];
    for (int part = 0; part < parts; ++part) shared[part] = Eight{} + 1;
    for (int level = 1; level < leaf_level; ++level) {
      prefetch(level, fibres.middle(level, std::min(fibre + entries_ahead, fibres.fibre_count - 1)));
      float* row = sweep.tables.row(level, fibres.middle(level, fibre));
      biases += row[Column::bias];
      for (int part = 0; part < parts; ++part) shared[part] *= parts_of_row(row)[part];
    }
    begin();
    for (const Index first = next; next < piece.end && (next == first || !fibres.starts_fibre(next)); ++next) {
      prefetch(leaf_level, fibres.leaves[std::min(next + entries_ahead, sweep.entry_count - 1)] & ~Fibres::held_out);
      if (sweep.skips_held_out && fibres.leaves[next] >= Fibres::held_out) continue;
      const Index leaf = fibres.leaves[next] & ~Fibres::held_out;
      float* row = sweep.tables.row(leaf_level, leaf);
      entry(leaf, parts_of_row(row), fibres.values[next] - biases - row[Column::bias]);
    }
    end(fibre);
  }
}

/// Adds the outer products of a block of features to the upper triangle of a system, eight by eight.
[[gnu::always_inline]] inline void add_products(const Eight* features, int count, int parts, int rank, double* system) {
  for (int down = 0; down < parts; ++down) {
    for (int across = down; across < parts; ++across) {
      Eight sums[8] = {};
      for (const Eight* z = features; z < features + count * parts; z += parts) {
#pragma GCC unroll 8
        for (int i = 0; i < 8; ++i) sums[i] += reinterpret_cast<const float*>(z + down)[i] * z[across];
      }
      for (int i = 0; i < std::min(8, rank - 8 * down); ++i) {
        double* line = system + (1 + 8 * down + i) * system_width(rank) + 1 + 8 * across;
        for (int j = 0; j < std::min(8, rank - 8 * across); ++j) line[j] += sums[i][j];
      }
    }
  }
}

/// Fills the upper triangle and the last column of the system, and returns the squared residuals.
TENFOLD_VECTORISED double gather_system(const Sweep& sweep, const Piece& piece, double* system) {
  constexpr int block = 128;
  constexpr int most = max_least_squares_rank / 8;
  const int rank = sweep.tables.rank;
  const int parts = padded_rank(rank) / 8;
  const Eight* root = parts_of_row(sweep.tables.row(0, piece.row));
  Eight features[block * most];
  Eight shared[most];
  Eight sums[most] = {};
  Eight weighted[most] = {};
  double squares = 0;
  double residuals = 0;
  int count = 0;
  std::fill_n(system, system_size(rank), 0);
  const auto entry = [&](Index, const Eight* leaf, float target) __attribute__((always_inline)) {
    Eight* z = features + count % block * parts;
    Eight dot{};
    for (int part = 0; part < parts; ++part) dot += (z[part] = shared[part] * leaf[part]) * root[part];
    const float residual = target - total(dot);
    for (int part = 0; part < parts; ++part) {
      sums[part] += z[part];
      weighted[part] += residual * z[part];
    }
    residuals += residual;
    squares += residual * residual;
    if (++count % block == 0) add_products(features, block, parts, rank, system);
  };
  walk(sweep, piece, parts, shared, [] {}, entry, [](Index) {});
  add_products(features, count % block, parts, rank, system);
  system[0] = count;
  system[rank + 1] = residuals;
  for (int r = 0; r < rank; ++r) {
    system[1 + r] = sums[r / 8][r % 8];
    system[(1 + r) * system_width(rank) + rank + 1] = weighted[r / 8][r % 8];
  }
  return squares;
}

[[gnu::flatten]] TENFOLD_VECTORISED void solve(const Sweep& sweep, int row, const Penalty& penalty, double* system) {
  solve_row<1>(system, sweep.tables.row(0, row), sweep.tables.rank, penalty, 0, [] {});
}

/// Returns the squared residuals.
TENFOLD_VECTORISED double add_piece(const Sweep& sweep, const Piece& piece, const Tables& gradients) {
  const Fibres& fibres = sweep.fibres;
  const int leaf_level = fibres.order - 1;
  const int parts = padded_rank(sweep.tables.rank) / 8;
  const Eight* root = parts_of_row(sweep.tables.row(0, piece.row));
  Eight shared[most_parts];
  Eight of_fibre[most_parts];
  Eight of_root[most_parts];
  std::fill_n(of_root, parts, Eight{});
  float fibre_residuals = 0;
  float residuals = 0;
  double squares = 0;
  const auto begin = [&]() __attribute__((always_inline)) {
    fibre_residuals = 0;
    for (int part = 0; part < parts; ++part) {
      shared[part] *= root[part];
      of_fibre[part] = Eight{};
    }
  };
  const auto entry = [&](Index index, const Eight* leaf, float target) __attribute__((always_inline)) {
    Eight dot{};
    for (int part = 0; part < parts; ++part) dot += shared[part] * leaf[part];
    const float residual = target - total(dot);
    float* gradient = gradients.row(leaf_level, index);
    gradient[Column::bias] += residual;
    for (int part = 0; part < parts; ++part) {
      parts_of_row(gradient)[part] += residual * shared[part];
      of_fibre[part] += residual * leaf[part];
    }
    fibre_residuals += residual;
    squares += residual * residual;
  };
  const auto end = [&](Index fibre) __attribute__((always_inline)) {
    const Eight* rows[max_order];
    Eight* sums[max_order];
    for (int level = 1; level < leaf_level; ++level) {
      rows[level] = parts_of_row(sweep.tables.row(level, fibres.middle(level, fibre)));
      float* gradient = gradients.row(level, fibres.middle(level, fibre));
      gradient[Column::bias] += fibre_residuals;
      sums[level] = parts_of_row(gradient);
    }
    residuals += fibre_residuals;
    for (int part = 0; part < parts; ++part) {
      Eight above[max_order];
      above[1] = root[part];
      for (int level = 2; level < leaf_level; ++level) above[level] = above[level - 1] * rows[level - 1][part];
      Eight below = of_fibre[part];
      for (int level = leaf_level - 1; level > 0; --level) {
        sums[level][part] += above[level] * below;
        below *= rows[level][part];
      }
      of_root[part] += below;
    }
  };
  walk(sweep, piece, parts, shared, begin, entry, end);
  float* gradient = gradients.row(0, piece.row) + Column::bias;
  for (int k = 0; k <= sweep.tables.rank; ++k) {
    const float term = k == 0 ? residuals : of_root[(k - 1) / 8][(k - 1) % 8];
    piece.share < 0 ? gradient[k] += term : std::atomic_ref(gradient[k]).fetch_add(term, std::memory_order_relaxed);
  }
  return squares;
}

}  // namespace

void SparseOperations::solve_rows(const Sweep& sweep, const Penalty& penalty) {
  const int size = system_size(sweep.tables.rank);
  const Tensor shares = backend_.allocate({sweep.share_count, size}, DType::float32);
  auto* partial = shares.data<float>();
  const auto work = static_cast<double>(sweep.entry_count * size);
  parallel_for(backend_.monitor(), sweep.piece_count, work, [&](Index number) {
    const Piece& piece = sweep.pieces[number];
    double system[system_size(max_least_squares_rank)];
    sweep.residual_norms[number] = static_cast<float>(std::sqrt(gather_system(sweep, piece, system)));
    piece.share < 0 ? solve(sweep, piece.row, penalty, system)
                    : convert(system, partial + Index{piece.share} * size, size);
  });
  parallel_for(backend_.monitor(), sweep.heavy_count, static_cast<double>(shares.size()), [&](Index number) {
    const auto [row, first, count] = sweep.heavy[number];
    std::vector<double> system(size);
    for (Index share = first; share < first + count; ++share) {
      for (int i = 0; i < size; ++i) system[i] += partial[share * size + i];
    }
    solve(sweep, row, penalty, system.data());
  });
}

int SparseOperations::gradient_copies(Index table_bytes, Index entries, Index /*most_in_a_row*/) const {
  const Index room = std::max(Index{256} << 20U, 8 * entries);
  return static_cast<int>(std::clamp<Index>(room / table_bytes, 1, thread_count()));
}

/// Each thread has a copy of its own, except of the root, whose rows only heavy slices share.
void SparseOperations::add_gradients(const Sweep& sweep, const Gradients& gradients, int batch, int batches) {
  const int threads = *std::min_element(gradients.copies + 1, gradients.copies + sweep.fibres.order);
  const auto work = static_cast<double>(sweep.entry_count * sweep.tables.rank) / batches;
  parallel_for(backend_.monitor(), threads, work, [&](Index thread) {
    const Tables own = gradients.copy(thread, sweep.fibres.order);
    // Threads take runs of pieces, so that they seldom meet in a heavy slice.
    const Index run = Index{16} * batches;
    for (Index first = batch + thread * run; first < sweep.piece_count; first += threads * run) {
      for (Index number = first; number < std::min(first + run, sweep.piece_count); number += batches) {
        sweep.residual_norms[number] = static_cast<float>(std::sqrt(add_piece(sweep, sweep.pieces[number], own)));
      }
    }
  });
}

}  // namespace tenfold::cpu
