// Jacobi rotations keep the accuracy of graded matrices (Demmel and Veselić 1992), but suit only small ones. A large
// one is peeled: its leading values are already right, a rotation by tiny angles uncouples them from the rest, and an
// ordinary eigensolver then resolves the next few orders of magnitude of that rest.

#include "linalg/graded_eigh.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "linalg/products.hpp"

namespace tenfold::linalg {
namespace {

/// Values down to this share of the largest count as resolved. The angles are then about 1e-11, and their squares
/// vanish.
constexpr double resolved_share = 1e-5;

Tensor part(const Tensor& matrix, Range rows, Range columns) { return matrix.sliced(1, rows).sliced(2, columns); }

/// Vᴴ G V, exactly Hermitian: an eigensolver reads one triangle, and the angles must agree with what it read.
Tensor congruent(Call& call, const Tensor& gram, const Tensor& v) {
  const Tensor half = call->allocate(gram.shape(), gram.dtype());
  call->product(adjoint(v), multiply(call, gram, v), half, {.scale = 0.5});
  Tensor whole = call.copy(half, half.dtype());
  call->product(adjoint(half), identities(call, 1, gram.extent(1), gram.dtype()), whole, {.accumulate = true});
  return whole;
}

/// Of one matrix, whose values under `negligible` need not be told apart.
void peel(Call& call, const Tensor& gram, double negligible, const Eigenpairs& to) {
  const Index n = gram.extent(1);
  std::vector<double> values = call.read(diagonal(gram));
  const double least = std::max(resolved_share * values.front(), negligible);
  const Index count = std::ranges::find_if(values, [&](double value) { return !(value > least); }) - values.begin();
  call->copy(identities(call, 1, n, gram.dtype()), to.vectors);
  if (count > 0 && count < n) {
    const Range head{0, count};
    const Range tail{count, n - count};
    std::vector<double> inverses(count);
    std::transform(values.begin(), values.begin() + count, inverses.begin(), [](double value) { return 1 / value; });
    const Tensor angles = call.copy(part(gram, head, tail), gram.dtype());
    call->scale(angles, call.write(inverses));
    const Tensor rest = call.copy(part(gram, tail, tail), gram.dtype());
    call->product(adjoint(angles), part(gram, head, tail), rest, {.scale = -1, .accumulate = true});

    Eigenpairs inner = call->eigh(rest);
    if (tail.count > call->jacobi_limit(gram.dtype())) {
      const Tensor coarse = inner.vectors;
      inner.vectors = call->allocate(coarse.shape(), coarse.dtype());
      peel(call, congruent(call, rest, coarse), negligible, inner);
      inner.vectors = multiply(call, coarse, inner.vectors);
    }
    // [I, -X V; Xᴴ, V], for the angles X and the rest's vectors V.
    call->product(adjoint(angles), part(to.vectors, head, head), part(to.vectors, tail, head), {});
    call->product(angles, inner.vectors, part(to.vectors, head, tail), {.scale = -1});
    call->copy(inner.vectors, part(to.vectors, tail, tail));
    std::ranges::copy(call.read(inner.values), values.begin() + count);
  }
  for (Index i = 0; i < n; ++i) values[i] = std::clamp(values[i], 0.0, i == 0 ? HUGE_VAL : values[i - 1]);
  call->copy(call.write(values), to.values.reshaped({n}));
}

}  // namespace

Eigenpairs graded_eigh(Call& call, const Tensor& graded) {
  if (graded.extent(1) <= call->jacobi_limit(graded.dtype())) return call->eigh(graded);
  Eigenpairs pairs{call->allocate({graded.extent(0), graded.extent(1)}, DType::float64),
                   call->allocate(graded.shape(), graded.dtype())};
  const std::vector<double> largest = call.read(part(graded, {0, 1}, {0, 1}));
  for (Index entry = 0; entry < graded.extent(0); ++entry) {
    const auto own = [&](const Tensor& stack) { return stack.sliced(0, {entry, 1}); };
    peel(call, own(graded), 1e-32 * largest[entry], {own(pairs.values), own(pairs.vectors)});
  }
  return pairs;
}

}  // namespace tenfold::linalg
