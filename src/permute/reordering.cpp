#include "permute/reordering.hpp"

#include <algorithm>

namespace tenfold::permutation {

Shape Reordering::result_extents() const {
  Shape result;
  for (const Index mode : axes) result.push_back(extents[mode]);
  return result;
}

Reordering Reordering::simplified() const {
  // The next mode in the input that is not a unit one, or `order()`.
  const auto successor = [&](Index mode) {
    return std::find_if(extents.begin() + mode + 1, extents.end(), [](Index extent) { return extent > 1; }) -
           extents.begin();
  };
  Shape merged(extents.size(), 1);
  Shape heads;
  Index expected = -1;
  for (const Index mode : axes) {
    if (extents[mode] == 1) continue;
    if (mode != expected) heads.push_back(mode);
    merged[heads.back()] *= extents[mode];
    expected = successor(mode);
  }
  Index element = unit;
  if (expected == order()) {
    element *= merged[heads.back()];
    heads.pop_back();
  }
  Shape sorted = heads;
  std::ranges::sort(sorted);
  return between(merged, element, sorted, heads);
}

bool Reordering::is_mirroring() const {
  return result_extents() == extents && std::ranges::all_of(axes, [&](Index mode) { return axes[axes[mode]] == mode; });
}

Reordering Reordering::split(Index mode, Index length) const {
  Reordering result{extents, {}, unit};
  result.extents[mode] = length;
  result.extents.insert(result.extents.begin() + mode, extents[mode] / length);
  for (const Index axis : axes) {
    if (axis <= mode) result.axes.push_back(axis);
    if (axis >= mode) result.axes.push_back(axis + 1);
  }
  return result;
}

Reordering between(const Shape& extents, Index unit, const Shape& before, const Shape& after) {
  Reordering result{.extents = {}, .axes = {}, .unit = unit};
  for (const Index mode : before) result.extents.push_back(extents[mode]);
  for (const Index mode : after) result.axes.push_back(std::ranges::find(before, mode) - before.begin());
  return result;
}

}  // namespace tenfold::permutation
