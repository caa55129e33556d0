#include "tenfold/tensor.hpp"

#include <algorithm>
#include <cstddef>

#include "core/modes.hpp"

namespace tenfold {

Index element_count(const Shape& shape) {
  constexpr Index limit = Index{1} << 58U;
  Index count = 1;
  for (const Index extent : shape) {
    require(extent >= 0, "extents cannot be negative, got shape ", shape);
    require(!__builtin_mul_overflow(count, extent, &count) && count <= limit, "a dense tensor of shape ", shape,
            " has too many entries to address");
  }
  return count;
}

RawTensor::RawTensor(void* data, Index element_size, Shape shape, Shape strides, Device device,
                     std::shared_ptr<void> owner)
    : data_(data),
      element_size_(element_size),
      device_(device),
      shape_(std::move(shape)),
      strides_(std::move(strides)),
      owner_(std::move(owner)) {
  require(element_size > 0 && 16 % element_size == 0, "an element must have 1, 2, 4, 8 or 16 bytes, got ",
          element_size);
  require(size() == 0 || data_ != nullptr, "a tensor of shape ", shape_, " needs memory, got a null pointer");
  if (strides_.empty()) {
    strides_.assign(shape_.size(), 1);
    for (Index mode = order() - 1; mode > 0; --mode) strides_[mode - 1] = strides_[mode] * shape_[mode];
  }
  require(strides_.size() == shape_.size(), "shape ", shape_, " needs one stride per mode, got ", strides_);
}

bool RawTensor::is_contiguous() const {
  Index expected = 1;
  for (Index mode = order() - 1; mode >= 0; --mode) {
    if (shape_[mode] != 1 && strides_[mode] != expected) return false;
    expected *= shape_[mode];
  }
  return true;
}

Shape RawTensor::memory_order() const {
  Shape modes = all_modes(order());
  std::ranges::sort(modes, std::greater{}, [&](Index mode) { return strides_[mode]; });
  return modes;
}

RawTensor RawTensor::reshaped(Shape shape) const {
  require(is_contiguous(), "only a contiguous tensor can be reshaped, got strides ", strides_);
  if (const auto inferred = std::ranges::find(shape, -1); inferred != shape.end()) {
    *inferred = 1;
    *inferred = size() / std::max<Index>(element_count(shape), 1);
  }
  require(element_count(shape) == size(), "cannot reshape ", shape_, " to ", shape);
  return restrided(std::move(shape), {});
}

RawTensor RawTensor::permuted(const Shape& axes) const {
  Shape modes = all_modes(order());
  require(std::ranges::is_permutation(axes, modes), "axes must name each of ", order(), " modes once, got ", axes);
  RawTensor result = *this;
  for (const Index mode : modes) {
    result.shape_[mode] = shape_[axes[mode]];
    result.strides_[mode] = strides_[axes[mode]];
  }
  return result;
}

RawTensor RawTensor::sliced(Index mode, Range range) const {
  require(mode >= 0 && mode < order(), "a tensor of order ", order(), " has no mode ", mode);
  RawTensor result = *this;
  result.shape_[mode] = range.count;
  if (range.count == 0) return result;
  const auto inside = [&](Index index) { return index >= 0 && index < shape_[mode]; };
  Index span = 0;
  require(range.count > 0 && inside(range.start) && !__builtin_mul_overflow(range.count - 1, range.step, &span) &&
              span < shape_[mode] && inside(range.start + span),
          range.count, " indices from ", range.start, " in steps of ", range.step, " leave an extent of ",
          shape_[mode]);
  result.data_ = static_cast<std::byte*>(data_) + range.start * strides_[mode] * element_size_;
  if (range.count > 1) result.strides_[mode] *= range.step;
  return result;
}

RawTensor RawTensor::restrided(Shape shape, Shape strides) const {
  return {data_, element_size_, std::move(shape), std::move(strides), device_, owner_};
}

Tensor::Tensor(RawTensor elements, DType dtype) : RawTensor(std::move(elements)), dtype_(dtype) {
  require(element_size() == size_of(dtype), "elements of ", element_size(), " bytes are not ", name(dtype));
}

void Tensor::require_dtype(DType dtype) const {
  require(dtype == dtype_, "the tensor holds ", name(dtype_), ", not ", name(dtype));
}

}  // namespace tenfold
