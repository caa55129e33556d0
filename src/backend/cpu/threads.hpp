#pragma once

#include <functional>

#include "core/monitor.hpp"
#include "tenfold/tensor.hpp"

namespace tenfold::cpu {

/// OpenMP's limit, or 1 in a forked child, where the parent's pool no longer exists.
int thread_count();

/// Holds the calling thread's parallel work, while it lives, to its share of the cores that `processes` all run on.
/// `OMP_NUM_THREADS` wins.
class ThreadShare {
 public:
  explicit ThreadShare(int processes);
  ThreadShare(const ThreadShare&) = delete;
  ThreadShare& operator=(const ThreadShare&) = delete;
  ~ThreadShare();

 private:
  int restored_;
};

/// Runs task(0) ... task(count - 1), on all threads if `work`, in rough arithmetic operations, repays waking them.
/// BLAS is single-threaded meanwhile, so that only one pool runs. Rethrows the first exception.
void parallel_for(Monitor& monitor, Index count, double work, const std::function<void(Index)>& task,
                  int threads = thread_count());

/// Calls body(begin, end) over pieces of [0, count), whose items each take about `cost` operations and no BLAS.
void for_ranges(Monitor& monitor, Index count, Index cost, const std::function<void(Index, Index)>& body);

}  // namespace tenfold::cpu
