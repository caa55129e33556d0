#pragma once

#include <vector>

#include "sparse/optimizer.hpp"
#include "tenfold/sparse.hpp"

namespace tenfold::sparse {

struct Trained {
  Estimate estimate;
  std::vector<Epoch> history;
  Index best_epoch = 0;
};

/// Runs epochs, goes back to the one that did best on the held-out entries, and ends with one over all entries.
Trained train(Session& session, const Entries& entries, Optimizer& optimizer, const Estimate& start,
              std::optional<Index> epochs);

}  // namespace tenfold::sparse
