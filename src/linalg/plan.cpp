#include "linalg/plan.hpp"

#include <algorithm>

#include "linalg/leading_spectrum.hpp"
#include "linalg/leverage.hpp"
#include "linalg/passes.hpp"
#include "linalg/products.hpp"

namespace tenfold::linalg {
namespace {

/// Where `max_rank` binds, a sketch's vectors are judged by their error, and so its coherence matters.
Choice choose(Call& call, Plan& plan, Source& stand_in, const Spectrum& spectrum, const Limits& limits, Doubt doubt) {
  Choice choice = choose_rank(spectrum, limits, doubt);
  const bool binds = choice.rank == limits.max_rank && choice.rank < stand_in.rows();
  if (doubt.sketch_width == 0 || !binds || choice.verdict != Choice::Verdict::proven) return choice;
  if (largest_leverage(call, stand_in, spectrum, choice.rank) < 0.07) return choice;
  doubt.coherent = plan.coherent = true;
  return choose_rank(spectrum, limits, doubt);
}

void extend(Plan& plan, const Tensor& basis, const Choice& choice, const Limits& limits) {
  const Index batch = basis.extent(0);
  plan.bases.push_back(basis);
  plan.reaches_max_rank = plan.reaches_max_rank || choice.rank == limits.max_rank;
  if (plan.allowed && limits.share && worst(choice.losses).bound <= *limits.share) {
    // What earlier steps left unused is already part of this step's share.
    const Loss earlier = worst(plan.losses);
    plan.allowed = earlier.bound + (1 - earlier.estimate) * *limits.share;
  } else {
    plan.allowed.reset();
  }
  for (Index entry = 0; entry < batch; ++entry) {
    const double kept = 1 - plan.losses[entry].estimate;
    plan.losses[entry].estimate += kept * choice.losses[entry].estimate;
    plan.losses[entry].bound += kept * choice.losses[entry].bound;
    plan.optima[entry] += kept * choice.optima[entry];
  }
}

/// The one basis that does what the steps do in turn. `above` counts the rows' indices before each step's modes.
Tensor product_of(Call& call, const std::vector<Tensor>& bases, const Shape& above, Index kept_rows) {
  const Index batch = bases.back().extent(0);
  const bool last_takes_all = bases.back().extent(2) == kept_rows;
  Tensor product = last_takes_all ? bases.back() : identities(call, 1, kept_rows, bases.back().dtype());
  for (Index step = std::ssize(bases) - (last_takes_all ? 2 : 1); step >= 0; --step) {
    const Tensor slabs = call.take(product).reshaped({batch * above[step], bases[step].extent(2), -1});
    product = multiply(call, bases[step], slabs).reshaped({batch, -1, kept_rows});
  }
  return product;
}

}  // namespace

Loss worst(const std::vector<Loss>& losses) {
  return {std::ranges::max(losses, {}, &Loss::estimate).estimate, std::ranges::max(losses, {}, &Loss::bound).bound};
}

Plan make_plan(Call& call, Source& stand_in, const Schedule& schedule, Budget budget, const Doubt& doubt,
               const std::vector<double>& energies) {
  const Index batch = stand_in.batch();
  Plan plan{.losses = std::vector<Loss>(batch), .optima = std::vector<double>(batch)};
  Shape extents = schedule.extents;
  Shape above;
  Tensor rest = schedule.steps.size() > 1 ? call.take(stand_in.whole(call)) : Tensor{};
  for (const Step& step : schedule.steps) {
    const auto first = extents.begin() + step.first;
    above.push_back(element_count({extents.begin(), first}));
    std::optional<TensorSource> part;
    if (schedule.steps.size() > 1) {
      part.emplace(rest.reshaped({batch * above.back(), element_count({first, first + step.count}), -1}),
                   Source::Scale::safe, batch == 1 ? Source::Slabs::side_by_side : Source::Slabs::batch);
    }
    Source& unfolding = part ? *part : stand_in;
    Limits limits = budget.next();
    limits.measured_later = doubt.measured_later;
    Spectrum spectrum = leading_spectrum(call, unfolding, limits, doubt.sketch_width > 0);
    for (Index entry = 0; entry < std::ssize(energies); ++entry) {
      spectrum.rebase(entry, energies[entry] * (1 - plan.losses[entry].estimate));
    }
    const Choice choice = choose(call, plan, unfolding, spectrum, limits, doubt);
    const bool doubted = doubt.noise > 0 || doubt.sketch_width > 0;
    plan.usable = !doubted || choice.verdict == Choice::Verdict::proven;
    if (!plan.usable) return plan;
    extend(plan, leading_columns(spectrum.vectors(), choice.rank), choice, limits);
    budget.spend(worst(choice.losses));
    *first = choice.rank;
    extents.erase(first + 1, first + step.count);
    if (&step == &schedule.steps.back()) break;
    const DType dtype = doubt.sketch_width > 0 ? unfolding.dtype() : widened(unfolding.dtype());
    rest = project(call, unfolding, plan.bases.back(), {dtype}).slabs.tensor();
  }
  plan.product_of_bases = product_of(call, plan.bases, above, element_count(extents));
  plan.kept = std::move(extents);
  return plan;
}

}  // namespace tenfold::linalg
