#include "backend/copy_plan.hpp"

#include <algorithm>
#include <cstdlib>
#include <span>
#include <vector>

namespace tenfold {
namespace {

/// Densest in the destination first, with unit modes dropped and adjacent modes merged.
std::vector<CopyPlan::Mode> merged_modes(const Tensor& from, const Tensor& to) {
  std::vector<CopyPlan::Mode> modes;
  for (Index mode = 0; mode < from.order(); ++mode) {
    if (from.extent(mode) > 1) modes.push_back({from.extent(mode), from.stride(mode), to.stride(mode)});
  }
  std::ranges::sort(modes, {}, [](const auto& mode) { return std::abs(mode.to); });
  std::vector<CopyPlan::Mode> merged;
  for (const auto& mode : modes) {
    auto* last = merged.empty() ? nullptr : &merged.back();
    if (last != nullptr && mode.from == last->from * last->extent && mode.to == last->to * last->extent) {
      last->extent = last->extent * mode.extent;
    } else {
      merged.push_back(mode);
    }
  }
  return merged;
}

}  // namespace

CopyPlan::CopyPlan(const Tensor& from, const Tensor& to) {
  std::vector<Mode> modes = merged_modes(from, to);
  if (modes.empty()) return;
  const auto densest = std::ranges::min_element(modes, {}, [](const Mode& mode) { return std::abs(mode.from); });
  transposes = densest != modes.begin();
  if (transposes) std::rotate(modes.begin() + 1, densest, densest + 1);
  along = modes[0];
  if (modes.size() > 1) across = modes[1];
  for (std::size_t mode = 2; mode < modes.size(); ++mode) {
    outer[outer_count++] = modes[mode];
    planes *= modes[mode].extent;
  }
}

bool CopyPlan::try_joining(Index length) {
  const auto divisible = [&](const Mode& mode) { return mode.from % length == 0 && mode.to % length == 0; };
  if (along.from != 1 || along.to != 1 || along.extent % length != 0 || !divisible(across) ||
      !std::all_of(outer, outer + outer_count, divisible)) {
    return false;
  }
  along.extent = along.extent / length;
  across = {across.extent, across.from / length, across.to / length};
  for (Mode& mode : std::span(outer, outer_count)) mode = {mode.extent, mode.from / length, mode.to / length};
  return true;
}

}  // namespace tenfold
