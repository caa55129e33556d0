#pragma once

#include <optional>
#include <vector>

#include "linalg/schedule.hpp"
#include "linalg/source.hpp"
#include "linalg/spectrum.hpp"

namespace tenfold::linalg {

/// The bases found for the steps of a schedule, and what is predicted of them.
struct Plan {
  std::vector<Tensor> bases{};
  Tensor product_of_bases{};

  /// The extents of the modes that the steps leave.
  Shape kept{};

  std::vector<Loss> losses;
  std::vector<double> optima;

  /// The sum of the steps' shares, if every step was able to keep to its own.
  std::optional<double> allowed = 0;

  bool reaches_max_rank = false;

  /// False if the stand-in left too much doubt to prove a choice. The plan is then incomplete.
  bool usable = true;

  /// The stand-in is a coherent sketch, which a wider one would be too.
  bool coherent = false;
};

Loss worst(const std::vector<Loss>& losses);

/// Runs the schedule on a stand-in, within a copy of the budget.
/// A sketch comes with the `energies` of the matrices that it stands for.
Plan make_plan(Call& call, Source& stand_in, const Schedule& schedule, Budget budget, const Doubt& doubt,
               const std::vector<double>& energies = {});

}  // namespace tenfold::linalg
