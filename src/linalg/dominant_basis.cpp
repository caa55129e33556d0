#include "linalg/dominant_basis.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "backend/blocks/operations.hpp"
#include "linalg/dense_spectrum.hpp"
#include "linalg/orthonormalize.hpp"
#include "linalg/passes.hpp"
#include "linalg/products.hpp"

namespace tenfold::linalg {
namespace {

/// Purification's matrix, with one operation for each part of a step.
class Iterate {
 public:
  Iterate(Call& call, Tensor gram) : call_(call), x_(std::move(gram)) {}

  blocks::Moments start(double shift) {
    const Tensor next = call_->allocate(x_.shape(), x_.dtype());
    call_.blocks().run({{{Matrices(next), {{1 / traces(call_, x_).front(), Matrices(x_)}, {shift}}}}});
    return become(next);
  }

  blocks::Moments step(blocks::Polynomial polynomial) {
    const auto [linear, quadratic] = polynomial;
    const Tensor next = call_->allocate(x_.shape(), x_.dtype());
    call_->product(x_, adjoint(x_), next, {.scale = quadratic, .hermitian = true});
    if (linear != 0) call_->add(x_, next, linear);
    return become(next);
  }

  const Tensor& matrix() const { return x_; }

 private:
  blocks::Moments become(const Tensor& next) {
    x_ = next;
    const double second = squared_norm(call_, x_);
    return {traces(call_, x_).front(), second};
  }

  Call& call_;
  Tensor x_;
};

/// With it, Cholesky QR does not break down, and a round gains five digits of the condition number.
constexpr double safe_shift = 1e-10;

/// An orthonormal basis of the columns of y, which the stage may be what fills. After one round of Cholesky QR the Gram
/// matrix is I + E, and mostly E² is lost in rounding. Then I - E / 2 does the work of a second round.
Tensor spanning_basis(Call& call, const Tensor& y, const blocks::Stage& filling = {}, double shift = 0,
                      int rounds = 5) {
  const Tensor gram = call->allocate({1, y.extent(2), y.extent(2)}, y.dtype());
  const Tensor rough = call->allocate(y.shape(), y.dtype());
  Tensor basis = call->allocate(y.shape(), y.dtype());
  const Matrices given(y);
  const Matrices q(rough);
  const Matrices e(gram);
  call.blocks().run({filling, {{e, {{1, given.adjoint(), given}}}}});
  const Tensor inverse = call->cholesky(gram, Triangle::unchecked_inverse, shift);
  call.blocks().run({{{q, {{1, given, Matrices(inverse)}}}},
                     {{e, {{1, q.adjoint(), q}, {-1}}}},
                     {{Matrices(basis), {{1, q}, {-0.5, q, e}}}}});
  const double defect = squared_norm(call, gram);
  if (defect < 1e-16) return basis;
  const bool broke_down = !std::isfinite(defect);
  if (rounds == 1) return orthonormalize(call, broke_down ? y : rough);
  return spanning_basis(call, broke_down ? y : rough, {}, broke_down || defect > 4 ? safe_shift : 0, rounds - 1);
}

Tensor diagonalised_basis(Call& call, const Tensor& gram, const blocks::SubspaceLimits& limits) {
  if (limits.min_weight == 0) return leading_columns(call->eigh(gram).vectors, limits.max_rank);
  const Spectrum spectrum = gram_spectrum(call, gram);
  Index rank = 1;
  while (rank < limits.max_rank && spectrum.values()[rank] >= limits.min_weight * spectrum.total(0)) ++rank;
  return leading_columns(spectrum.vectors(), rank);
}

}  // namespace

std::optional<Tensor> purified_basis(Call& call, const Tensor& gram, const blocks::SubspaceLimits& limits) {
  const Tensor random = random_matrices(call, {1, gram.extent(1), limits.max_rank}, gram.dtype());
  Iterate iterate(call, gram);
  const std::optional<Index> fused = call.blocks().try_purify(gram, limits);
  const Index rank = fused ? *fused : blocks::purify(iterate, limits);
  if (rank == 0) return std::nullopt;
  if (rank == gram.extent(1)) return identities(call, 1, rank, gram.dtype());
  const Tensor y = call->allocate({1, gram.extent(1), rank}, gram.dtype());
  return spanning_basis(call, y,
                        {{Matrices(y), {{1, Matrices(iterate.matrix()), Matrices(leading_columns(random, rank))}}}});
}

std::optional<Tensor> lossless_basis(Call& call, const Tensor& matrix, Index rank) {
  const Tensor random = random_matrices(call, {1, matrix.extent(2), rank}, matrix.dtype());
  Tensor basis = spanning_basis(call, multiply(call, matrix, random), {}, safe_shift);
  TensorSource source(matrix);
  if (residual(call, source, basis, multiply(call, adjoint(basis), matrix)).front() <= 1e-14) return basis;
  return std::nullopt;
}

Tensor dominant_basis(Call& call, const Tensor& slabs, blocks::SubspaceLimits limits) {
  TensorSource source(slabs, Source::Scale::safe, Source::Slabs::side_by_side);
  limits.max_rank = std::min({limits.max_rank, source.rows(), source.columns()});
  if (limits.min_weight == 0 && limits.max_rank == source.rows())
    return identities(call, 1, source.rows(), slabs.dtype());
  if (limits.min_weight == 0 && limits.max_rank == source.columns() && source.slabs() == 1)
    return spanning_basis(call, slabs);
  if (call.blocks().prefers_purification(source.rows())) {
    if (auto basis = purified_basis(call, gram(call, source), limits)) return *basis;
  }
  return diagonalised_basis(call, gram(call, source), limits);
}

}  // namespace tenfold::linalg
