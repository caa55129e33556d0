#pragma once

#include <vector>

#include "linalg/source.hpp"
#include "linalg/spectrum.hpp"

namespace tenfold::linalg {

/// The SVD of a source within a subspace Q, and the measured ‖A - Q Qᴴ A‖². Nothing in it cancels, so it serves tails
/// that are lost in the rounding of a Gram matrix.
class CapturedRange {
 public:
  /// Q spans the columns of the wide `block`.
  CapturedRange(Call& call, Source& source, Tensor block);

  /// With gains that are certain: no SVD of A can beat this one by more than the residual.
  Spectrum bounded() const;

  /// With the gains that the Ritz residuals suggest, as in subspace iteration. It takes one more pass.
  Spectrum estimated();

  /// After `estimated`: A Aᴴ times the vectors, as the block of the next step.
  Tensor image() const;

 private:
  Call& call_;
  Source& source_;
  Tensor vectors_;
  std::vector<double> values_;
  std::vector<double> outside_;

  /// The part of the image that lies outside Q.
  Tensor escaped_;
};

}  // namespace tenfold::linalg
