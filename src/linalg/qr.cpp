#include "linalg/qr.hpp"

#include <algorithm>

#include "linalg/contract.hpp"
#include "linalg/orthonormalize.hpp"
#include "linalg/products.hpp"

namespace tenfold::linalg {
namespace {

/// Multiplies by a triangle of ones, which is a view of one vector of zeros and ones.
Tensor upper_triangle(Call& call, const Tensor& stack) {
  const Index rows = stack.extent(1);
  const Index columns = stack.extent(2);
  const Tensor steps = call.zeros({rows + columns}, stack.dtype());
  const Tensor ones = steps.sliced(0, {rows, columns});
  call->copy(identities(call, 1, 1, stack.dtype()).restrided({columns}, {0}), ones);
  return contract(call, {{stack, {0, 1, 2}}, {ones.restrided({rows, columns}, {-1, 1}), {1, 2}}}, {0, 1, 2}, stack);
}

}  // namespace

QrFactors thin_qr(Call& call, const Tensor& matrices) {
  if (auto factors = call->householder_qr(matrices, {})) return *factors;
  const Tensor leading = leading_columns(matrices, std::min(matrices.extent(1), matrices.extent(2)));
  const DType dtype = matrices.dtype();
  const auto in_double = [&](const Tensor& stack) { return is_wide(dtype) ? stack : call.copy(stack, widened(dtype)); };
  const Tensor q = stable_orthonormalize(call, in_double(leading), dtype);
  return {q, upper_triangle(call, coordinates_in(call, q, in_double(matrices)))};
}

std::optional<QrFactors> QrSequence::by_reflections(const Tensor& y) {
  if (rounds_ == 1) return std::nullopt;
  std::optional<QrFactors> factors = call_->householder_qr(y, {.rounds = rounds_});
  if (factors) factors->q = call_.take(factors->q);
  return factors;
}

QrFactors QrSequence::operator()(const Tensor& y) {
  if (y.extent(1) <= y.extent(2)) return {identities(call_, 1, y.extent(1), y.dtype()), y};
  if (++untested_ < 16) {
    if (auto factors = by_reflections(y)) return *factors;
  }
  CholeskyRound first(call_, y, accuracy_);
  rounds_ = first.rounds_needed();
  untested_ = 0;
  if (auto factors = by_reflections(y)) return *factors;
  const Tensor q = stable_orthonormalize(call_, y, accuracy_, first);
  const bool factor_is_cheaper = y.extent(1) >= 8 * y.extent(2) &&
                                 static_cast<double>(y.size() * y.extent(2)) > 2 * call_->traits().flops_per_operation;
  return {q, rounds_ == 1 && factor_is_cheaper ? first.factor() : coordinates_in(call_, q, y)};
}

}  // namespace tenfold::linalg
