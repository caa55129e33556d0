#include "stream/mapping.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "backend/copy_plan.hpp"

namespace tenfold::stream {
namespace {

const Index page_bytes = sysconf(_SC_PAGESIZE);

std::byte* page_of(std::byte* address) { return address - reinterpret_cast<std::uintptr_t>(address) % page_bytes; }

void advise(std::byte* first, Index bytes, int advice) {
  madvise(page_of(first), bytes + (first - page_of(first)), advice);
}

/// From the first element to the last.
Index span_bytes(const Tensor& tensor) {
  Index span = 0;
  for (Index mode = 0; mode < tensor.order(); ++mode) span += (tensor.extent(mode) - 1) * tensor.stride(mode);
  return span * tensor.element_size();
}

}  // namespace

void let_go(const Tensor& mapped) {
  advise(static_cast<std::byte*>(mapped.data()), span_bytes(mapped) + mapped.element_size(), MADV_DONTNEED);
}

void read_ahead(const Tensor& host) {
  auto* first = static_cast<std::byte*>(host.data());
  const CopyPlan runs(host, host);
  const Index run_bytes = runs.modes[0].extent * runs.word;
  if (runs.modes[0].from != 1 || run_bytes < page_bytes) return;
  unsigned char cached = 1;  // asked of the middle of a run, as its ends share their pages with other blocks
  mincore(page_of(first + span_bytes(host) - run_bytes / 2), 1, &cached);
  if ((cached & 1U) != 0) return;
  constexpr Index most = Index{128} << 10U;  // the kernel may ignore the rest of a longer request
  for (Index run = 0; run < runs.count / runs.modes[0].extent; ++run) {
    std::byte* start = first + runs.offsets(run, 1).from * runs.word;
    for (Index done = 0; done < run_bytes; done += most)
      advise(start + done, std::min(most, run_bytes - done), MADV_WILLNEED);
  }
}

}  // namespace tenfold::stream
