#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <future>
#include <string>

#include "backend/copy_plan.hpp"
#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/elements.hpp"
#include "backend/cpu/threads.hpp"
#include "tenfold/error.hpp"

namespace tenfold::cpu {
namespace {

constexpr Index huge_page = Index{2} << 20U;

/// Under this, a block is not worth a mapping of its own.
constexpr Index mapped_from = Index{64} << 10U;

/// The number after `name` in a file of the kernel's, or 0.
Index figure(const char* path, const char* name) {
  std::ifstream file(path);
  for (std::string word; file >> word && word != name;) {
  }
  Index value = 0;
  file >> value;
  return value;
}

/// Calls move(offsets, count) for runs along the first mode.
template <typename Move>
void for_runs(Monitor& monitor, const CopyPlan& plan, const Move& move) {
  const CopyMode& along = plan.modes[0];
  const CopyMode down = plan.order > 1 ? plan.modes[1] : CopyMode{};
  for_ranges(monitor, plan.count, 1, [&](Index begin, Index end) {
    for (Index column = begin % along.extent, row = begin / along.extent; begin < end;) {
      CopyOffsets start = plan.offsets(row, 1);
      for (const Index last = round_up(row + 1, down.extent); row < last && begin < end; column = 0, ++row) {
        const Index count = std::min(end - begin, along.extent - column);
        move(CopyOffsets{start.from + column * along.from, start.to + column * along.to}, count);
        start = {start.from + down.from, start.to + down.to};
        begin += count;
      }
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
  const auto* source = static_cast<const std::byte*>(plan.from);
  auto* target = static_cast<std::byte*>(plan.to);
  for_runs(monitor, plan, [=](CopyOffsets start, Index count) {
    const std::byte* __restrict from = source + start.from * Word;
    std::byte* __restrict to = target + start.to * Word;
    const auto by_words = [&](Index reading, Index writing) {
      for (Index i = 0; i < count; ++i) std::memcpy(to + i * writing, from + i * reading, Word);
    };
    if (to_step != Word || std::abs(from_step) != Word) return by_words(from_step, to_step);
    from_step < 0 ? by_words(-Word, Word) : static_cast<void>(std::memcpy(to, from, count * Word));
  });
}

/// Whether a plain loop would waste cache lines, as it does on short runs that it reads out of order.
bool needs_tiles(const CopyPlan& plan) {
  if (plan.count <= 1 << 14 || plan.is_in_order()) return false;
  if (!plan.transposes()) return plan.modes[0].extent * plan.word < 128;
  if (plan.count * plan.word > Index{4} << 20U) return true;
  // In a tensor that fits the cache, a line is used whole if the loop soon comes back to it.
  const auto* densest = std::ranges::min_element(plan.modes, plan.modes + plan.order, {},
                                                 [](const CopyMode& mode) { return std::abs(mode.from); });
  Index lines = 1;
  for (const CopyMode* mode = plan.modes; mode != densest; ++mode) lines *= mode->extent;
  return plan.word < 4 || plan.modes[0].extent < 32 || lines > 256 || densest->extent * plan.word < 128 ||
         plan.modes[0].from * plan.word % 256 == 0;
}

}  // namespace

Index CpuBackend::capacity() const {
  const Index installed = Index{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  Index limit = 0;  // of a container; the file says "max" if there is none
  return std::ifstream("/sys/fs/cgroup/memory.max") >> limit ? std::min(installed, limit) : installed;
}

Index CpuBackend::available() const {
  return std::min(1024 * figure("/proc/meminfo", "MemAvailable:"),
                  capacity() - figure("/sys/fs/cgroup/memory.stat", "anon"));
}

// A system that overcommits grants any size, and kills the process that then fills it.
void CpuBackend::require_possible(Index bytes) const {
  if (bytes > Index{1} << 28U && bytes > capacity() + 1024 * figure("/proc/meminfo", "SwapTotal:"))
    throw OutOfMemory("cpu", bytes);
}

std::shared_ptr<void> CpuBackend::allocate_pooled(Index bytes) {
  require_possible(bytes);
  if (bytes < huge_page) {  // aligned by hand, since aligned_alloc passes by the allocator's fast lists
    void* block = std::malloc(bytes + 63);
    if (block == nullptr) throw OutOfMemory("cpu", bytes);
    return {std::shared_ptr<void>(block, std::free),
            static_cast<std::byte*>(block) + -reinterpret_cast<std::uintptr_t>(block) % 64};
  }
  void* data = std::aligned_alloc(huge_page, round_up(bytes, huge_page));
  if (data == nullptr) throw OutOfMemory("cpu", bytes);
  // Faulting in small pages costs more than the pass that fills them.
  madvise(data, round_up(bytes, huge_page), MADV_HUGEPAGE);
  return {data, std::free};
}

std::shared_ptr<void> CpuBackend::allocate_exactly(Index bytes) {
  if (bytes < mapped_from) return allocate_pooled(bytes);
  require_possible(bytes);
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) throw OutOfMemory("cpu", bytes);
  madvise(data, bytes, MADV_HUGEPAGE);
  return {data, [bytes](void* mapped) { munmap(mapped, bytes); }};
}

Index CpuBackend::footprint(Index bytes) const { return round_up(bytes, bytes < mapped_from ? 64 : 4096); }

void CpuBackend::stream(Index blocks, Index bytes, const Fill& fill, const Use& use) {
  const RawTensor buffers[] = {allocate_raw({bytes}, 1), allocate_raw({blocks > 1 ? bytes : 0}, 1)};
  if (blocks > 0) fill(0, buffers[0].data());
  for (Index block = 0; block < blocks; ++block) {
    std::future<Index> next;
    if (block + 1 < blocks)
      next = std::async(std::launch::async, std::cref(fill), block + 1, buffers[1 - block % 2].data());
    use(block, buffers[block % 2].data());
    if (next.valid()) next.get();
  }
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
  const Index size = tensor.element_size();
  for_ranges(monitor(), tensor.size(), 1, [&](Index begin, Index end) {
    std::memset(static_cast<std::byte*>(tensor.data()) + begin * size, 0, (end - begin) * size);
  });
}

}  // namespace tenfold::cpu
