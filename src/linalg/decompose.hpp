#pragma once

// What every decomposition of a dense tensor does around its own truncations.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "linalg/budget.hpp"
#include "linalg/bulk.hpp"
#include "tenfold/input.hpp"

namespace tenfold::linalg {

/// Returns new, contiguous cores of a tensor. All but the last have orthonormal columns.
using Sweep = std::function<std::vector<Tensor>(Call& call, const Bulk& x, Source::Scale scale, Budget& budget)>;

/// How one format treats a tensor of some order.
struct Method {
  Index truncations;
  Sweep sweep;

  /// Any choice of the caller's, beside the options, that shards must agree on.
  std::string description{};
};

struct Decomposition {
  std::vector<Tensor> cores;
  Accuracy accuracy;
};

/// Checks the input, runs the sweep, streamed or at a safer scale if it must, and delivers the cores to every shard.
Decomposition decompose(std::string_view caller, const Input& x, const TruncationOptions& options,
                        const Context& context, const std::function<Method(Index order)>& method_for);

/// A copy of a basis as a core, which a limit on memory does not count.
Tensor core_of(Call& call, const Tensor& basis, DType dtype);

/// What a sweep has left of `x`, checked and in memory of its own even if no truncation has touched it.
Tensor remainder(Call& call, const Bulk& rest, const Bulk& x, Source::Scale scale);

}  // namespace tenfold::linalg
