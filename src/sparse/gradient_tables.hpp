#pragma once

#include <algorithm>
#include <vector>

#include "sparse/fibre_index.hpp"

namespace tenfold::sparse {

/// The longest piece for a sweep of gradients, which needs many in every batch.
inline Index descent_piece(Index entries) { return std::clamp<Index>(entries >> 12U, 32, 512); }

/// Cleared gradients for each level of an index, as stacks of copies.
struct GradientTables {
  GradientTables(Session& session, const Entries& entries, const FibreIndex& index, int rank) {
    places.tables.rank = rank;
    for (Index level = 0; level < entries.order(); ++level) {
      const Index rows = places.rows[level] = entries.rows[index.modes()[level]];
      places.copies[level] = level == 0 ? 1 : session.operations->gradient_copies(rows, rank, entries.count());
      of_level.push_back(session.call.zeros({places.copies[level], rows, table_width(rank)}, DType::float32));
      places.tables.of_level[level] = of_level[level].data<float>();
    }
  }

  std::vector<Tensor> of_level;
  Gradients places;
};

}  // namespace tenfold::sparse
