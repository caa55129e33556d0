#pragma once

#include <vector>

#include "tenfold/tensor.hpp"

namespace tenfold::linalg {

/// One truncation of `count` adjacent modes from `first` on. It leaves one mode in their place.
struct Step {
  Index first;
  Index count;
};

/// The modes that index a matrix's rows, and the truncations to run on them in turn. A lone step must take them all,
/// and the steps of a batch must all start at mode 0.
struct Schedule {
  /// As in TT-SVD, each step joins the next mode to what the last one kept.
  static Schedule chain(const Shape& extents) {
    Schedule schedule{extents, std::vector<Step>(extents.size(), {0, 2})};
    schedule.steps.front().count = 1;
    return schedule;
  }

  Shape extents;
  std::vector<Step> steps;
};

}  // namespace tenfold::linalg
