#include "permute/schedule.hpp"

#include <algorithm>

#include "tenfold/error.hpp"

namespace tenfold::permutation {
namespace {

/// The axes, with the mode of an element's bytes last.
Shape with_bytes(Shape axes) {
  axes.push_back(std::ssize(axes));
  return axes;
}

}  // namespace

Schedule::Schedule(Call& call, const RawTensor& memory, const Reordering& reordering, const Limits& limits)
    : call_(call), memory_(memory) {
  const Reordering whole = reordering.simplified();
  for (Limits tried = limits; !try_lay_out(whole, plan_in_place(whole, tried)); tried.packing *= 0.75) {
    if (tried.packing < 1e-9) throw DeviceError("permute_inplace: the device cannot hold a tile");
  }
}

RawTensor Schedule::view(Shape extents, Index unit) const {
  extents.push_back(unit);
  return {memory_.data(), 1, std::move(extents), {}, memory_.device()};
}

void Schedule::add_tiles(const RawTensor& from, const RawTensor& to, Overlap overlap) {
  steps_.emplace_back(TilePlan(CopyPlan(from, to), overlap, call_->tile_memory(overlap)));
}

bool Schedule::try_lay_out(Reordering whole, const Plan& plan) {
  steps_.clear();
  work_ = {};
  work_ = call_->allocate_tightly(plan.scratch_bytes());

  std::vector<RawTensor> remainders;
  std::vector<Reordering> unpeeled;
  for (const auto [mode, remainder, bytes] : plan.peels) {
    const RawTensor all = view(whole.extents, whole.unit);
    unpeeled.push_back(whole);
    const Index kept = whole.extents[mode] -= remainder;
    const RawTensor last = all.sliced(mode, {kept, remainder});
    add_tiles(last, remainders.emplace_back(work_.restrided(last.shape(), {})), Overlap::none);
    work_ = work_.sliced(0, {bytes, work_.size() - bytes});
    if (mode > 0) add_tiles(all.sliced(mode, {0, kept}), view(whole.extents, whole.unit), Overlap::earlier);
  }
  for (const auto& [kind, step] : plan.passes) {
    const RawTensor from = view(step.extents, step.unit).permuted(with_bytes(step.axes));
    const RawTensor to = view(step.result_extents(), step.unit);
    if (kind == Pass::Kind::vectors) {
      steps_.emplace_back(CyclePlan(CopyPlan(from, to), work_));
    } else {
      add_tiles(from, to, kind == Pass::Kind::mirror ? Overlap::mirrored : Overlap::slabs);
    }
  }
  for (Index peel = std::ssize(plan.peels) - 1; peel >= 0; --peel) {
    const Index mode = std::ranges::find(whole.axes, plan.peels[peel].mode) - whole.axes.begin();
    const RawTensor closed = view(whole.result_extents(), whole.unit);
    whole = unpeeled[peel];
    const RawTensor all = view(whole.result_extents(), whole.unit);
    if (mode > 0) add_tiles(closed, all.sliced(mode, {0, closed.extent(mode)}), Overlap::later);
    add_tiles(remainders[peel].permuted(with_bytes(whole.axes)),
              all.sliced(mode, {closed.extent(mode), plan.peels[peel].remainder}), Overlap::none);
  }
  return std::ranges::all_of(steps_, [&](const auto& step) {
    const auto* tiles = std::get_if<TilePlan>(&step);
    return tiles == nullptr || call_->tiles_held(*tiles, work_.bytes()) >= tiles->group;
  });
}

void Schedule::run() const {
  // A GPU loads a kernel at its first launch, which can run out of memory. Those of tiles were loaded to be sized.
  for (const auto& step : steps_) {
    if (const auto* cycles = std::get_if<CyclePlan>(&step)) call_->prepare(*cycles);
  }
  for (const auto& step : steps_) {
    const auto* tiles = std::get_if<TilePlan>(&step);
    tiles != nullptr ? call_->move_tiles(*tiles, work_) : call_->move_vectors(std::get<CyclePlan>(step));
  }
}

}  // namespace tenfold::permutation
