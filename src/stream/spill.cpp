#include "stream/spill.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <system_error>
#include <utility>

#include "backend/copy_plan.hpp"
#include "backend/cpu/threads.hpp"
#include "core/text.hpp"
#include "stream/mapping.hpp"

namespace tenfold::stream {
namespace {

std::string folder() {
  const char* chosen = std::getenv("TMPDIR");
  return chosen != nullptr && *chosen != 0 ? chosen : "/var/tmp";  // /tmp is often memory
}

FileError failure(int code, Index bytes) {
  return {code, text("cannot spill ", bytes, " bytes to ", folder(), ": ", std::generic_category().message(code),
                     "; set TMPDIR to another folder, or raise memory_limit")};
}

}  // namespace

Spill::Spill(const Shape& shape, DType dtype) {
  const Index bytes = element_count(shape) * size_of(dtype);
  std::string path = folder() + "/tenfold-XXXXXX";
  file_ = mkostemp(path.data(), O_CLOEXEC);
  if (file_ < 0) throw failure(errno, bytes);
  unlink(path.c_str());
  struct statvfs disk{};  // asked first, as a failed allocation fills the disk for a while
  const bool too_small = fstatvfs(file_, &disk) == 0 && std::cmp_greater(bytes, disk.f_bavail * disk.f_frsize);
  int code = too_small ? ENOSPC : posix_fallocate(file_, 0, bytes);
  void* data = code == 0 ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0) : MAP_FAILED;
  if (code == 0 && data == MAP_FAILED) code = errno;
  if (code != 0) {
    close(file_);
    throw failure(code, bytes);
  }
  tensor_ = Tensor(data, dtype, shape);
}

Spill::~Spill() {
  munmap(tensor_.data(), tensor_.bytes());
  close(file_);
}

// A system call costs less than the page faults of a run, unless the run is a small part of a page.
void Spill::transfer(const Tensor& view, const Tensor& host, bool writes, int threads) const {
  const CopyPlan plan(host, view);
  const Index run = plan.modes[0].from == 1 && plan.modes[0].to == 1 ? Index{plan.modes[0].extent} : 1;
  const bool by_calls = run * plan.word >= 512;
  const auto move = [&](std::byte* memory, std::byte* mapped, Index bytes) {
    if (!by_calls) return static_cast<void>(std::memcpy(writes ? mapped : memory, writes ? memory : mapped, bytes));
    const Index offset = mapped - static_cast<std::byte*>(tensor_.data());
    for (Index done = 0; done < bytes;) {
      const Index moved = writes ? pwrite(file_, memory + done, bytes - done, offset + done)
                                 : pread(file_, memory + done, bytes - done, offset + done);
      if (moved == 0 || (moved < 0 && errno != EINTR)) throw failure(moved == 0 ? EIO : errno, tensor_.bytes());
      done += std::max<Index>(moved, 0);
    }
  };
  const Context unwatched;
  Monitor monitor(unwatched);
  const Index piece = (Index{1} << 20U) / plan.word;
  const auto move_piece = [&](Index task) {
    const Index end = std::min(plan.count, (task + 1) * piece);
    for (Index word = task * piece, count = 0; word < end; word += count) {
      count = std::min(end - word, run - word % run);
      const CopyOffsets at = plan.offsets(word);
      move(static_cast<std::byte*>(host.data()) + at.from * plan.word,
           static_cast<std::byte*>(view.data()) + at.to * plan.word, count * plan.word);
    }
  };
  cpu::parallel_for(monitor, ceil_div(plan.count, piece), static_cast<double>(view.bytes()), move_piece, threads);
  if (!by_calls) let_go(view);
}

}  // namespace tenfold::stream
