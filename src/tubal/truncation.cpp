#include "tubal/truncation.hpp"

namespace tenfold::tubal {

linalg::Budget budget_for(std::string_view caller, const TruncationOptions& options, DType dtype) {
  constexpr Index transforms = 14;
  linalg::Budget budget(caller, options, dtype, 1 + transforms);
  budget.spend({}, transforms);
  return budget;
}

std::vector<LowRankSlices> truncate_slices(Call& call, const Spectrum& spectrum, linalg::Ranks ranks,
                                           linalg::Budget& budget) {
  const Frequencies frequencies = frequencies_of(spectrum);
  const bool tall = spectrum.slices.extent(1) > spectrum.slices.extent(2);
  std::vector<linalg::WeightedBatch> batches;
  std::vector<LowRankSlices> groups;
  const auto add = [&](Range range, const Tensor& matrices) {
    batches.push_back({tall ? transposed(matrices) : matrices, frequencies.weight(range.start)});
    groups.push_back({range, {}, {}, {}});
  };
  if (spectrum.real) add(frequencies.real_ones(), real_slices(call, spectrum));
  if (const Range range = frequencies.complex_ones(); range.count > 0) add(range, spectrum.slices.sliced(0, range));
  for (std::size_t group = 0;
       auto& [basis, projection, kept] : linalg::truncate_jointly(call, batches, ranks, budget)) {
    groups[group] = {groups[group].frequencies, tall ? transposed(projection) : basis,
                     tall ? transposed(basis) : projection, std::move(kept)};
    ++group;
  }
  return groups;
}

linalg::ThinSvd slice_svd(Call& call, const Spectrum& spectrum, Precision precision) {
  std::vector<double> values;
  const std::vector<Tensor> factors = factorize_slices(call, spectrum, [&](const Tensor& matrices) {
    linalg::ThinSvd svd = linalg::stack_svd(call, matrices, precision);
    if (values.empty()) values = std::move(svd.s);  // those of the real slices are the same the second time
    return std::vector{svd.u, svd.vh};
  });
  return {factors[0], std::move(values), factors[1]};
}

}  // namespace tenfold::tubal
