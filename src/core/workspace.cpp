#include "core/workspace.hpp"

#include <algorithm>

#include "core/integer.hpp"
#include "core/text.hpp"

namespace tenfold {
namespace {

constexpr Index mebibyte = Index{1} << 20U;

}  // namespace

Workspace::Workspace(Index limit, Limit kind, Device device)
    : limit_(limit), usable_(limit - std::min(limit / 4, 256 * mebibyte)), kind_(kind), device_(device) {}

Index Workspace::room() const {
  const std::scoped_lock lock(mutex_);
  return usable_ - used_;
}

Index Workspace::peak() const {
  const std::scoped_lock lock(mutex_);
  return peak_;
}

Workspace::Block Workspace::take(Device device, Index bytes, const std::function<Block()>& allocate) {
  const Key key{device.is_cpu() ? -1 : device.index, bytes};
  std::unique_lock lock(mutex_);
  auto found = kept_.extract(key);
  if (found) kept_bytes_ -= bytes;
  charge(bytes);
  lock.unlock();
  // Made first, so that the charge is undone if the system refuses.
  const std::shared_ptr<Block> held(new Block, [self = shared_from_this(), key](Block* block) {
    self->give_back(key, std::move(*block));
    delete block;
  });
  *held = found ? std::move(found.mapped()) : allocate();
  return {held, held->get()};
}

Workspace::Block Workspace::claim(Index bytes) {
  return take(device_, bytes + 1, [] { return Block{}; });  // an odd size, which no block that is kept has
}

void Workspace::exempt(Index bytes) {
  const std::scoped_lock lock(mutex_);
  if (!is_stated()) return;
  used_ -= bytes;
  exempted_ += bytes;
}

void Workspace::revoke_exemptions() {
  const std::scoped_lock lock(mutex_);
  used_ += std::exchange(exempted_, 0);
}

void Workspace::require_limit(Index bytes) const {
  if (limit_ < bytes) refuse(bytes);
}

void Workspace::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  drop_kept();
}

void Workspace::charge(Index bytes) {
  // Streaming takes a share of any limit, so twice the need of this moment is the least that could do.
  if (used_ + bytes > usable_) refuse(std::max(2 * (used_ + bytes), limit_ + 1));
  if (used_ + bytes + kept_bytes_ > usable_ || kept_bytes_ > 1024 * mebibyte) drop_kept();
  used_ += bytes;
  peak_ = std::max(peak_, used_ + kept_bytes_);
}

void Workspace::give_back(Key key, Block block) {
  const std::scoped_lock lock(mutex_);
  used_ -= key.second;
  if (closed_ || !block || key.second > 256 * mebibyte) return;
  kept_bytes_ += key.second;
  kept_.emplace(key, std::move(block));
}

void Workspace::drop_kept() {
  kept_.clear();
  kept_bytes_ = 0;
}

void Workspace::refuse(Index needed) const {
  needed = round_up(needed, mebibyte);
  if (!is_stated()) throw OutOfMemory(device_.name(), needed - limit_);
  throw OutOfMemory(needed - limit_, text("memory_limit is ", limit_, " bytes, but the minimum for this work is about ",
                                          needed, " (", needed / mebibyte, " MiB)"));
}

}  // namespace tenfold
