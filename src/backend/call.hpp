#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "core/random.hpp"

namespace tenfold {

/// One public call: its back end, its random numbers, and the traffic between the caller's device and the working one.
class Call {
 public:
  /// `home` is where the input lives, and where results go.
  Call(const Context& context, Device home, std::uint64_t seed = 0);

  Backend* operator->() const { return backend_.get(); }
  Backend& operator*() const { return *backend_; }
  blocks::Operations& blocks();
  std::uint64_t next_seed() { return random_bits(seed_, draws_++); }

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

  /// The real parts of a wide tensor, on the host.
  std::vector<double> read(const Tensor& tensor);

  /// One float64 from each of the tensors, with one wait for the device.
  std::vector<double> read_each(const std::vector<Tensor>& numbers);

  /// A float64 vector on the working device.
  Tensor write(const std::vector<double>& values);

 private:
  Backend& home_backend() { return home_backend_ ? *home_backend_ : *backend_; }
  RawTensor to_host(Backend& backend, const RawTensor& tensor);

  Monitor monitor_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Backend> home_backend_;
  std::unique_ptr<Backend> host_;
  std::shared_ptr<blocks::Operations> blocks_;
  std::uint64_t seed_;
  std::uint64_t draws_ = 0;
};

}  // namespace tenfold
