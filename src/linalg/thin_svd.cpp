#include "linalg/thin_svd.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "linalg/dense_spectrum.hpp"
#include "linalg/orthonormalize.hpp"
#include "linalg/passes.hpp"
#include "linalg/products.hpp"
#include "linalg/scaling.hpp"
#include "linalg/summary.hpp"

namespace tenfold::linalg {
namespace {

/// Corrects `s` so that the columns of `scaled` are s times those of `v`, whatever long sums did to either norm.
Tensor refined_values(Call& call, const Tensor& scaled, const Tensor& v, const Tensor& s) {
  const Index count = v.extent(2);
  const Tensor values = identities(call, v.extent(0), count, v.dtype());
  call->scale(values.reshaped({1, -1, count}), s);
  TensorSource columns(scaled);
  refine_projection(call, columns, v, values);
  std::vector<double> refined = call.read(diagonal(values));
  for (Index i = 0; i < std::ssize(refined); ++i) {
    refined[i] = std::clamp(refined[i], 0.0, i % count == 0 ? HUGE_VAL : refined[i - 1]);
  }
  return call.write(refined);
}

/// On a cluster of small values, divide and conquer can lose over a hundred epsilons.
bool multiplies_back(Call& call, Source& source, const SingularTriplets& triplets, double error) {
  const Tensor rows = call.copy(triplets.vh, source.dtype());
  call->scale(rows.reshaped({1, -1, source.columns()}), triplets.s.reshaped({-1}));
  const Tensor difference = call.copy(source.whole(call), source.dtype());
  call->product(triplets.u, rows, difference, {.scale = -1, .accumulate = true, .precision = Precision::plain});
  return std::ranges::equal(call.read(call->reduce(difference, Reduction::energy)), energies(call, source),
                            [&](double lost, double whole) { return lost <= error * error * whole; });
}

/// Whether the back end's SVD beats a Gram matrix that needs refining, or in single precision any.
bool suits_svd(Call& call, const Source& source, Precision precision) {
  return call->traits().svd_is_fast && (is_wide(source.dtype()) || precision == Precision::native) &&
         source.columns() < std::max<Index>(4 * source.rows(), 256);
}

/// Whether the eigenvalues' arithmetic mean is near their harmonic one, which costs far less than they do.
bool has_narrow_spectrum(Call& call, const Tensor& gram) {
  const Tensor inverse = call->cholesky(gram, Triangle::unchecked_inverse, 0);
  const auto most = static_cast<double>(10 * gram.extent(1) * gram.extent(1));
  return std::ranges::equal(traces(call, gram), call.read(call->reduce(inverse, Reduction::energy)),
                            [&](double sum, double inverses) { return sum * inverses < most; });
}

/// The largest condition number in a batch, from the eigenvalues of its Gram matrices.
double worst_condition(Call& call, const Tensor& values) {
  const auto column = [&](Index k) {
    return values.sliced(1, {k, 1}).restrided({values.extent(0)}, {values.stride(0)});
  };
  const Tensor ratios = call->raise(column(values.extent(1) - 1), Power::root, 0);
  call->scale(ratios.reshaped({1, -1, 1}), call->raise(column(0), Power::inverse_root, 0));
  return 1 / summarize(call, ratios).least;
}

// With U from one Gram matrix, the rows of Uᴴ A are orthogonal to about 1e-16 times the squared condition number.
// Orthonormalising them leaves a residual of 1e-16 times the condition number.
ThinSvd from_gram(Call& call, Source& source, const Tensor& gram, Precision precision) {
  const bool in_double = is_wide(source.dtype());
  Eigenpairs pairs = call->eigh(gram);
  const double condition = worst_condition(call, pairs.values);
  const bool orthogonal = condition < (in_double ? 4 : 3e4);
  const bool resolved =
      orthogonal || !in_double || (precision == Precision::native && source.columns() <= 1 << 16 && condition < 50);
  if (!resolved)
    pairs = refined_pairs(call, source, pairs.vectors, precision == Precision::native ? least_resolved_share : 3e-3);
  const Tensor values = pairs.values.reshaped({-1});
  const Tensor s = call->raise(values, Power::root, 0);
  if (orthogonal) {
    const Tensor divided = call.copy(transposed(pairs.vectors), gram.dtype());
    call->scale(divided.reshaped({1, -1, source.rows()}), call->raise(values, Power::inverse_root, 0));
    return {pairs.vectors, s, project(call, source, transposed(divided), {source.dtype()}).slabs.tensor()};
  }
  const Tensor scaled = transposed(project(call, source, pairs.vectors, {gram.dtype()}).slabs.tensor());
  const Tensor v = orthonormalize(call, scaled, source.dtype());
  return {pairs.vectors, in_double && source.columns() > 1 << 16 ? refined_values(call, scaled, v, s) : s,
          transposed(v)};
}

}  // namespace

ThinSvd thin_svd(Call& call, Source& source, Precision precision) {
  if (!suits_svd(call, source, precision)) return from_gram(call, source, checked_gram(call, source), precision);
  // A square matrix is seldom well conditioned, and a small one does not repay the test.
  if (precision == Precision::native && is_wide(source.dtype()) && source.rows() >= 64 &&
      8 * source.columns() >= 9 * source.rows()) {
    const Tensor gram = checked_gram(call, source);
    if (has_narrow_spectrum(call, gram)) return from_gram(call, source, gram, precision);
  } else if (source.scale() == Source::Scale::unchecked) {
    check_scale(source, energies(call, source));
  }
  const SingularTriplets triplets = call->svd(call.take(source.whole(call)));
  const bool native = precision == Precision::native;
  if ((native && is_wide(source.dtype())) ||
      multiplies_back(call, source, triplets, native ? 1e-5 : 14 * epsilon(DType::float64)))
    return {triplets.u, triplets.s.reshaped({-1}), triplets.vh};
  return from_gram(call, source, checked_gram(call, source), precision);
}

ThinSvd stack_svd(Call& call, const Tensor& matrices, Precision precision) {
  const bool tall = matrices.extent(1) > matrices.extent(2);
  TensorSource source(tall ? transposed(matrices) : matrices);
  auto [u, s, vh] = thin_svd(call, source, precision);
  return {tall ? transposed(vh) : u, s, tall ? transposed(u) : vh};
}

std::vector<double> relative_singular_values(Call& call, const Tensor& matrix) {
  std::vector<double> values = call.read(stack_svd(call, matrix, Precision::wide).s);
  const double norm = std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
  for (double& value : values) value = norm > 0 ? value / norm : 0;
  return values;
}

}  // namespace tenfold::linalg
