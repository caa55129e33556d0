// Any permutation is three passes. Let I be some last modes of the input, and O some last modes of the result.
//   1. Vectors over I move, so that the rest of O comes to stand before I.
//   2. Each slab, over I and O, is reordered so that O comes last.
//   3. Vectors over O move to their places.
// Long vectors want I and O large, and the slab must be small. Splitting a mode gives finer choices, and a pass that
// would change nothing is left out.

#include "permute/plan.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "backend/cycle_plan.hpp"
#include "core/modes.hpp"

namespace tenfold::permutation {
namespace {

// Costs are in copies of the tensor, as measured on a GPU. A CPU ranks the chains in much the same way.
constexpr double slab_cost = 1.3;

/// Splits a mode of the simplified reordering so that its inner part has `length` indices.
struct Cut {
  Index mode;
  Index length;
};

/// What cuts leave to be permuted, and what that costs.
struct Problem {
  Reordering reordering;
  Plan plan;
};

/// Of moving long runs that start at multiples of this many bytes.
double word_cost(Index bytes) { return bytes % 16 == 0 ? 1.15 : bytes % 4 == 0 ? 1.35 : bytes % 2 == 0 ? 1.7 : 2.2; }

double vector_cost(Index vector_bytes, Index tensor_bytes, Index work_bytes) {
  if (tensor_bytes / vector_bytes > CyclePlan::most_vectors) return HUGE_VAL;
  const Index flags = CyclePlan::least_scratch(tensor_bytes / vector_bytes);
  const double overdraft = std::max(0.0, static_cast<double>(2 * flags) / static_cast<double>(work_bytes) - 1);
  return word_cost(vector_bytes) + 220 / static_cast<double>(vector_bytes) + 100 * overdraft;
}

/// The cut that gives vectors of about `wanted` bytes at the end of this order of modes. It prefers a divisor, and
/// then whole words and small remainders.
std::optional<Cut> cut_for(const Reordering& whole, const Shape& order, Index wanted, Index scratch_bytes) {
  Index inner = whole.unit;
  auto mode = order.rbegin();
  for (; mode != order.rend() && inner * whole.extents[*mode] < 2 * wanted; ++mode) inner *= whole.extents[*mode];
  if (mode == order.rend() || 2 * inner > wanted) return std::nullopt;
  const Index extent = whole.extents[*mode];
  const double slice_share =
      static_cast<double>(whole.bytes()) / static_cast<double>(extent) / static_cast<double>(scratch_bytes);
  std::optional<Cut> best;
  double least = HUGE_VAL;
  const Index middle = wanted / inner;
  for (Index distance = 0; distance <= middle && least > 0.01; ++distance) {
    for (const Index length : {middle + distance, middle - distance / 2}) {
      const double share = static_cast<double>(extent % length) * slice_share;
      const double penalty = (share > 0 ? 2 + share : 0) + word_cost(length * inner) - word_cost(16);
      if (length < 2 || length >= extent || share > 0.25 || penalty >= least) continue;
      best = {*mode, length};
      least = penalty;
    }
  }
  return best;
}

/// The choices at the end of one order of modes: no cut, or one.
std::vector<std::vector<Cut>> cuts_for(const Reordering& whole, const Shape& order, Index scratch_bytes) {
  std::vector<std::vector<Cut>> choices(1);
  for (Index wanted = 256; wanted <= 16384 && wanted * wanted <= whole.bytes(); wanted *= 4) {
    if (const auto cut = cut_for(whole, order, wanted, scratch_bytes)) choices.push_back({*cut});
  }
  return choices;
}

Problem after_cuts(const Reordering& whole, std::vector<Cut> cuts, Index scratch_bytes) {
  Problem problem{whole, {.peels = {}, .passes = {}, .work_bytes = scratch_bytes}};
  std::ranges::sort(cuts, std::greater{}, &Cut::mode);  // so that a split renumbers no mode that is yet to be cut
  for (const auto [mode, length] : cuts) {
    const Index before = problem.reordering.bytes();
    problem.reordering = problem.reordering.split(mode, length);
    if (whole.extents[mode] % length == 0) continue;
    problem.plan.peels.push_back(
        {mode, whole.extents[mode] % length, round_up(before - problem.reordering.bytes(), 64)});
    problem.plan.work_bytes -= problem.plan.peels.back().scratch_bytes;
    problem.plan.cost += 0.05 + word_cost(whole.unit) * ((mode == 0 ? 0 : 1) + (mode == whole.axes[0] ? 0 : 1));
  }
  return problem;
}

/// I is the input's modes from `first_in` on, and O the result's from `first_out` on.
std::vector<Pass> three_passes(const Reordering& whole, Index first_in, Index first_out) {
  const Shape& axes = whole.axes;
  const Shape input = all_modes(std::ssize(axes));
  const auto in_o = [&](Index mode) { return std::find(axes.begin() + first_out, axes.end(), mode) != axes.end(); };
  const auto outside = [&](Index mode) { return mode < first_in && !in_o(mode); };

  Shape gathered = input;
  const Index outer = std::stable_partition(gathered.begin(), gathered.end(), outside) - gathered.begin();
  Shape turned = axes;
  std::stable_partition(turned.begin(), turned.end(), outside);
  // The leading modes are reordered by the first pass if there is one, and otherwise by the last.
  gathered == input ? std::copy_n(input.begin(), outer, turned.begin())
                    : std::copy_n(turned.begin(), outer, gathered.begin());

  std::vector<Pass> passes;
  const auto add = [&](Pass::Kind kind, const Shape& before, const Shape& after) {
    Reordering step = between(whole.extents, whole.unit, before, after).simplified();
    if (step.order() > 0) passes.push_back({kind, std::move(step)});
  };
  add(Pass::Kind::vectors, input, gathered);
  add(Pass::Kind::slabs, gathered, turned);
  add(Pass::Kind::vectors, turned, axes);
  return passes;
}

/// Tries every I and O, and replaces `best` if one is cheaper.
void improve(Plan& best, const Problem& problem, const Limits& limits) {
  const Reordering& whole = problem.reordering;
  const Shape& axes = whole.axes;
  const Index order = whole.order();
  const Index bytes = whole.bytes();
  const Index work = problem.plan.work_bytes;
  const double largest = limits.packing * static_cast<double>(limits.on_chip_bytes > 0 ? limits.on_chip_bytes : work);
  Index in_bytes = whole.unit;
  for (Index first_in = order - 1; first_in >= 0; --first_in) {
    in_bytes *= whole.extents[first_in];
    Index out_bytes = whole.unit;
    Index slab_bytes = in_bytes;
    Index slab_modes = order - first_in;
    Index first_of_slab = first_in;
    for (Index first_out = order - 1; first_out >= 0; --first_out) {
      const Index mode = axes[first_out];
      out_bytes *= whole.extents[mode];
      slab_bytes *= mode < first_in ? whole.extents[mode] : 1;
      slab_modes += mode < first_in ? 1 : 0;
      first_of_slab = std::min(first_of_slab, mode);
      if (static_cast<double>(slab_bytes) > largest) break;
      const bool gathers = first_of_slab + slab_modes < order;
      const bool scatters =
          slab_modes > order - first_out || (!gathers && !std::is_sorted(axes.begin(), axes.begin() + first_out));
      const double cost = problem.plan.cost + slab_cost + 0.1 * static_cast<double>(slab_bytes) / largest +
                          (gathers ? vector_cost(in_bytes, bytes, work) : 0) +
                          (scatters ? vector_cost(out_bytes, bytes, work) : 0);
      if (cost < best.cost) best = {problem.plan.peels, three_passes(whole, first_in, first_out), work, cost};
    }
  }
}

Plan cheapest(const Reordering& reordering, const Limits& limits) {
  const Index scratch = limits.scratch_bytes;
  if (reordering.is_mirroring()) return {{}, {{Pass::Kind::mirror, reordering}}, scratch, 1};
  Plan best{
      {}, {{Pass::Kind::vectors, reordering}}, scratch, vector_cost(reordering.unit, reordering.bytes(), scratch)};
  improve(best, after_cuts(reordering, {}, scratch), limits);
  if (best.cost > slab_cost + 1) {
    const Shape input = all_modes(reordering.order());
    const auto outputs = cuts_for(reordering, reordering.axes, scratch);
    for (const auto& in : cuts_for(reordering, input, scratch)) {
      for (const auto& out : outputs) {
        std::vector<Cut> cuts = in;
        if (!out.empty() && (in.empty() || in[0].mode != out[0].mode)) cuts.push_back(out[0]);
        improve(best, after_cuts(reordering, cuts, scratch), limits);
      }
    }
  }
  return best;
}

}  // namespace

Index Plan::scratch_bytes() const {
  Index total = work_bytes;
  for (const Peel& peel : peels) total += peel.scratch_bytes;
  return total;
}

Index scratch_allowance(Index tensor_bytes) {
  constexpr Index page = Index{2} << 20U;  // the unit in which a GPU lends memory
  const Index bytes = std::max({tensor_bytes / 200, std::min(tensor_bytes / 50, 4 * page), page / 2});
  return bytes < page ? bytes : bytes / page * page;
}

Plan plan_in_place(const Reordering& reordering, const Limits& limits) {
  if (reordering.order() == 0) return {};
  Plan plan = cheapest(reordering, limits);
  const Index allowed = plan.work_bytes;
  if (limits.on_chip_bytes > 0) plan.work_bytes = 16;  // tiles then need only a counter
  for (const auto& [kind, step] : plan.passes) {
    if (kind != Pass::Kind::vectors) continue;
    plan.work_bytes = std::max({plan.work_bytes, allowed, CyclePlan::least_scratch(element_count(step.extents))});
  }
  return plan;
}

}  // namespace tenfold::permutation
