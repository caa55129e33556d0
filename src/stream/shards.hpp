#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backend/call.hpp"
#include "tenfold/communicator.hpp"

namespace tenfold::stream {

/// The collective operations of one call. With no communicator, this process is the only shard.
///
/// A shard that fails must go on taking part, or the others would wait for ever. So local work runs in `attempt`, which
/// notes a failure and skips later work, and the next `agree` throws it on every shard.
class Shards {
 public:
  explicit Shards(Communicator* comm);

  bool communicates() const { return comm_ != nullptr; }
  int own() const { return own_; }
  int count() const { return count_; }
  bool leads() const { return own_ == 0; }
  Index exchanged_bytes() const { return exchanged_; }

  void attempt(const std::function<void()>& work);
  void agree();

  /// Whether an error has already reached every shard, or the communicator has failed.
  bool ended() const { return ended_; }

  /// Shares out cores and memory among the shards of a machine, and makes the buffers that tensors pass through.
  void join(Call& call);

  /// Throws on every shard unless all have the same text.
  void require_same(const std::string& description);

  /// The shards' values, in their order.
  std::vector<double> gather(double value);

  void sum(std::vector<double>& values);

  /// From the leader. A tensor must be contiguous, and of one shape everywhere unless the shard has failed.
  void broadcast(std::vector<Shape>& lists);
  void broadcast(Call& call, const Tensor& tensor, Index bytes);

  /// Into the leader's contiguous tensor. Every shard must have its own, as after `agree`.
  void sum(Call& call, const Tensor& tensor);

  /// The most that `exchange` can send or receive at once, and where.
  Index message_bytes() const { return outbox_.bytes(); }
  std::byte* outbox() const { return static_cast<std::byte*>(outbox_.data()); }
  std::byte* inbox() const { return static_cast<std::byte*>(inbox_.data()); }
  void exchange(const Shape& sent_sizes, const Shape& received_sizes);

 private:
  void communicate(Index bytes, const std::function<void()>& operation);

  template <typename Sequence>
  void broadcast(Sequence& items, int from);

  Communicator* comm_;
  int own_;
  int count_;
  std::exception_ptr failure_;
  bool ended_ = false;
  Index exchanged_ = 0;
  RawTensor outbox_;
  RawTensor inbox_;
  std::shared_ptr<void> threads_;
};

}  // namespace tenfold::stream
