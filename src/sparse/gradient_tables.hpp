#pragma once

#include <algorithm>
#include <vector>

#include "sparse/fibre_index.hpp"

namespace tenfold::sparse {

/// The longest piece for a sweep of gradients, which needs many in every batch.
inline Index descent_piece(Index entries) { return std::clamp<Index>(entries >> 12U, 32, 384); }

/// Cleared gradients for each level of an index, as stacks of copies.
struct GradientTables {
  GradientTables(Session& session, const Entries& entries, const FibreIndex& index, int rank)
      : slice_starts(entries.order()) {
    places.tables.rank = rank;
    for (Index level = 0; level < entries.order(); ++level) {
      const Index mode = index.modes()[level];
      const Index rows = places.rows[level] = entries.rows[mode];
      const std::vector<int>& starts = slice_starts[mode] =
          level == 0 ? index.slice_starts() : Sorted(session, entries, {mode}).slice_starts;
      int most = 0;
      for (Index row = 0; row < rows; ++row) most = std::max(most, starts[row + 1] - starts[row]);
      places.copies[level] =
          level == 0 ? 1 : session.operations->gradient_copies(4 * rows * table_width(rank), entries.count(), most);
      of_level.push_back(session.call.zeros({places.copies[level], rows, table_width(rank)}, DType::float32));
      places.tables.of_level[level] = of_level[level].data<float>();
    }
  }

  std::vector<Tensor> of_level;
  Gradients places;

  /// By mode: the counts that the numbers of copies were chosen from.
  std::vector<std::vector<int>> slice_starts;
};

}  // namespace tenfold::sparse
