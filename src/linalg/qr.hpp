#pragma once

#include "backend/call.hpp"

namespace tenfold::linalg {

/// The thin QR of a contiguous stack of a safe scale, at any condition number. The factors may be strided or widened.
QrFactors thin_qr(Call& call, const Tensor& matrices);

/// Factors wide contiguous matrices in turn, of which each is likely to be conditioned as the one before it was.
class QrSequence {
 public:
  QrSequence(Call& call, DType accuracy) : call_(call), accuracy_(accuracy) {}

  /// y = Q R to the rounding of `accuracy` in each column, with contiguous factors. If y has no more rows than columns,
  /// Q is the identity.
  QrFactors operator()(const Tensor& y);

 private:
  std::optional<QrFactors> by_reflections(const Tensor& y);

  Call& call_;
  DType accuracy_;

  /// The rounds of Cholesky QR that the last matrix tested needed, and how many have been taken to be like it.
  int rounds_ = 1;
  int untested_ = 0;
};

}  // namespace tenfold::linalg
