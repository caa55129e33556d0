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

int nameless_file(Index spilled_bytes) {
  std::string path = folder() + "/tenfold-XXXXXX";
  const int file = mkostemp(path.data(), O_CLOEXEC);
  if (file < 0) throw failure(errno, spilled_bytes);
  unlink(path.c_str());
  return file;
}

/// Nothing cancels it, or hears of its progress.
void in_parallel(Index count, double work, const std::function<void(Index)>& task, int threads = cpu::thread_count()) {
  const Context unwatched;
  Monitor monitor(unwatched);
  cpu::parallel_for(monitor, count, work, task, threads);
}

}  // namespace

// Closing a file frees its pages, which takes a tenth of a second for each gigabyte.
Spill::Files::~Files() {
  in_parallel(std::ssize(descriptors), 1e9, [&](Index file) { close(descriptors[file]); });
}

Spill::Spill(const Shape& shape, DType dtype) {
  const Index bytes = element_count(shape) * size_of(dtype);
  struct statvfs disk{};  // asked first, as a failed allocation fills the disk for a while
  if (statvfs(folder().c_str(), &disk) == 0 && std::cmp_greater(bytes, disk.f_bavail * disk.f_frsize))
    throw failure(ENOSPC, bytes);
  void* data = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) throw failure(errno, bytes);
  tensor_ = {data, dtype, shape, {}, {}, std::shared_ptr<void>(data, [bytes](void* all) { munmap(all, bytes); })};

  segment_bytes_ = round_up(ceil_div(bytes, 16), Index{2} << 20U);
  for (Index done = 0; done < bytes; done += segment_bytes_) {
    const int file = files_.descriptors.emplace_back(nameless_file(bytes));
    const Index length = std::min(segment_bytes_, bytes - done);
    if (const int code = posix_fallocate(file, 0, length); code != 0) throw failure(code, bytes);
    if (mmap(static_cast<std::byte*>(data) + done, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) ==
        MAP_FAILED)
      throw failure(errno, bytes);
  }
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
      const int file = files_.descriptors[(offset + done) / segment_bytes_];
      const Index place = (offset + done) % segment_bytes_;
      const Index wanted = std::min(bytes - done, segment_bytes_ - place);
      const Index moved =
          writes ? pwrite(file, memory + done, wanted, place) : pread(file, memory + done, wanted, place);
      if (moved == 0 || (moved < 0 && errno != EINTR)) throw failure(moved == 0 ? EIO : errno, tensor_.bytes());
      done += std::max<Index>(moved, 0);
    }
  };
  const Index piece = (Index{256} << 10U) / plan.word;
  const auto move_piece = [&](Index task) {
    const Index end = std::min(plan.count, (task + 1) * piece);
    for (Index word = task * piece, count = 0; word < end; word += count) {
      count = std::min(end - word, run - word % run);
      const CopyOffsets at = plan.offsets(word);
      move(static_cast<std::byte*>(host.data()) + at.from * plan.word,
           static_cast<std::byte*>(view.data()) + at.to * plan.word, count * plan.word);
    }
  };
  in_parallel(ceil_div(plan.count, piece), static_cast<double>(view.bytes()), move_piece, threads);
  if (!by_calls) let_go(view);
}

}  // namespace tenfold::stream
