#include "backend/backend.hpp"

#include <algorithm>

#include "core/workspace.hpp"

namespace tenfold {

Index Backend::room() const { return workspace_ ? workspace_->room() : Index{1} << 60U; }

Index Backend::affordable(Index count, Index bytes) const {
  return std::max<Index>(1, std::min(count, room() / 3 / std::max<Index>(bytes, 1)));
}

std::shared_ptr<void> Backend::claim(Index bytes) { return workspace_ ? workspace_->claim(bytes) : nullptr; }

Index Backend::block_bytes() const {
  constexpr Index largest = Index{32} << 20U;
  return workspace_ ? std::clamp<Index>(workspace_->usable() / 32 / 4096 * 4096, 4096, largest) : largest;
}

RawTensor Backend::allocate_raw(const Shape& shape, Index element_size) {
  const Index bytes = std::max<Index>(element_count(shape) * element_size, 1);
  std::shared_ptr<void> block;
  if (workspace_) {
    block = workspace_->take(device_, footprint(bytes), [&] { return allocate_exactly(footprint(bytes)); });
  } else {
    block = allocate_pooled(bytes);
  }
  void* data = block.get();
  return {data, element_size, shape, {}, device_, std::move(block)};
}

void Backend::copy(const Tensor& from, const Tensor& to) {
  if (from.dtype() == to.dtype()) return copy_raw(from, to);
  if (from.size() == 0) return;
  if (from.size() < Index{1} << 18U || !CopyPlan(from, to).transposes()) return convert(from, to);
  // A large transposition needs tiles, which move bits alone. It is done in the narrower precision.
  const bool widens = from.element_size() < to.element_size();
  const Shape order = (widens ? to : from).memory_order();
  const Tensor source = from.permuted(order);
  const Tensor target = to.permuted(order);
  const Tensor narrow = allocate(source.shape(), (widens ? from : to).dtype());
  widens ? copy_raw(source, narrow) : convert(source, narrow);
  widens ? convert(narrow, target) : copy_raw(narrow, target);
}

void Backend::copy_each(const std::vector<Tensor>& from, const std::vector<Tensor>& to) {
  for (std::size_t i = 0; i < from.size(); ++i) copy_raw(from[i], to[i]);
}

}  // namespace tenfold
