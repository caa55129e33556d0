#pragma once

#include <functional>

#include "core/monitor.hpp"
#include "tenfold/tensor.hpp"

namespace tenfold::cpu {

/// OpenMP's limit, or 1 in a forked child, where the parent's pool no longer exists.
int thread_count();

/// Runs task(0) ... task(count - 1), on all threads if `work`, in rough arithmetic operations, repays waking them.
/// BLAS is single-threaded meanwhile, so that only one pool runs. Rethrows the first exception.
void parallel_for(Monitor& monitor, Index count, double work, const std::function<void(Index)>& task,
                  int threads = thread_count());

/// Calls body(begin, end) over pieces of [0, count), whose items each take about `cost` operations.
void for_ranges(Monitor& monitor, Index count, Index cost, const std::function<void(Index, Index)>& body);

}  // namespace tenfold::cpu
