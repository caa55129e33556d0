#pragma once

#include <vector>

#include "ht/frontier.hpp"
#include "linalg/budget.hpp"
#include "linalg/bulk.hpp"

namespace tenfold::ht {

struct Climbed {
  /// For each truncated node, its orthonormal core: (1, n, rank) or (rank_left, rank_right, rank).
  std::vector<Tensor> cores;

  /// The tensor in those bases, in memory of its own, and what its modes are.
  Tensor rest;
  Frontier frontier;
};

/// Truncates a tensor at every node of some trees but the `spared` ones, from the leaves up.
Climbed climb(Call& call, const linalg::Bulk& x, linalg::Source::Scale scale, linalg::Budget& budget,
              const std::vector<Node>& nodes, const Shape& spared);

}  // namespace tenfold::ht
