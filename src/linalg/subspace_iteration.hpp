#pragma once

#include <functional>
#include <vector>

#include "backend/call.hpp"
#include "linalg/spectrum.hpp"

namespace tenfold::linalg {

/// G = A Aᴴ for a batch of matrices, however it is applied.
struct GramOperator {
  std::function<Tensor(const Tensor&)> apply;
  std::vector<double> traces;
  Noise noise;
};

/// What each of a batch's blocks of Ritz values would gain if its residual, whose squared norm is given, led to an
/// unseen eigenvalue as large as the block's last. It is doubled, because the last has not converged either.
std::vector<double> possible_gains(const std::vector<double>& values, std::vector<double> residuals, Index width);

/// Block subspace iteration from a random start. The block carries over from one operator to a similar one.
class SubspaceIteration {
 public:
  SubspaceIteration(Call& call, Index side, DType dtype) : call_(call), side_(side), dtype_(dtype) {}

  /// Widens the block to `width` with random vectors, applies G `steps` times, and applies it once more for the Ritz
  /// pairs and their residuals.
  Spectrum advance(const GramOperator& gram, Index width, int steps);

 private:
  Call& call_;
  Index side_;
  DType dtype_;

  /// G times the last Ritz vectors.
  Tensor image_;
};

}  // namespace tenfold::linalg
