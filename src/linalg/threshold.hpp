#pragma once

#include <cstdint>
#include <vector>

#include "linalg/truncate.hpp"

namespace tenfold::linalg {

/// A batch with rows <= columns and of a safe scale, whose every matrix counts `weight` times.
struct WeightedBatch {
  Tensor matrices;
  double weight;
};

enum class Ranks : std::uint8_t {
  equal,        ///< every matrix keeps one rank, of at least 1
  by_threshold  ///< every matrix keeps its singular values above one threshold
};

/// Each matrix keeps the first of the vectors that its batch was truncated to.
struct JointTruncation {
  Tensor basis;
  Tensor projection;
  Shape ranks;
};

/// Truncates several batches as parts of one tensor, and spends one truncation of the budget on them all.
std::vector<JointTruncation> truncate_jointly(Call& call, const std::vector<WeightedBatch>& batches, Ranks ranks,
                                              Budget& budget);

}  // namespace tenfold::linalg
