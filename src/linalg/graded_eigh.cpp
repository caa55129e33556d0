// Jacobi rotations keep the accuracy of graded matrices (Demmel and Veselić 1992), but suit only small ones. A large
// one is peeled: its leading values are already right, a rotation by tiny angles uncouples them from the rest, and an
// ordinary eigensolver then resolves the next few orders of magnitude of that rest.

#include "linalg/graded_eigh.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "linalg/products.hpp"

namespace tenfold::linalg {
namespace {

Tensor part(const Tensor& matrix, Range rows, Range columns) { return matrix.sliced(1, rows).sliced(2, columns); }

/// Vᴴ G V, exactly Hermitian: an eigensolver reads one triangle, and the angles must agree with what it read.
Tensor congruent(Call& call, const Tensor& gram, const Tensor& v) {
  const Tensor half = call->allocate(gram.shape(), gram.dtype());
  call->product(adjoint(v), multiply(call, gram, v), half, {.scale = 0.5});
  Tensor whole = call.copy(half, half.dtype());
  call->product(adjoint(half), identities(call, 1, gram.extent(1), gram.dtype()), whole, {.accumulate = true});
  return whole;
}

void peel(Call& call, const Tensor& gram, std::span<const double> negligible, double resolved_share,
          const Eigenpairs& to);

/// Uncouples the first `count` values, whose `inverses` are given, and solves the rest. Returns the rest's values.
std::vector<double> solve_rest(Call& call, const Tensor& gram, Index count, const std::vector<double>& inverses,
                               std::span<const double> negligible, double resolved_share, const Tensor& vectors) {
  const Range head{0, count};
  const Range tail{count, gram.extent(1) - count};
  const Tensor angles = call.copy(part(gram, head, tail), gram.dtype());
  call->scale(angles.reshaped({1, -1, tail.count}), call.write(inverses));
  const Tensor rest = call.copy(part(gram, tail, tail), gram.dtype());
  call->product(adjoint(angles), part(gram, head, tail), rest, {.scale = -1, .accumulate = true});

  Eigenpairs inner = call->eigh(rest);
  if (tail.count > call->jacobi_limit(gram.dtype())) {
    const Tensor coarse = inner.vectors;
    inner.vectors = call->allocate(coarse.shape(), coarse.dtype());
    peel(call, congruent(call, rest, coarse), negligible, resolved_share, inner);
    inner.vectors = multiply(call, coarse, inner.vectors);
  }
  // [I, -X V; Xᴴ, V], for the angles X and the rest's vectors V.
  call->product(adjoint(angles), part(vectors, head, head), part(vectors, tail, head), {});
  call->product(angles, inner.vectors, part(vectors, head, tail), {.scale = -1});
  call->copy(inner.vectors, part(vectors, tail, tail));
  return call.read(inner.values);
}

/// A matrix's values under its `negligible` one need not be told apart. Matrices that have about as many resolved
/// values go together.
void peel(Call& call, const Tensor& gram, std::span<const double> negligible, double resolved_share,
          const Eigenpairs& to) {
  const Index batch = gram.extent(0);
  const Index n = gram.extent(1);
  std::vector<double> values = call.read(diagonal(gram));
  Shape counts(batch);
  for (Index entry = 0; entry < batch; ++entry) {
    const double least = std::max(resolved_share * values[entry * n], negligible[entry]);
    while (counts[entry] < n && values[entry * n + counts[entry]] > least) ++counts[entry];
  }
  const auto [count, most] = std::ranges::minmax(counts);
  if (2 * count < most) {
    for (const Range half : {Range{0, batch / 2}, Range{batch / 2, batch - batch / 2}}) {
      peel(call, gram.sliced(0, half), negligible.subspan(half.start, half.count), resolved_share,
           {to.values.sliced(0, half), to.vectors.sliced(0, half)});
    }
    return;
  }
  call->copy(identities(call, 1, n, gram.dtype()).restrided(gram.shape(), {0, n, 1}), to.vectors);
  if (count > 0 && count < n) {
    std::vector<double> inverses(batch * count);
    for (Index i = 0; i < batch * count; ++i) inverses[i] = 1 / values[i / count * n + i % count];
    const std::vector<double> rest = solve_rest(call, gram, count, inverses, negligible, resolved_share, to.vectors);
    for (Index entry = 0; entry < batch; ++entry)
      std::copy_n(&rest[entry * (n - count)], n - count, &values[entry * n + count]);
  }
  for (Index i = 0; i < batch * n; ++i) values[i] = std::clamp(values[i], 0.0, i % n == 0 ? HUGE_VAL : values[i - 1]);
  call->copy(call.write(values).reshaped({batch, n}), to.values);
}

}  // namespace

Eigenpairs graded_eigh(Call& call, const Tensor& graded, double resolved_share) {
  if (graded.extent(1) <= call->jacobi_limit(graded.dtype())) return call->eigh(graded);
  Eigenpairs pairs{call->allocate({graded.extent(0), graded.extent(1)}, DType::float64),
                   call->allocate(graded.shape(), graded.dtype())};
  std::vector<double> negligible = call.read(part(graded, {0, 1}, {0, 1}));
  for (double& value : negligible) value *= 1e-32;
  peel(call, graded, negligible, resolved_share, pairs);
  return pairs;
}

}  // namespace tenfold::linalg
