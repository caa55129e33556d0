#include "linalg/dense_spectrum.hpp"

#include <numeric>

#include "linalg/passes.hpp"
#include "linalg/products.hpp"
#include "linalg/scaling.hpp"

namespace tenfold::linalg {

Tensor gram_root(Call& call, const Tensor& gram) {
  // Gᵀ is the conjugate of G, and so is its factor.
  const Tensor conjugate = is_complex(gram.dtype()) ? call.copy(transposed(gram), gram.dtype()) : gram;
  return call.copy(transposed(call->cholesky(conjugate, Triangle::factor, 0)), gram.dtype());
}

std::vector<double> traces(Call& call, const Tensor& gram) {
  const std::vector<double> entries = call.read(diagonal(gram));
  std::vector<double> sums(gram.extent(0));
  const Index n = gram.extent(1);
  for (Index entry = 0; entry < std::ssize(sums); ++entry)
    sums[entry] = std::accumulate(entries.begin() + entry * n, entries.begin() + (entry + 1) * n, 0.0);
  return sums;
}

Tensor checked_gram(Call& call, Source& source, Precision precision) {
  Tensor result = gram(call, source, precision);
  if (source.scale() == Source::Scale::unchecked) check_scale(source, traces(call, result));
  return result;
}

Spectrum gram_spectrum(Call& call, const Tensor& gram, double noise) {
  const Eigenpairs pairs = call->eigh(gram);
  return {pairs.vectors, call.read(pairs.values), std::vector<double>(gram.extent(0)), {noise, noise}};
}

// With W from the Gram matrix, the rows of Wᴴ A are nearly orthogonal and of falling size. Rounding then perturbs each
// entry of their Gram matrix relative to its own two rows, so its small eigenvalues are still there to be found.
// This is a tall-skinny QR made of matrix products alone.
Eigenpairs refined_pairs(Call& call, Source& source, const Tensor& coarse, double resolved_share) {
  const Eigenpairs pairs = graded_eigh(call, rotated_gram(call, source, coarse), resolved_share);
  return {pairs.values, multiply(call, coarse, pairs.vectors)};
}

Spectrum refined_spectrum(Call& call, Source& source, const Spectrum& coarse) {
  const Eigenpairs pairs = refined_pairs(call, source, coarse.vectors());
  return {pairs.vectors, call.read(pairs.values), std::vector<double>(source.batch()), {}};
}

}  // namespace tenfold::linalg
