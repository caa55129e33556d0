#pragma once

// Advice to the system on host tensors whose memory is a file's.

#include "tenfold/tensor.hpp"

namespace tenfold::stream {

/// Leaves the pages of a view of a shared mapping to the system's cache, so that the process does not grow.
void let_go(const Tensor& mapped);

/// Starts reading a host tensor from disk, if it is a mapped file's and is not cached.
void read_ahead(const Tensor& host);

}  // namespace tenfold::stream
