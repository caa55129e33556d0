#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "tenfold/device.hpp"

namespace tenfold {

class Communicator;

/// What a decomposition took of this process.
struct Usage {
  /// How many times the input, or this shard's part of it, was read. 0 if it was small enough to hold whole.
  int reads = 0;

  /// The most that was allocated at once, apart from the result. Measured only when streaming or under a limit.
  std::int64_t peak_bytes = 0;

  /// Written to spill files.
  std::int64_t spilled_bytes = 0;

  /// Handed to the communicator, or received from it.
  std::int64_t exchanged_bytes = 0;
};

/// Where and how one call runs. Results return to the input's device, and are complete when the call returns.
struct Context {
  /// Where to compute; by default, where the input lives.
  std::optional<Device> device{};

  /// The `cudaStream_t` to order the work on. It belongs to the input's GPU or, for host input, to `device`.
  void* stream = nullptr;

  /// Receives a rising estimate of the share done, ending at 1. Runs on the calling thread, and may throw.
  std::function<void(double)> progress{};

  /// Polled on the calling thread; returning true ends the call with `Cancelled`.
  std::function<bool()> cancelled{};

  /// The bytes that the call may allocate on all devices together, apart from its result and library handles.
  /// The decompositions, and tubal `product`, `svd` and `compress`, stream to stay within it. Other calls throw
  /// `OutOfMemory` rather than pass it.
  std::optional<std::int64_t> memory_limit{};

  /// For `decompose` alone: every process of it makes the same call, and all get the same result.
  Communicator* comm = nullptr;

  /// With `comm`, the mode along which the shards' slabs join, in the order of the shards. If there is none, every
  /// shard passes the whole tensor, and reads only a part.
  std::optional<std::int64_t> shard_mode = -1;

  /// If set, `decompose` fills it in.
  Usage* usage = nullptr;
};

}  // namespace tenfold
