#include "linalg/polar.hpp"

#include "linalg/graded_eigh.hpp"
#include "linalg/products.hpp"

namespace tenfold::linalg {

// The second Gram matrix is graded, and so resolves what the first lost in rounding. The columns of A V are then nearly
// orthogonal, and one round of Cholesky QR makes them U.
void polar_factor(Call& call, const Tensor& matrices, const Tensor& out) {
  const auto inverse_factor = [&](const Tensor& y) {
    return call->cholesky(column_gram(call, y), Triangle::inverse, 0);
  };
  if (matrices.extent(2) == 1) return call->product(matrices, inverse_factor(matrices), out, {});
  const Tensor coarse = call->eigh(column_gram(call, matrices)).vectors;
  const Tensor graded = multiply(call, matrices, coarse);
  const Tensor fine = graded_eigh(call, column_gram(call, graded)).vectors;
  const Tensor scaled = multiply(call, graded, fine);
  call->product(scaled, multiply(call, inverse_factor(scaled), adjoint(multiply(call, coarse, fine))), out, {});
}

}  // namespace tenfold::linalg
