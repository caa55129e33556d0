#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "backend/call.hpp"
#include "stream/box.hpp"
#include "stream/spill.hpp"
#include "tenfold/input.hpp"

namespace tenfold::stream {

/// A tensor that is read and written by boxes, wherever it lies: on a device, in a spill file, or behind a `Reader`.
class Store {
 public:
  /// Receives a box's entries on the working device. They are valid for the operations that it issues.
  using Visitor = std::function<void(const Box& box, const Tensor& block)>;

  Store() = default;
  explicit Store(const Input& input);

  /// Row-major and uninitialised: on the working device if it leaves room, else on the host, else spilled.
  static Store allocate(Call& call, const Shape& shape, DType dtype);

  const Shape& shape() const { return shape_; }
  DType dtype() const { return reader_ ? reader_->dtype : tensor_.dtype(); }
  Index size() const { return element_count(shape_); }
  Index bytes() const { return size() * size_of(dtype()); }
  Device home() const { return reader_ ? reader_->home : tensor_.device(); }

  /// The modes from the slowest.
  Shape memory_order() const;

  /// The least that can be read.
  Shape chunk() const;

  /// The tensor, if it is in memory and not a spill.
  const Tensor* memory() const { return reader_ || spill_ ? nullptr : &tensor_; }
  bool lies_on(Device device) const { return memory() != nullptr && tensor_.device() == device; }

  Store part(const Box& box) const;

  /// Views of one that `allocate` gave.
  Store reshaped(const Shape& shape) const { return viewed(tensor_.reshaped(shape)); }
  Store permuted(const Shape& axes) const { return viewed(tensor_.permuted(axes)); }

  /// Blocks of whole chunks, of the size that the device streams.
  Tiling tiling(Call& call) const;

  /// Visits the blocks in turn, while the next are read and uploaded.
  void read(Call& call, const Tiling& blocks, const Visitor& visit) const;

  /// All of it on the working device, with any strides. It may be the store's own memory.
  Tensor read(Call& call) const;

  /// From a tensor of the working device, of this shape and dtype and any strides.
  void write(Call& call, const Tensor& from) const;
  void write(Call& call, const Store& from) const;

  /// A copy from `allocate`, for which each chunk is read once.
  Store copied(Call& call) const;

  /// The largest real or imaginary part, which is infinite if any is NaN.
  double largest(Call& call) const;

 private:
  Store viewed(Tensor view) const;

  /// Memory that holds a box with no gaps, in the order of the store.
  Tensor packed(void* data, const Box& box, Device device) const;

  Shape shape_;
  Tensor tensor_;
  std::shared_ptr<Spill> spill_;
  std::optional<Reader> reader_;

  /// The part of the reader's tensor that this is.
  Box frame_;
};

}  // namespace tenfold::stream
