#pragma once

// Launchers for the operations on small blocks. Each is one launch.

#include "backend/blocks/operations.hpp"
#include "backend/cuda/kernels/kernels.hpp"

namespace tenfold::cuda::kernels {

void sum_blocks(const Queue& queue, const blocks::Program& program);
void lanczos(const Queue& queue, const blocks::Operator& h, const blocks::LanczosOptions& options);

/// Returns the rank, as one float64.
Tensor purify(const Queue& queue, const Tensor& gram, const blocks::SubspaceLimits& limits);

}  // namespace tenfold::cuda::kernels
