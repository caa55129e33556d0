#include "tubal/truncation.hpp"

namespace tenfold::tubal {
namespace {

std::vector<linalg::WeightedBatch> batches_of(Call& call, const StoredSlices& slices,
                                              const std::vector<Range>& groups) {
  std::vector<linalg::WeightedBatch> batches;
  for (const Range group : groups) {
    const auto load = [&call, &slices, group] {
      const Tensor matrices = slices.matrices(call, group);
      return slices.rows() > slices.columns() ? transposed(matrices) : matrices;
    };
    batches.push_back(
        {load, group.count, std::min(slices.rows(), slices.columns()), slices.frequencies().weight(group.start)});
  }
  return batches;
}

}  // namespace

linalg::Budget budget_for(std::string_view caller, const TruncationOptions& options, DType dtype) {
  constexpr Index transforms = 14;
  linalg::Budget budget(caller, options, dtype, 1 + transforms);
  budget.spend({}, transforms);
  return budget;
}

SliceTruncator::SliceTruncator(Call& call, const StoredSlices& slices, linalg::Ranks ranks, linalg::Budget& budget)
    : tall_(slices.rows() > slices.columns()),
      groups_(slices.groups_to_factorize(call)),
      joint_(call, batches_of(call, slices, groups_), ranks, budget,
             slices.is_streamed() ? linalg::Held::in_turn : linalg::Held::together) {}

Shape SliceTruncator::most_ranks() const {
  Shape ranks;
  for (std::size_t group = 0; group < groups_.size(); ++group) place(joint_.most_ranks()[group], groups_[group], ranks);
  return ranks;
}

void SliceTruncator::run(const std::function<void(const LowRankSlices&)>& take) {
  joint_.run([&](std::size_t group, const linalg::JointTruncation& kept) {
    take({groups_[group], tall_ ? transposed(kept.projection) : kept.basis,
          tall_ ? transposed(kept.basis) : kept.projection, kept.ranks});
  });
}

linalg::ThinSvd slice_svd(Call& call, const Spectrum& spectrum, Precision precision) {
  Tensor values;
  const std::vector<Tensor> factors = factorize_slices(call, spectrum, [&](const Tensor& matrices) {
    const linalg::ThinSvd svd = linalg::stack_svd(call, matrices, precision);
    if (values.data() == nullptr) values = svd.s;  // those of the real slices are the same the second time
    return std::vector{svd.u, svd.vh};
  });
  return {factors[0], values, factors[1]};
}

}  // namespace tenfold::tubal
