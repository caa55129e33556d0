#pragma once

#include "tenfold/tensor.hpp"

namespace tenfold::stream {

/// A tensor in a file of the temporary folder. The file has no name, and so goes with the spill or the process.
class Spill {
 public:
  /// Throws a `FileError` now, and never later, if the disk is too small.
  Spill(const Shape& shape, DType dtype);
  Spill(const Spill&) = delete;
  Spill& operator=(const Spill&) = delete;
  ~Spill();

  /// The mapped file, row-major. Its views name the parts to read and write.
  const Tensor& tensor() const { return tensor_; }

  /// Between such a view and a host tensor of its shape. Any thread may call them.
  void read(const Tensor& view, const Tensor& to, int threads) const { transfer(view, to, false, threads); }
  void write(const Tensor& from, const Tensor& view) const { transfer(view, from, true, 1); }

 private:
  void transfer(const Tensor& view, const Tensor& host, bool writes, int threads) const;

  int file_;
  Tensor tensor_;
};

}  // namespace tenfold::stream
