#pragma once

#include <memory>
#include <utility>

#include "tenfold/dtype.hpp"
#include "tenfold/raw_tensor.hpp"

namespace tenfold {

/// A strided view of real or complex numbers on some device. Copies share the memory, and keep its owner alive.
class Tensor : public RawTensor {
 public:
  Tensor() = default;

  /// `strides` are in elements, of any sign; empty strides mean row-major.
  Tensor(void* data, DType dtype, Shape shape, Shape strides = {}, Device device = {}, std::shared_ptr<void> owner = {})
      : RawTensor(data, size_of(dtype), std::move(shape), std::move(strides), device, std::move(owner)),
        dtype_(dtype) {}

  /// Throws unless the elements have the dtype's size.
  Tensor(RawTensor elements, DType dtype);

  /// Views the caller's row-major memory, which must outlive the view. Only `permute_inplace` writes to it.
  template <typename T>
  static Tensor view(const T* data, Shape shape, Device device = {}) {
    return {const_cast<T*>(data), dtype_of<T>(), std::move(shape), {}, device};
  }

  using RawTensor::data;

  /// The first element. Throws unless `T` is the tensor's dtype.
  template <typename T>
  T* data() const {
    require_dtype(dtype_of<T>());
    return static_cast<T*>(data());
  }

  DType dtype() const { return dtype_; }
  const RawTensor& raw() const { return *this; }

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): the same views, with the dtype kept
  Tensor reshaped(Shape shape) const { return {raw().reshaped(std::move(shape)), dtype_}; }
  Tensor permuted(const Shape& axes) const { return {raw().permuted(axes), dtype_}; }
  Tensor sliced(Index mode, Range range) const { return {raw().sliced(mode, range), dtype_}; }
  Tensor restrided(Shape shape, Shape strides) const {
    return {raw().restrided(std::move(shape), std::move(strides)), dtype_};
  }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

 private:
  void require_dtype(DType dtype) const;

  DType dtype_ = DType::float32;
};

}  // namespace tenfold
