#include "stream/box.hpp"

#include <algorithm>
#include <utility>

#include "core/integer.hpp"

namespace tenfold::stream {

Shape inverse_of(const Shape& axes) {
  Shape inverse(axes.size());
  for (Index place = 0; place < std::ssize(axes); ++place) inverse[axes[place]] = place;
  return inverse;
}

Box whole_box(const Shape& shape) {
  Box box;
  box.reserve(shape.size());
  for (const Index extent : shape) box.push_back({.count = extent});
  return box;
}

Shape shape_of(const Box& box) {
  Shape shape(box.size());
  std::ranges::transform(box, shape.begin(), &Range::count);
  return shape;
}

Box intersection(const Box& a, const Box& b) {
  Box common(a.size());
  std::ranges::transform(a, b, common.begin(), [](Range x, Range y) {
    const Index start = std::max(x.start, y.start);
    return Range{start, std::max<Index>(0, std::min(x.start + x.count, y.start + y.count) - start)};
  });
  return common;
}

Box relative_to(Box box, const Box& frame) {
  for (std::size_t mode = 0; mode < box.size(); ++mode) box[mode].start -= frame[mode].start;
  return box;
}

Tensor part_of(Tensor tensor, const Box& box) {
  for (Index mode = 0; mode < tensor.order(); ++mode) {
    if (box[mode].count != tensor.extent(mode)) tensor = tensor.sliced(mode, box[mode]);
  }
  return tensor;
}

Tiling::Tiling(Box box, Shape memory_order, const Shape& unit, Index most)
    : box_(std::move(box)), order_(std::move(memory_order)), extents_(shape_of(box_)) {
  if (size_of(box_) == 0) return;
  std::ranges::transform(extents_, unit, extents_.begin(), [](Index a, Index b) { return std::min(a, b); });
  for (auto mode = order_.rbegin(); mode != order_.rend(); ++mode) {
    Index& extent = extents_[*mode];
    const Index fitting = std::max<Index>(1, most / element_count(extents_));
    // A multiple of 4 keeps the rows of a block aligned.
    extent =
        extent * fitting >= box_[*mode].count ? box_[*mode].count : extent * (fitting < 32 ? fitting : fitting / 4 * 4);
    if (extent < box_[*mode].count) break;
  }
  count_ = 1;
  for (const Index mode : order_) count_ *= ceil_div(box_[mode].count, extents_[mode]);
}

Box Tiling::operator[](Index block) const {
  Box part = box_;
  for (auto mode = order_.rbegin(); mode != order_.rend(); ++mode) {
    const Index along = ceil_div(box_[*mode].count, extents_[*mode]);
    const Index skipped = block % along * extents_[*mode];
    part[*mode] = {box_[*mode].start + skipped, std::min(extents_[*mode], box_[*mode].count - skipped)};
    block /= along;
  }
  return part;
}

}  // namespace tenfold::stream
