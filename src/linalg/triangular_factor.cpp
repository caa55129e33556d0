// At most two rounds of Cholesky QR, whatever the condition number. The first, shifted by δ, leaves Q₁ = y R₁⁻¹ with
// columns whose norms fall with their independence. Rounding in the second then adds only about δ ε to yᴴ y.

#include "linalg/triangular_factor.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "linalg/orthonormalize.hpp"
#include "linalg/products.hpp"

namespace tenfold::linalg {
namespace {

/// How many rows of R are left once those at the end that are negligible in every column are dropped.
Index needed_rows(Call& call, const Tensor& r, const Tensor& gram, Index suspects) {
  constexpr double negligible = 10 * epsilon(DType::float64);
  const Index n = r.extent(2);
  std::vector<double> weights = call.read(diagonal(gram));
  for (double& weight : weights) weight = weight > 1e-200 ? 1 / std::sqrt(weight) : 0;
  const Tensor relative = call.copy(r.sliced(1, {n - suspects, suspects}), r.dtype());
  call->scale(relative.reshaped({suspects, n, 1}), call.write(weights));
  const std::vector<double> energies = call.read(call->reduce(relative.reshaped({suspects, n}), Reduction::energy));

  // The last k rows lie mostly in k columns.
  Index dropped = 0;
  double lost = 0;
  for (Index count = 1; count <= std::min(suspects, n - 1); ++count) {
    lost += energies[suspects - count];
    if (lost <= negligible * negligible * static_cast<double>(count)) dropped = count;
  }
  return n - dropped;
}

Tensor in_two_rounds(Call& call, const Tensor& y, const Tensor& gram, Dependent dependent) {
  const Index n = y.extent(2);
  Tensor first = call->cholesky(gram, Triangle::factor, 1e-14);
  const Tensor q = call.copy(y, y.dtype());
  call->divide(q, first);
  Tensor second_gram = column_gram(call, q);

  if (dependent == Dependent::kept) return multiply(call, call->cholesky(second_gram, Triangle::factor, 0), first);

  // Dependent columns go last, so that no later column leans on their rounding errors.
  const std::vector<double> energies = call.read(diagonal(second_gram));
  std::vector<double> order(n);
  std::iota(order.begin(), order.end(), 0);
  const auto independent = [&](double column) { return energies[static_cast<Index>(column)] > 1e-4; };
  const Index suspects = std::ssize(std::ranges::stable_partition(order, independent));
  if (!std::ranges::is_sorted(order)) {
    const Tensor permutation =
        call->look_up(identities(call, 1, n, y.dtype()), call.write(order), {}).reshaped({1, n, n});
    second_gram = multiply(call, multiply(call, permutation, second_gram), transposed(permutation));
    first = multiply(call, permutation, first);
  }
  const Tensor r = multiply(call, call->cholesky(second_gram, Triangle::factor, 0), first);
  return suspects == 0 ? r : r.sliced(1, {.count = needed_rows(call, r, gram, suspects)});
}

}  // namespace

Tensor TriangularFactors::operator()(const Tensor& y) {
  if (y.extent(1) < y.extent(2)) return y;
  std::optional<CholeskyRound> first;
  if (failures_ < 2 && y.extent(1) >= 2 * y.extent(2)) {
    first.emplace(call_, y, accuracy_, Triangle::unchecked_inverse);
    failures_ = first->rounds_needed() == 1 ? 0 : failures_ + 1;
    if (failures_ == 0) return first->factor();
  }
  if (dependent_ == Dependent::kept) {
    if (auto factors = call_->householder_qr(y, {.with_q = false})) return factors->r;
  }
  return in_two_rounds(call_, y, first ? first->gram() : column_gram(call_, y), dependent_);
}

}  // namespace tenfold::linalg
