#include "backend/contraction_plan.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <span>

namespace tenfold {
namespace {

using Plan = ContractionPlan;
using Modes = std::span<Plan::Mode>;
constexpr Plan::Member in_a = &Plan::Offsets::a;
constexpr Plan::Member in_b = &Plan::Offsets::b;
constexpr Plan::Member in_out = &Plan::Offsets::out;

/// The distance between neighbours along a mode; the largest possible if the tensor lacks it.
Index spacing(const Plan::Mode& mode, Plan::Member tensor) {
  return mode.strides.*tensor == 0 ? std::numeric_limits<Index>::max() : std::abs(mode.strides.*tensor);
}

Index least_spacing(Modes modes, Plan::Member tensor) {
  Index least = std::numeric_limits<Index>::max();
  for (const auto& mode : modes) least = std::min(least, spacing(mode, tensor));
  return least;
}

Index volume(Modes modes) {
  Index size = 1;
  for (const auto& mode : modes) size *= mode.extent;
  return size;
}

/// Moves the modes that `belong` to the front of `rest`, and cuts them off.
template <typename Test>
Modes split_off(Modes& rest, const Test& belong) {
  const Modes found(rest.begin(), std::ranges::partition(rest, belong).begin());
  rest = rest.subspan(found.size());
  return found;
}

/// Orders the modes as they lie in one tensor, and merges those that are adjacent in all three.
Plan::Group arrange(const Plan& plan, Modes modes, Plan::Member tensor) {
  std::ranges::sort(modes, {}, [&](const auto& mode) { return spacing(mode, tensor); });
  Plan::Group group{static_cast<int>(modes.data() - plan.modes), 0, volume(modes)};
  for (const Plan::Mode mode : modes) {
    Plan::Mode& last = modes[std::max(group.count - 1, 0)];
    const auto follows = [&](Plan::Member in) { return mode.strides.*in == last.strides.*in * last.extent; };
    if (group.count > 0 && follows(in_a) && follows(in_b) && follows(in_out)) {
      last.extent = last.extent * mode.extent;
    } else {
      modes[group.count++] = mode;
    }
  }
  if (group.count > 0) group.slowest = modes[group.count - 1].strides;
  return group;
}

}  // namespace

ContractionPlan::ContractionPlan(const Tensor& left, const Tensor& right, const Tensor& result)
    : a(left.data()), b(right.data()), out(result.data()), dtype(result.dtype()) {
  int count = 0;
  for (Index mode = 0; mode < result.order(); ++mode) {
    if (result.extent(mode) == 1) continue;
    modes[count++] = {result.extent(mode), {left.stride(mode), right.stride(mode), result.stride(mode)}};
  }
  Modes shared(modes, count);
  const Modes summed = split_off(shared, [](const Mode& mode) { return mode.strides.out == 0; });
  const Modes kept = shared;
  Modes down = split_off(shared, [](const Mode& mode) { return mode.strides.b == 0; });
  Modes across = split_off(shared, [](const Mode& mode) { return mode.strides.a == 0; });
  swapped = volume(down) < volume(across);
  if (swapped) {
    std::swap(a, b);
    std::swap(down, across);
    for (Mode& mode : Modes(modes, count)) std::swap(mode.strides.a, mode.strides.b);
  }

  // Each index follows the largest tensor that is densest along it.
  const Index depth = volume(summed);
  const bool a_along_terms = least_spacing(summed, in_a) < least_spacing(down, in_a);
  const bool b_along_terms = least_spacing(summed, in_b) < least_spacing(across, in_b);
  const Index height = volume(down);
  const Index width = volume(across);
  terms = arrange(*this, summed, b_along_terms && !a_along_terms ? in_b : in_a);
  entrywise = width == 1 || depth == 1 || height * width < 32;
  if (entrywise) {
    batch = arrange(*this, kept, depth > width ? in_a : in_out);
    return;
  }
  batch = arrange(*this, shared, in_out);
  rows = arrange(*this, down, a_along_terms || depth < width ? in_out : in_a);
  columns = arrange(*this, across, b_along_terms || depth < height ? in_out : in_b);
}

Index ContractionPlan::cache_lines(const Group& group, Member tensor) const {
  const Mode mode = fastest(group);
  const Index run = std::min<Index>(mode.extent, 32);
  const Index bytes = std::min<Index>(std::abs(mode.strides.*tensor) * size_of(dtype), 128);
  return ceil_div(32, run) * std::max<Index>(1, ceil_div(run * bytes, 128));
}

bool ContractionPlan::is_strided(const Group& group, Member tensor) const {
  for (int i = group.first + 1; i < group.first + group.count; ++i) {
    if (modes[i].strides.*tensor != modes[i - 1].strides.*tensor * modes[i - 1].extent) return false;
  }
  return true;
}

bool ContractionPlan::has_runs(const Group& group, Member tensor, Index length) const {
  const void* data = tensor == in_a ? a : tensor == in_b ? b : out;
  if (fastest(group).strides.*tensor != 1 || fastest(group).extent % length != 0) return false;
  for (const Group& other : {batch, rows, columns, terms}) {
    for (int i = other.first; i < other.first + other.count; ++i) {
      if (i != group.first && modes[i].strides.*tensor % length != 0) return false;
    }
  }
  return reinterpret_cast<std::uintptr_t>(data) % (length * size_of(dtype)) == 0;
}

}  // namespace tenfold
