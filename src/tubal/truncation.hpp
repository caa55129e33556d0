#pragma once

#include <vector>

#include "linalg/thin_svd.hpp"
#include "linalg/threshold.hpp"
#include "tenfold/tubal_models.hpp"
#include "tubal/stored_slices.hpp"

namespace tenfold::tubal {

/// Some frequencies' slices, real or complex, as left · right. Each keeps the first of the terms.
struct LowRankSlices {
  Range frequencies;
  Tensor left;
  Tensor right;
  Shape ranks;
};

/// The transforms round about as much as a few more truncations would.
linalg::Budget budget_for(std::string_view caller, const TruncationOptions& options, DType dtype);

/// Copies a group's ranks to their places among those of all the frequencies.
inline void place(const Shape& ranks, Range group, Shape& all) {
  all.resize(std::max(std::ssize(all), group.start + (group.count - 1) * group.step + 1));
  for (Index entry = 0; entry < group.count; ++entry) all[group.start + entry * group.step] = ranks[entry];
}

/// Truncates all the slices as one tensor.
class SliceTruncator {
 public:
  SliceTruncator(Call& call, const StoredSlices& slices, linalg::Ranks ranks, linalg::Budget& budget);

  /// For each frequency.
  Shape most_ranks() const;

  /// Hands over the real slices and then the complex ones, in groups of rising frequency. One of the two factors is
  /// orthonormal: `left`, unless the slices are tall.
  void run(const std::function<void(const LowRankSlices&)>& take);

 private:
  bool tall_;
  std::vector<Range> groups_;
  linalg::JointTruncator joint_;
};

/// The caller's result, times 2^exponent.
Compressed pack(Call& call, const std::vector<LowRankSlices>& groups, const Shape& shape, DType dtype, int exponent,
                Accuracy accuracy);

/// The slices as u · diag(s) · vh, whose factors are real where the slices are.
linalg::ThinSvd slice_svd(Call& call, const Spectrum& spectrum, Precision precision);

}  // namespace tenfold::tubal
