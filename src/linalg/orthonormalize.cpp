#include "linalg/orthonormalize.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/passes.hpp"
#include "linalg/products.hpp"
#include "tenfold/error.hpp"

namespace tenfold::linalg {

namespace {

// Cholesky QR, repeated. A round divides the condition number by 1e7 or more, and a round that starts from nearly
// orthogonal columns ends at rounding level.
Tensor cholesky_qr(Call& call, Tensor y, bool by_substitution) {
  for (int round = 0; round < 16; ++round) {
    const Tensor gram = column_gram(call, y);
    const Tensor coupling = call->coupling(gram);
    const Tensor triangle = call->cholesky(gram, by_substitution ? Triangle::factor : Triangle::inverse, 0);
    if (by_substitution) {
      call->divide(y, triangle);
    } else {
      y = multiply(call, y, triangle);
    }
    if (std::ranges::all_of(call.read(coupling), [](double value) { return value < 0.25; })) return y;
    // Exactly dependent columns need something to amplify: noise under the rounding error of a unit column.
    const double amplitude = epsilon(DType::float64) / 4 / std::sqrt(static_cast<double>(y.extent(1)));
    if (round > 0) call->add_noise(y, amplitude, call.next_seed());
  }
  throw Error("orthonormalisation did not converge");
}

}  // namespace

Tensor orthonormalize(Call& call, Tensor y) { return cholesky_qr(call, std::move(y), false); }

Tensor stable_orthonormalize(Call& call, const Tensor& y) { return cholesky_qr(call, call.copy(y, y.dtype()), true); }

Tensor stable_basis(Call& call, const Tensor& y) {
  if (y.extent(1) <= y.extent(2)) return identities(call, y.extent(0), y.extent(1), y.dtype());
  return stable_orthonormalize(call, y);
}

Tensor coordinates_in(Call& call, const Tensor& basis, const Tensor& y) {
  Tensor coordinates = multiply(call, adjoint(basis), y);
  if (TensorSource source(y); y.extent(1) > 8192) refine_projection(call, source, basis, coordinates);
  return coordinates;
}

Tensor recondition(Call& call, const Tensor& y) {
  return multiply(call, y, call->cholesky(column_gram(call, y), Triangle::inverse, 0));
}

}  // namespace tenfold::linalg
