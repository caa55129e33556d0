#pragma once

// Host tensors whose memory is a file's.

#include "tenfold/tensor.hpp"

namespace tenfold::stream {

/// Row-major, in a file of the temporary folder that has no name, and so goes with the tensor or the process.
/// Throws a `FileError` now, and never later, if the disk is too small.
Tensor spill_tensor(const Shape& shape, DType dtype);

/// Leaves the pages of a view of a spill to the system's cache, so that the process does not grow.
void let_go(const Tensor& spilled);

/// Starts reading a host tensor from disk, if it is a mapped file's and is not cached.
void read_ahead(const Tensor& host);

}  // namespace tenfold::stream
