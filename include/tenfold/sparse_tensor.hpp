#pragma once

#include "tenfold/tensor.hpp"

namespace tenfold::sparse {

/// Observed entries of a tensor. A coordinate may repeat: each row is one observation.
struct SparseTensor {
  /// (count, order), of signed 32-bit or 64-bit integers, 0-based.
  RawTensor coords;

  /// (count), real, on the same device.
  Tensor values;

  /// The extents, whose product may exceed 64 bits.
  Shape shape;
};

}  // namespace tenfold::sparse
