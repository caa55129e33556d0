#pragma once

#include <functional>
#include <variant>
#include <vector>

#include "tenfold/tensor.hpp"

namespace tenfold {

/// A tensor that is not in memory as one of the four dtypes, and is read a box at a time.
struct Reader {
  Shape shape;
  DType dtype;

  /// Fills `to`, a host tensor of the box's shape, with the entries that one range per mode selects. Steps are 1.
  /// Calls may come from another thread, one at a time.
  std::function<void(const std::vector<Range>& box, const Tensor& to)> read;

  /// The modes from the slowest to the fastest in storage; by default, row-major. `to` is dense in that order.
  Shape memory_order{};

  /// The shape of the chunks, if a chunk can only be read whole.
  Shape chunk{};

  /// Where the result goes.
  Device home{};
};

/// What a decomposition takes.
using Input = std::variant<Tensor, Reader>;

}  // namespace tenfold
