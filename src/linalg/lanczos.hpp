#pragma once

#include <vector>

#include "backend/blocks/operations.hpp"
#include "backend/call.hpp"

namespace tenfold::linalg {

/// weight · Σ |v⟩⟨v|, over contiguous vectors of an operator's shape.
struct Penalty {
  std::vector<Tensor> vectors{};
  double weight = 0;
};

/// Replaces `h.in` by the unit vector that minimises h + penalty in its Krylov space.
void lower_by_lanczos(Call& call, const blocks::Operator& h, const blocks::LanczosOptions& options,
                      const Penalty& penalty = {});

}  // namespace tenfold::linalg
