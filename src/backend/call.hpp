#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "core/random.hpp"
#include "core/workspace.hpp"

namespace tenfold {

/// One public call: its back end, its random numbers, and the traffic between the caller's device and the working one.
class Call {
 public:
  /// `home` is where the input lives, and where results go.
  Call(const Context& context, Device home, std::uint64_t seed = 0);

  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  Backend* operator->() const { return backend_.get(); }
  Backend& operator*() const { return *backend_; }
  blocks::Operations& blocks();
  std::uint64_t next_seed() { return random_bits(seed_, draws_++); }

  /// Where the random numbers stand. Going back there repeats them.
  std::uint64_t draws() const { return draws_; }
  void rewind(std::uint64_t draws) { draws_ = draws; }

  Backend& host() const { return *host_; }
  Usage& usage() { return usage_; }

  /// Null unless memory is limited.
  Workspace* workspace() const { return workspace_.get(); }

  /// Unless it has a limit already, keeps the call within its share of the memory that is free.
  void limit_to_free_memory(Index device_users, Index host_users);

  /// Sees that there is a limit, and throws if it is too small for streaming.
  void prepare_to_stream();

  /// Whether work that takes these bytes on the device can go ahead without streaming.
  bool can_hold(double bytes) const;

  /// What may be allocated beside the blocks of a stream.
  Index spare_bytes() const { return backend_->room() - 10 * backend_->block_bytes(); }

  /// What may be allocated on the host, apart from the limit.
  Index spare_host_bytes() const { return host_users_ == 0 ? 0 : host_->available() / host_users_; }

  /// Says that this many bytes about to be allocated belong to the result, which a limit does not cover.
  void exempt(Index bytes);

  /// For a result that is written in pieces and then delivered: on the host, unless the caller's device is working.
  Tensor allocate_result(const Shape& shape, DType dtype);
  Tensor zero_result(const Shape& shape, DType dtype);

  /// The input, row-major: on the working device, unless it is on the host and can be uploaded as it lies.
  Tensor row_major(const Tensor& input);

  /// A tensor of the caller's or the host's, on the working device. Copies only if it is elsewhere.
  RawTensor resident(const RawTensor& input);
  Tensor resident(const Tensor& input) { return {resident(input.raw()), input.dtype()}; }

  /// The same, row-major.
  RawTensor take(const RawTensor& input);
  Tensor take(const Tensor& input) { return {take(input.raw()), input.dtype()}; }

  /// A tensor of the working device, row-major on the caller's device as `dtype`. Copies only if it must.
  Tensor deliver(const Tensor& result, DType dtype);
  RawTensor deliver(const RawTensor& result);

  /// Writes a contiguous tensor that `resident` gave back to where it came from.
  void deliver_into(const RawTensor& result, const RawTensor& home);

  /// Throws `OutOfMemory` if the working device or the caller's could never hold this much.
  void require_capacity(double bytes, const std::string& purpose) const;

  /// Waits for the results and reports completion.
  void finish();

  Tensor zeros(const Shape& shape, DType dtype);

  /// A new row-major copy, as `dtype`.
  Tensor copy(const Tensor& tensor, DType dtype);

  /// A tensor of the working device, row-major on the host. It may be the same memory.
  Tensor to_host(const Tensor& tensor) { return {to_host(*backend_, tensor), tensor.dtype()}; }

  /// The real parts of a wide tensor, on the host.
  std::vector<double> read(const Tensor& tensor);

  /// One float64 from each of the tensors, with one wait for the device.
  std::vector<double> read_each(const std::vector<Tensor>& numbers);

  /// A float64 vector on the working device.
  Tensor write(const std::vector<double>& values);

 private:
  Backend& home_backend() { return home_backend_ ? *home_backend_ : *backend_; }
  Backend& result_backend() { return home_backend_ ? *host_ : *backend_; }
  RawTensor to_host(Backend& backend, const RawTensor& tensor);

  Monitor monitor_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Backend> home_backend_;
  std::unique_ptr<Backend> host_;
  std::shared_ptr<blocks::Operations> blocks_;
  std::shared_ptr<Workspace> workspace_;
  Usage usage_;
  Index host_users_ = 0;
  std::uint64_t seed_;
  std::uint64_t draws_ = 0;
};

}  // namespace tenfold
