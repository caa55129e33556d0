#include "linalg/orthonormalize.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "linalg/passes.hpp"
#include "linalg/products.hpp"
#include "linalg/summary.hpp"
#include "tenfold/error.hpp"

namespace tenfold::linalg {

// Single precision does not feel a shift that spares dependent columns a breakdown.
CholeskyRound::CholeskyRound(Call& call, const Tensor& y, DType accuracy, Triangle kind)
    : call_(&call),
      accuracy_(accuracy),
      shift_(is_wide(accuracy) ? 0 : 2e-14),
      gram_(column_gram(call, y)),
      inverse_(call->cholesky(gram_, kind, shift_)) {}

Tensor CholeskyRound::factor() const { return (*call_)->cholesky(gram_, Triangle::factor, shift_); }

// Rounding the Gram matrix leaves the columns ε / λ from orthonormal along each of its eigenvectors, and moves them by
// ε / √λ.
int CholeskyRound::rounds_needed() {
  if (!amplification_) amplification_ = summarize(*call_, (*call_)->amplification(gram_, inverse_)).largest;
  const auto n = static_cast<double>(gram_.extent(1));
  if (*amplification_ < n + (is_wide(accuracy_) ? std::clamp(n, 8.0, 128.0) : 1e6)) return 1;
  return *amplification_ < 1e13 ? 2 : 3;
}

namespace {

// Cholesky QR, repeated. A round divides the condition number by 1e7 or more, and a round that starts from
// well-conditioned columns ends at rounding level.
Tensor cholesky_qr(Call& call, Tensor y, DType accuracy, bool stable, std::optional<CholeskyRound> first = {}) {
  for (int round = 0; round < 16; ++round) {
    CholeskyRound current = first ? *first : CholeskyRound(call, y, accuracy);
    first.reset();
    if (!stable) y = multiply(call, y, current.inverse());  // which runs during the wait
    if (current.rounds_needed() == 1) return stable ? multiply(call, y, current.inverse()) : y;
    if (stable) {
      y = round == 0 ? call.copy(y, y.dtype()) : y;
      call->divide(y, current.factor());
    }
    // Exactly dependent columns need something to amplify: noise under the rounding error of a unit column.
    const double amplitude = epsilon(DType::float64) / 4 / std::sqrt(static_cast<double>(y.extent(1)));
    if (round > 0) call->add_noise(y, amplitude, call.next_seed());
  }
  throw Error("orthonormalisation did not converge");
}

}  // namespace

Tensor orthonormalize(Call& call, Tensor y, DType accuracy) { return cholesky_qr(call, std::move(y), accuracy, false); }

// Double precision has digits to spare for single, even after a product with an inverse.
Tensor stable_orthonormalize(Call& call, Tensor y, DType accuracy, std::optional<CholeskyRound> first) {
  return cholesky_qr(call, std::move(y), accuracy, is_wide(accuracy), std::move(first));
}

Tensor stable_basis(Call& call, const Tensor& y, DType accuracy) {
  if (y.extent(1) <= y.extent(2)) return identities(call, y.extent(0), y.extent(1), y.dtype());
  return stable_orthonormalize(call, y, accuracy);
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
