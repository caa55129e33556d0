#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "tenfold/error.hpp"
#include "tenfold/raw_tensor.hpp"

namespace tenfold {

/// The memory of a call that must stay within a limit. Blocks come straight from the system, since a pool or a heap
/// would hold more than was asked for. Freed ones are kept for the next request of their size, until room is needed.
class Workspace : public std::enable_shared_from_this<Workspace> {
 public:
  using Block = std::shared_ptr<void>;

  /// A limit is the caller's `memory_limit`, or else what was free on the device.
  enum class Limit : std::uint8_t { stated, found };

  Workspace(Index limit, Limit kind, Device device);

  bool is_stated() const { return kind_ == Limit::stated; }

  /// The limit, less a share for the tiles of threads and the driver's rounding.
  Index usable() const { return usable_; }

  Index room() const;
  Index peak() const;

  /// Throws `OutOfMemory` if there is no room.
  Block take(Device device, Index bytes, const std::function<Block()>& allocate);

  /// Counts memory that is allocated elsewhere, for as long as the claim lives.
  Block claim(Index bytes);

  /// Makes room for bytes of the result, which the limit does not cover.
  void exempt(Index bytes);

  /// For when that result is given up.
  void revoke_exemptions();

  /// Throws `OutOfMemory` unless the limit is at least this.
  void require_limit(Index bytes) const;

  /// Frees the blocks that are kept, and keeps no more.
  void close();

 private:
  using Key = std::pair<int, Index>;

  void charge(Index bytes);
  void give_back(Key key, Block block);
  void drop_kept();
  [[noreturn]] void refuse(Index needed) const;

  Index limit_;
  Index usable_;
  Limit kind_;
  Device device_;

  mutable std::mutex mutex_;
  std::multimap<Key, Block> kept_;
  Index kept_bytes_ = 0;
  Index used_ = 0;
  Index exempted_ = 0;
  Index peak_ = 0;
  bool closed_ = false;
};

}  // namespace tenfold
