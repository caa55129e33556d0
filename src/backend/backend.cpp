#include "backend/backend.hpp"

namespace tenfold {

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

}  // namespace tenfold
