#pragma once

#include <vector>

#include "linalg/thin_svd.hpp"
#include "linalg/threshold.hpp"
#include "tenfold/tubal_models.hpp"
#include "tubal/slices.hpp"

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

/// The real slices and then the complex ones, of those that there are. One of the two factors is orthonormal: `left`,
/// unless the slices are tall.
std::vector<LowRankSlices> truncate_slices(Call& call, const Spectrum& spectrum, linalg::Ranks ranks,
                                           linalg::Budget& budget);

/// The caller's result, times 2^exponent.
Compressed pack(Call& call, const std::vector<LowRankSlices>& groups, const Shape& shape, DType dtype, int exponent,
                Accuracy accuracy);

/// The slices as u · diag(s) · vh, whose factors are real where the slices are.
linalg::ThinSvd slice_svd(Call& call, const Spectrum& spectrum, Precision precision);

}  // namespace tenfold::tubal
