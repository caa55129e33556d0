#pragma once

#include <span>
#include <vector>

#include "tenfold/context.hpp"
#include "tenfold/factored.hpp"
#include "tenfold/input.hpp"

namespace tenfold::tucker {

/// A core of shape `ranks()`, with a factor of shape (n, rank) applied to each of its modes.
class Tucker : public Factored {
 public:
  /// The d factors, and then the core.
  explicit Tucker(std::vector<Tensor> cores, Accuracy accuracy = {});

  const Tensor& core() const { return cores().back(); }
  std::span<const Tensor> factors() const { return std::span(cores()).first(shape_.size()); }
};

/// The sequentially truncated HOSVD (Vannieuwenhoven, Vandebril and Meerbergen 2012), from the first mode to the last.
/// A mode that is cut among shards waits for the others.
Tucker decompose(const Input& x, const TruncationOptions& options, const Context& context = {});

/// As for a `Network`.
Tensor full(const Tucker& x, const Context& context = {});
Tensor slice(const Tucker& x, const std::vector<Range>& ranges, const Context& context = {});
std::vector<std::vector<double>> spectra(const Tucker& x, const Context& context = {});

}  // namespace tenfold::tucker
