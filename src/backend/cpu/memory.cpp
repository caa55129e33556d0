#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "backend/copy_plan.hpp"
#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/elements.hpp"
#include "backend/cpu/threads.hpp"
#include "tenfold/error.hpp"

namespace tenfold::cpu {
namespace {

constexpr Index huge_page = Index{2} << 20U;

/// Calls move(offsets, count) for runs along the first mode.
template <typename Move>
void for_runs(Monitor& monitor, const CopyPlan& plan, const Move& move) {
  const CopyMode& along = plan.modes[0];
  for_ranges(monitor, plan.count, 1, [&](Index begin, Index end) {
    for (Index column = begin % along.extent, row = begin / along.extent; begin < end; column = 0, ++row) {
      const CopyOffsets start = plan.offsets(row, 1);
      const Index count = std::min(end - begin, along.extent - column);
      move(CopyOffsets{start.from + column * along.from, start.to + column * along.to}, count);
      begin += count;
    }
  });
}

template <typename From, typename To>
void convert_runs(Monitor& monitor, const CopyPlan& plan) {
  const CopyMode& along = plan.modes[0];
  for_runs(monitor, plan, [&](CopyOffsets start, Index count) {
    const From* from = static_cast<const From*>(plan.from) + start.from;
    To* to = static_cast<To*>(plan.to) + start.to;
    if (along.from == 1 && along.to == 1) return convert(from, to, count);
    for (Index i = 0; i < count; ++i) to[i * along.to] = static_cast<To>(from[i * along.from]);
  });
}

template <int Word>
void copy_runs(Monitor& monitor, const CopyPlan& plan) {
  const Index from_step = plan.modes[0].from * Word;
  const Index to_step = plan.modes[0].to * Word;
  for_runs(monitor, plan, [&](CopyOffsets start, Index count) {
    const auto* from = static_cast<const std::byte*>(plan.from) + start.from * Word;
    auto* to = static_cast<std::byte*>(plan.to) + start.to * Word;
    if (from_step == Word && to_step == Word) {
      std::memcpy(to, from, count * Word);
    } else {
      for (Index i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, Word);
    }
  });
}

/// Whether a plain loop would waste cache lines, or spend its time starting short runs.
bool needs_tiles(const CopyPlan& plan) {
  return plan.count > 1 << 12 && (plan.transposes() || plan.modes[0].extent * plan.word < 1024);
}

}  // namespace

Index CpuBackend::capacity() const {
  const Index installed = Index{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  Index limit = 0;  // of a container; the file says "max" if there is none
  return std::ifstream("/sys/fs/cgroup/memory.max") >> limit ? std::min(installed, limit) : installed;
}

RawTensor CpuBackend::allocate_raw(const Shape& shape, Index element_size) {
  const Index bytes = std::max<Index>(element_count(shape) * element_size, 1);
  const Index alignment = bytes >= huge_page ? huge_page : 64;
  void* data = std::aligned_alloc(alignment, round_up(bytes, alignment));
  if (data == nullptr) throw OutOfMemory("cpu", bytes);
  // Faulting in small pages costs more than the pass that fills them.
  if (alignment == huge_page) madvise(data, round_up(bytes, alignment), MADV_HUGEPAGE);
  return {data, element_size, shape, {}, device(), std::shared_ptr<void>(data, std::free)};
}

void CpuBackend::upload(const RawTensor& host, const RawTensor& to, const Arrival& arrived) {
  copy_raw(host, to);
  if (arrived) arrived({.count = to.extent(1)});
}

void CpuBackend::copy_raw(const RawTensor& from, const RawTensor& to) {
  if (from.size() == 0) return;
  const CopyPlan plan(from, to);
  if (!needs_tiles(plan)) {
    return with_word(plan.word, [&]<int Word>(std::integral_constant<int, Word>) { copy_runs<Word>(monitor(), plan); });
  }
  const TilePlan tiles(plan, Overlap::none, tile_memory(Overlap::none));
  move_tiles(tiles, allocate_raw({2 * std::min<Index>(thread_count(), tiles.count), tiles.buffer_bytes()}, 1));
}

void CpuBackend::convert(const Tensor& from, const Tensor& to) {
  const CopyPlan plan(from, to);
  with_type(from.dtype(), [&]<typename From>(From) {
    with_precision<From>(to.dtype(), [&]<typename To>(To) { convert_runs<From, To>(monitor(), plan); });
  });
}

void CpuBackend::zero(const RawTensor& tensor) {
  const Index bytes = tensor.bytes();
  parallel_for(monitor(), ceil_div(bytes, huge_page), static_cast<double>(bytes), [&](Index page) {
    std::memset(static_cast<std::byte*>(tensor.data()) + page * huge_page, 0,
                std::min(huge_page, bytes - page * huge_page));
  });
}

}  // namespace tenfold::cpu
