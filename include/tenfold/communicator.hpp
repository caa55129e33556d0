#pragma once

#include <cstddef>
#include <span>

#include "tenfold/tensor.hpp"

namespace tenfold {

/// The processes, or shards, that share one decomposition. Every shard calls the same operations in the same order,
/// on the thread that made the call. Buffers are on the host, and hold at most 32 MiB. `mpi.hpp` has one over MPI.
class Communicator {
 public:
  Communicator() = default;
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  virtual ~Communicator() = default;

  /// This process's number, from 0, and how many there are.
  virtual int shard() const = 0;
  virtual int shards() const = 0;

  virtual void broadcast(std::span<std::byte> bytes, int from) = 0;

  /// Replaces a float32 or float64 vector by its sum over the shards.
  virtual void sum(const Tensor& values) = 0;

  /// Sends consecutive pieces of `sent` to shards 0, 1, ..., and receives theirs likewise. The sizes are in bytes.
  virtual void exchange(std::span<const std::byte> sent, const Shape& sent_sizes, std::span<std::byte> received,
                        const Shape& received_sizes) = 0;
};

}  // namespace tenfold
