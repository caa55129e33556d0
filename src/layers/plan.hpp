#pragma once

#include <optional>
#include <string>
#include <vector>

#include "layers/diagram.hpp"

namespace tenfold::nn {

/// Values are numbered: the cores, and then the result of each merge.
struct Plan {
  /// With no second value, a copy whose labels are sorted.
  struct Merge {
    std::size_t first;
    std::optional<std::size_t> second;
  };

  std::vector<Merge> merges;

  /// The values that the input meets in turn. One value is the dense weight.
  std::vector<std::size_t> factors;

  /// Whether there are two factors, which `Backend::sandwiches` applies.
  bool fused = false;

  /// How many members, and how many rows of each, to take at once.
  Index members_at_once = 1;
  Index rows_at_once = 1;
};

/// The fastest way to cut the list of cores into runs, merge each run, and apply them from either end.
Plan make_plan(const Diagram& diagram, const Backend& backend, DType dtype, Precision precision);

std::string describe(const Plan& plan, std::size_t core_count);

}  // namespace tenfold::nn
