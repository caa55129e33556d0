#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "tenfold/device.hpp"

namespace tenfold {

using Index = std::int64_t;
using Shape = std::vector<Index>;

/// The product of the extents. Throws if the bytes of such a tensor would overflow 64 bits.
Index element_count(const Shape& shape);

/// The `count` indices `start`, `start + step`, ... of one mode.
struct Range {
  Index start = 0;
  Index count = 0;
  Index step = 1;
};

/// A strided view of memory on some device, whose elements are known only by their size.
/// Copies share the memory, and keep its owner alive.
class RawTensor {
 public:
  RawTensor() = default;

  /// An element has 1, 2, 4, 8 or 16 bytes. `strides` are in elements, of any sign; empty strides mean row-major.
  RawTensor(void* data, Index element_size, Shape shape, Shape strides = {}, Device device = {},
            std::shared_ptr<void> owner = {});

  void* data() const { return data_; }
  Index element_size() const { return element_size_; }
  Device device() const { return device_; }
  const Shape& shape() const { return shape_; }
  const Shape& strides() const { return strides_; }
  Index order() const { return static_cast<Index>(shape_.size()); }
  Index extent(Index mode) const { return shape_.at(mode); }
  Index stride(Index mode) const { return strides_.at(mode); }
  Index size() const { return element_count(shape_); }
  Index bytes() const { return size() * element_size_; }

  /// Whether the elements lie row-major, with no gaps.
  bool is_contiguous() const;

  /// The modes by falling stride. The tensor is dense if it is contiguous when permuted so.
  Shape memory_order() const;

  /// The same contiguous memory under another shape. One extent may be -1, to be inferred.
  RawTensor reshaped(Shape shape) const;

  /// A view whose mode `i` is this tensor's mode `axes[i]`.
  RawTensor permuted(const Shape& axes) const;

  /// A view of part of one mode.
  RawTensor sliced(Index mode, Range range) const;

  /// A view with the same first element. The caller vouches that it stays inside the memory.
  RawTensor restrided(Shape shape, Shape strides) const;

 private:
  void* data_ = nullptr;
  Index element_size_ = 4;
  Device device_;
  Shape shape_;
  Shape strides_;
  std::shared_ptr<void> owner_;
};

}  // namespace tenfold
