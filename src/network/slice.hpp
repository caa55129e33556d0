#pragma once

#include <functional>
#include <vector>

#include "linalg/contract.hpp"
#include "tenfold/factored.hpp"

namespace tenfold::network {

/// Returns what to contract. The labels 0 to d - 1 are the tensor's modes.
using SlicedOperands = std::function<std::vector<linalg::Labelled>(Call& call, const std::vector<Range>& ranges)>;

/// A slice of any format.
Tensor contract_slice(const Factored& x, const std::vector<Range>& ranges, const Context& context,
                      const SlicedOperands& operands);

}  // namespace tenfold::network
