#include "backend/copy_plan.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <vector>

namespace tenfold {

CopyPlan::CopyPlan(const RawTensor& source, const RawTensor& target)
    : from(source.data()), to(target.data()), word(static_cast<int>(source.element_size())), count(source.size()) {
  std::vector<CopyMode> sorted;
  for (Index mode = 0; mode < source.order(); ++mode) {
    if (source.extent(mode) > 1) sorted.push_back({source.extent(mode), source.stride(mode), target.stride(mode)});
  }
  std::ranges::sort(sorted, {}, [](const CopyMode& mode) { return std::abs(mode.to); });
  for (const CopyMode& mode : sorted) {
    CopyMode* last = order == 0 ? nullptr : &modes[order - 1];
    if (last != nullptr && mode.from == last->from * last->extent && mode.to == last->to * last->extent) {
      last->extent = last->extent * mode.extent;
    } else {
      modes[order++] = mode;
    }
  }
  order = std::max(order, 1);
  while (source.element_size() == target.element_size() && word < 16 && try_doubling_words()) word *= 2;
}

bool CopyPlan::transposes() const {
  return std::any_of(modes + 1, modes + order,
                     [&](const CopyMode& mode) { return std::abs(mode.from) < std::abs(modes[0].from); });
}

bool CopyPlan::is_in_order() const {
  return std::ranges::is_sorted(modes, modes + order, {}, [](const CopyMode& mode) { return std::abs(mode.from); });
}

bool CopyPlan::try_doubling_words() {
  const std::span others(modes + 1, modes + order);
  const auto addresses = reinterpret_cast<std::uintptr_t>(from) | reinterpret_cast<std::uintptr_t>(to);
  if (modes[0].from != 1 || modes[0].to != 1 || modes[0].extent % 2 != 0 || addresses % (2 * word) != 0 ||
      std::ranges::any_of(others, [](const CopyMode& mode) { return (mode.from | mode.to) % 2 != 0; })) {
    return false;
  }
  count /= 2;
  modes[0].extent = modes[0].extent / 2;
  for (CopyMode& mode : others) mode = {mode.extent, mode.from / 2, mode.to / 2};
  if (modes[0].extent == 1 && order > 1) {
    std::ranges::copy(others, modes);
    --order;
  }
  return true;
}

}  // namespace tenfold
