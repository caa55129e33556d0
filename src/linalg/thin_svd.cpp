#include "linalg/thin_svd.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "linalg/dense_spectrum.hpp"
#include "linalg/orthonormalize.hpp"
#include "linalg/passes.hpp"
#include "linalg/products.hpp"
#include "linalg/scaling.hpp"

namespace tenfold::linalg {
namespace {

/// Corrects `s` so that the columns of `scaled` are s times those of `v`, whatever long sums did to either norm.
std::vector<double> refined_values(Call& call, const Tensor& scaled, const Tensor& v, const std::vector<double>& s) {
  const Index count = v.extent(2);
  const Tensor values = identities(call, v.extent(0), count, v.dtype());
  call->scale(values.reshaped({1, -1, count}), call.write(s));
  TensorSource columns(scaled);
  refine_projection(call, columns, v, values);
  std::vector<double> refined = call.read(diagonal(values));
  for (Index i = 0; i < std::ssize(refined); ++i) {
    refined[i] = std::clamp(refined[i], 0.0, i % count == 0 ? HUGE_VAL : refined[i - 1]);
  }
  return refined;
}

/// In single precision, divide and conquer can lose more than the contract allows on a cluster of small values.
bool multiplies_back(Call& call, Source& source, const SingularTriplets& triplets) {
  const Tensor rows = call.copy(triplets.vh, source.dtype());
  call->scale(rows.reshaped({1, -1, source.columns()}), triplets.s.reshaped({-1}));
  const Tensor difference = call.copy(source.whole(call), source.dtype());
  call->product(triplets.u, rows, difference, {.scale = -1, .accumulate = true, .precision = Precision::plain});
  return std::ranges::equal(call.read(call->reduce(difference, Reduction::energy)), energies(call, source),
                            [](double lost, double whole) { return lost <= 1e-10 * whole; });
}

}  // namespace

ThinSvd thin_svd(Call& call, Source& source, Precision precision) {
  const DType wide = widened(source.dtype());
  // Single precision is fully resolved by one float64 Gram matrix; double needs a second, and then an SVD anyway.
  const bool refine = is_wide(source.dtype());
  const bool direct = refine || (precision == Precision::native && call->traits().native_svd);
  const bool small = source.rows() <= call->jacobi_limit(wide);
  if (direct && !small && source.columns() < std::max<Index>(4 * source.rows(), 256)) {
    if (source.scale() == Source::Scale::unchecked) check_scale(source, energies(call, source));
    const SingularTriplets triplets = call->svd(call.take(source.whole(call)));
    if (refine || multiplies_back(call, source, triplets)) return {triplets.u, call.read(triplets.s), triplets.vh};
  }
  Spectrum spectrum = gram_spectrum(call, checked_gram(call, source));
  if (refine) spectrum = refined_spectrum(call, source, spectrum);
  std::vector<double> s = spectrum.values();
  for (double& value : s) value = std::sqrt(std::max(0.0, value));
  const Tensor rows = project(call, source, spectrum.vectors(), {wide}).slabs.tensor();
  // The rows are orthogonal to about 1e-16 times the squared condition number, which may suit single precision as it
  // is.
  std::vector<double> inverses;
  for (Index i = 0; !refine && i < std::ssize(s) && s[i] > 3e-5 * s[i - i % source.rows()]; ++i)
    inverses.push_back(1 / s[i]);
  if (inverses.size() == s.size()) {
    call->scale(rows.reshaped({1, -1, rows.extent(2)}), call.write(inverses));
    return {spectrum.vectors(), std::move(s), rows};
  }
  const Tensor scaled = transposed(rows);
  const Tensor v = orthonormalize(call, scaled);
  if (refine && source.columns() > 1 << 16) s = refined_values(call, scaled, v, s);
  return {spectrum.vectors(), std::move(s), transposed(v)};
}

ThinSvd stack_svd(Call& call, const Tensor& matrices, Precision precision) {
  const bool tall = matrices.extent(1) > matrices.extent(2);
  TensorSource source(tall ? transposed(matrices) : matrices);
  auto [u, s, vh] = thin_svd(call, source, precision);
  return {tall ? transposed(vh) : u, std::move(s), tall ? transposed(u) : vh};
}

std::vector<double> relative_singular_values(Call& call, const Tensor& matrix) {
  std::vector<double> values = stack_svd(call, matrix, Precision::wide).s;
  const double norm = std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
  for (double& value : values) value = norm > 0 ? value / norm : 0;
  return values;
}

}  // namespace tenfold::linalg
