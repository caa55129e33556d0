#include <algorithm>
#include <atomic>
#include <cstring>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/threads.hpp"

namespace tenfold::cpu {
namespace {

/// Long vectors go round their cycles a piece at a time.
constexpr Index piece_bytes = Index{32} << 10U;

/// Fills `start` from its source, that from its own, and so on to a mark, or else back to `start`.
void follow(const CyclePlan& plan, Index start, Index piece, bool marked) {
  const Index offset = piece * piece_bytes;
  const Index bytes = std::min(piece_bytes, plan.bytes - offset);
  std::byte first[piece_bytes];
  if (!marked) std::memcpy(first, plan.vector(start) + offset, bytes);
  Index place = start;
  Index next = plan.source(start);
  Index ahead = plan.source(next);
  while (true) {
    if (marked && piece == 0)
      std::atomic_ref(plan.visited[place / 32]).fetch_or(1U << (place % 32), std::memory_order_relaxed);
    if (marked ? plan.is_mark(next) : next == start) break;
    const Index further = plan.source(ahead);
    for (Index line = 0; line < std::min<Index>(bytes + 63, 1024); line += 64) {
      __builtin_prefetch(plan.vector(further) + offset + line, 1);
    }
    __builtin_prefetch(plan.visited + further / 32, 1);
    std::memcpy(plan.vector(place) + offset, plan.vector(next) + offset, bytes);
    place = next;
    next = ahead;
    ahead = further;
  }
  std::memcpy(plan.vector(place) + offset, marked ? plan.saved_vector(next) + offset : first, bytes);
}

}  // namespace

void CpuBackend::move_vectors(const CyclePlan& plan) {
  const Index pieces = ceil_div(plan.bytes, piece_bytes);
  const auto work = static_cast<double>(plan.count * plan.bytes) / 4;
  std::memset(plan.visited, 0, CyclePlan::least_scratch(plan.count));
  parallel_for(monitor(), plan.marks, work / (1 << plan.spacing), [&](Index mark) {
    std::memcpy(plan.saved_vector(plan.mark(mark)), plan.vector(plan.mark(mark)), plan.bytes);
  });
  parallel_for(monitor(), plan.marks * pieces, work,
               [&](Index task) { follow(plan, plan.mark(task / pieces), task % pieces, true); });
  // First vectors crowd at low places, so a task takes candidates from the whole range.
  const Index groups = ceil_div(plan.count, 32);
  parallel_for(monitor(), groups * pieces, work, [&](Index task) {
    for (Index place = task / pieces; place < plan.count; place += groups) {
      if (plan.leads(place)) follow(plan, place, task % pieces, false);
    }
  });
}

}  // namespace tenfold::cpu
