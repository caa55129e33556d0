#include "stream/mapping.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "backend/copy_plan.hpp"
#include "core/text.hpp"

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

Tensor spill_tensor(const Shape& shape, DType dtype) {
  const Index bytes = element_count(shape) * size_of(dtype);
  const char* chosen = std::getenv("TMPDIR");
  const std::string folder = chosen != nullptr && *chosen != 0 ? chosen : "/var/tmp";  // /tmp is often memory
  const auto failure = [&](int code) {
    return FileError(code,
                     text("cannot spill ", bytes, " bytes to ", folder, ": ", std::generic_category().message(code),
                          "; set TMPDIR to another folder, or raise memory_limit"));
  };
  std::string path = folder + "/tenfold-XXXXXX";
  const int file = mkostemp(path.data(), O_CLOEXEC);
  if (file < 0) throw failure(errno);
  unlink(path.c_str());
  struct statvfs disk{};  // asked first, as a failed allocation fills the disk for a while
  const bool too_small = fstatvfs(file, &disk) == 0 && std::cmp_greater(bytes, disk.f_bavail * disk.f_frsize);
  int code = too_small ? ENOSPC : posix_fallocate(file, 0, bytes);
  void* data = code == 0 ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
  if (code == 0 && data == MAP_FAILED) code = errno;
  close(file);
  if (code != 0) throw failure(code);
  return {data, dtype, shape, {}, {}, std::shared_ptr<void>(data, [bytes](void* mapped) { munmap(mapped, bytes); })};
}

void let_go(const Tensor& spilled) {
  advise(static_cast<std::byte*>(spilled.data()), span_bytes(spilled) + spilled.element_size(), MADV_DONTNEED);
}

void read_ahead(const Tensor& host) {
  auto* first = static_cast<std::byte*>(host.data());
  unsigned char cached = 1;
  mincore(page_of(first + span_bytes(host)), 1, &cached);
  if ((cached & 1U) != 0) return;
  const CopyPlan runs(host, host);
  const Index run_bytes = runs.modes[0].extent * runs.word;
  if (runs.modes[0].from != 1 || run_bytes < page_bytes) return;
  constexpr Index most = Index{128} << 10U;  // the kernel may ignore the rest of a longer request
  for (Index run = 0; run < runs.count / runs.modes[0].extent; ++run) {
    std::byte* start = first + runs.offsets(run, 1).from * runs.word;
    for (Index done = 0; done < run_bytes; done += most)
      advise(start + done, std::min(most, run_bytes - done), MADV_WILLNEED);
  }
}

}  // namespace tenfold::stream
