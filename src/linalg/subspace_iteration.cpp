#include "linalg/subspace_iteration.hpp"

#include <algorithm>
#include <utility>

#include "linalg/orthonormalize.hpp"
#include "linalg/products.hpp"

namespace tenfold::linalg {

std::vector<double> possible_gains(const std::vector<double>& values, std::vector<double> residuals, Index width) {
  for (Index i = 0; i < std::ssize(values); ++i)
    residuals[i] = 2 * repulsion(residuals[i], values[i] - values[round_up(i + 1, width) - 1]);
  return residuals;
}

Spectrum SubspaceIteration::advance(const GramOperator& gram, Index width, int steps) {
  const Index batch = std::ssize(gram.traces);
  const Index known = image_.order() == 0 ? 0 : image_.extent(2);
  Tensor block = image_;
  if (known < width) {
    block = random_matrices(call_, {batch, side_, width}, dtype_);
    if (known > 0) call_->copy(image_, leading_columns(block, known));
  }
  for (int step = 0; step < steps; ++step)
    block = gram.apply(step == 0 && known == 0 ? block : recondition(call_, block));
  block = orthonormalize(call_, block);

  const Tensor image = gram.apply(block);
  const Eigenpairs ritz = call_->eigh(multiply(call_, adjoint(block), image));
  image_ = multiply(call_, image, ritz.vectors);
  const Tensor vectors = multiply(call_, block, ritz.vectors);
  std::vector<double> residuals = call_.read(diagonal(column_gram(call_, image_)));
  const std::vector<double> values = call_.read(ritz.values);

  std::vector<double> outside = gram.traces;
  for (Index i = 0; i < batch * width; ++i) {
    outside[i / width] -= values[i];
    residuals[i] -= values[i] * values[i];
  }
  Spectrum spectrum(vectors, values, outside, gram.noise);
  spectrum.set_gains(possible_gains(values, std::move(residuals), width));
  return spectrum;
}

}  // namespace tenfold::linalg
