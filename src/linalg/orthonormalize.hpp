#pragma once

#include <optional>

#include "backend/call.hpp"

namespace tenfold::linalg {

/// The R of one round of Cholesky QR, for a wide stack.
class CholeskyRound {
 public:
  CholeskyRound(Call& call, const Tensor& y, DType accuracy, Triangle kind = Triangle::inverse);

  const Tensor& gram() const { return gram_; }
  const Tensor& inverse() const { return inverse_; }
  Tensor factor() const;

  /// How many reach the rounding of `accuracy`, this one included; 3 stands for any more. It waits for the device.
  int rounds_needed();

 private:
  Call* call_;
  DType accuracy_;
  double shift_;
  Tensor gram_;
  Tensor inverse_;
  std::optional<double> amplification_;
};

/// The Q of a QR factorisation with a positive diagonal, for a wide stack with rows >= columns.
/// Where columns are dependent or zero, Q is completed with random directions.
Tensor orthonormalize(Call& call, Tensor y, DType accuracy = DType::float64);

/// The same, with the columns of y in the span of Q to rounding even if they are far from orthogonal.
/// `first` is its first round, if that has been taken.
Tensor stable_orthonormalize(Call& call, Tensor y, DType accuracy = DType::float64,
                             std::optional<CholeskyRound> first = {});

/// That Q, or the identity if y has no more rows than columns.
Tensor stable_basis(Call& call, const Tensor& y, DType accuracy = DType::float64);

/// Qᴴ y for one such Q, corrected for the rounding of its sums if they are long.
Tensor coordinates_in(Call& call, const Tensor& basis, const Tensor& y);

/// One round of `orthonormalize`, with no wait for the device: the same span, and better conditioned.
Tensor recondition(Call& call, const Tensor& y);

}  // namespace tenfold::linalg
