#pragma once

#include <functional>
#include <memory>

#include "backend/call.hpp"

namespace tenfold::linalg {

class LargeSource;

/// A batch of matrices that is read in passes, a block of columns at a time.
///
/// It is described as slabs of shape (rows, columns). The slabs are either the matrices of a batch, or stand side by
/// side in one matrix, which is how the unfolding along a middle mode lies in a row-major tensor.
class Source {
 public:
  /// Receives all slabs' columns in `range`, as a (slabs, rows, range.count) view on the working device.
  using Visitor = std::function<void(const Tensor& block, Range range)>;

  enum class Slabs : std::uint8_t { batch, side_by_side };

  /// Whether the data is known to be finite, and of a size whose square neither overflows nor underflows.
  enum class Scale : std::uint8_t { unchecked, safe };

  Source(const Shape& shape, DType dtype, Slabs slabs, Scale scale)
      : shape_(shape), dtype_(dtype), batch_(slabs == Slabs::batch ? shape[0] : 1), scale_(scale) {}
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  Index batch() const { return batch_; }
  Index slabs() const { return shape_[0]; }
  Index rows() const { return shape_[1]; }
  Index slab_columns() const { return shape_[2]; }
  Index columns() const { return slabs() / batch_ * slab_columns(); }
  Slabs layout() const { return batch_ == slabs() ? Slabs::batch : Slabs::side_by_side; }
  DType dtype() const { return dtype_; }
  Scale scale() const { return scale_; }
  double bytes() const { return static_cast<double>(element_count(shape_) * size_of(dtype_)); }

  void pass(Call& call, const Visitor& visit) {
    call->monitor().begin_pass(bytes());
    read(call, visit);
  }

  /// All the slabs, on the working device.
  virtual Tensor whole(Call& call);

  /// Itself, if it is streamed or shared among shards.
  virtual LargeSource* large() { return nullptr; }

  /// Whether each pass fetches it from a disk or over a link, so that reads count for more than flops.
  virtual bool is_streamed() const { return false; }

 private:
  virtual void read(Call& call, const Visitor& visit) = 0;

  Shape shape_;
  DType dtype_;
  Index batch_;
  Scale scale_;
};

/// Slabs in memory. On the working device they are one block. On the host they must be contiguous, and are uploaded
/// during the first pass, whose work on each block overlaps the upload of the next.
class TensorSource final : public Source {
 public:
  explicit TensorSource(Tensor slabs, Scale scale = Scale::safe, Slabs layout = Slabs::batch)
      : Source(slabs.shape(), slabs.dtype(), layout, scale), data_(std::move(slabs)) {}

  Tensor whole(Call& call) override;

 private:
  void read(Call& call, const Visitor& visit) override;

  Tensor data_;
};

}  // namespace tenfold::linalg
