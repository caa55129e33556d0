#include "backend/cpu/threads.hpp"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <vector>

#include "backend/cpu/blas.hpp"
#include "core/integer.hpp"

namespace tenfold::cpu {
namespace {

std::atomic<bool> forked{false};
const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

/// Holds OpenBLAS to one thread while any instance lives. The setting is global, and shared with the host program.
class SerialBlas {
 public:
  SerialBlas() {
    const std::scoped_lock lock(mutex_);
    if (holders_++ > 0) return;
    restored_ = TENFOLD_BLAS(openblas_get_num_threads)();
    TENFOLD_BLAS(openblas_set_num_threads)(1);
  }

  SerialBlas(const SerialBlas&) = delete;
  SerialBlas& operator=(const SerialBlas&) = delete;

  ~SerialBlas() {
    const std::scoped_lock lock(mutex_);
    if (--holders_ == 0) TENFOLD_BLAS(openblas_set_num_threads)(restored_);
  }

 private:
  static inline std::mutex mutex_;
  static inline int holders_ = 0;
  static inline int restored_ = 1;
};

}  // namespace

int thread_count() { return forked ? 1 : omp_get_max_threads(); }

ThreadShare::ThreadShare(int processes) : restored_(omp_get_max_threads()) {
  if (std::getenv("OMP_NUM_THREADS") == nullptr)
    omp_set_num_threads(std::clamp(omp_get_num_procs() / processes, 1, restored_));
}

ThreadShare::~ThreadShare() { omp_set_num_threads(restored_); }

void parallel_for(Monitor& monitor, Index count, double work, const std::function<void(Index)>& task, int threads) {
  const SerialBlas serial;
  if (count == 1) {  // even a team of one thread takes as long as a small task
    monitor.poll();
    return task(0);
  }
  // Each thread starts on a share of its own, which the last loop has likely left in its cache, and then helps others.
  struct alignas(64) Share {
    std::atomic<Index> taken{0};
  };
  const int team = work > 2e5 ? threads : 1;
  std::vector<Share> shares(team);
  const Index run = std::max<Index>(1, count / (Index{256} * threads));
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
#pragma omp parallel num_threads(team)
  try {
    for (int turn = 0; turn < team; ++turn) {
      const int share = (omp_get_thread_num() + turn) % team;
      const Index begin = ceil_div(count * share, team);
      const Index size = ceil_div(count * (share + 1), team) - begin;
      for (Index first = 0; !failed && (first = shares[share].taken.fetch_add(run)) < size;) {
        if (omp_get_thread_num() == 0) monitor.poll(static_cast<double>(first) / static_cast<double>(size));
        for (Index index = first; index < std::min(size, first + run); ++index) task(begin + index);
      }
    }
  } catch (...) {
    if (!failed.exchange(true)) failure = std::current_exception();
  }
  if (failure) std::rethrow_exception(failure);
}

void for_ranges(Monitor& monitor, Index count, Index cost, const std::function<void(Index, Index)>& body) {
  const Index piece = ceil_div(1 << 14, cost);
  if (count > 0 && count <= piece) return body(0, count);
  parallel_for(monitor, ceil_div(count, piece), static_cast<double>(count) * static_cast<double>(cost),
               [&](Index task) { body(task * piece, std::min(count, (task + 1) * piece)); });
}

}  // namespace tenfold::cpu
