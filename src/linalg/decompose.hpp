#pragma once

// What every decomposition of a dense tensor does around its own truncations.

#include <functional>
#include <string_view>
#include <vector>

#include "linalg/budget.hpp"
#include "linalg/source.hpp"

namespace tenfold::linalg {

/// Returns new, contiguous cores of a row-major tensor. All but the last have orthonormal columns.
using Sweep = std::function<std::vector<Tensor>(Call& call, const Tensor& x, Source::Scale scale, Budget& budget)>;

struct Decomposition {
  std::vector<Tensor> cores;
  Accuracy accuracy;
};

/// Checks the input, runs the sweep, at a safer scale if it must, and delivers the cores.
Decomposition decompose(std::string_view caller, const Tensor& x, Index truncations, const TruncationOptions& options,
                        const Context& context, const Sweep& sweep);

/// What a sweep has left of `x`, checked and in memory of its own even if no truncation has touched it.
Tensor remainder(Call& call, const Tensor& rest, const Tensor& x, Source::Scale scale);

}  // namespace tenfold::linalg
