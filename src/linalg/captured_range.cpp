#include "linalg/captured_range.hpp"

#include <utility>

#include "linalg/dense_spectrum.hpp"
#include "linalg/orthonormalize.hpp"
#include "linalg/passes.hpp"
#include "linalg/products.hpp"
#include "linalg/subspace_iteration.hpp"

namespace tenfold::linalg {

CapturedRange::CapturedRange(Call& call, Source& source, Tensor block) : call_(call), source_(source) {
  const Tensor range = orthonormalize(call, std::move(block));
  const Projected inside = project(call, source, range, {.dtype = range.dtype(), .residual = true});
  const auto reduced = inside.slabs.source(Source::Scale::safe, source.layout());
  const Eigenpairs pairs = refined_pairs(call, *reduced, call->eigh(gram(call, *reduced)).vectors);
  vectors_ = multiply(call, range, pairs.vectors);
  values_ = call.read(pairs.values);
  outside_ = inside.residuals;
}

Spectrum CapturedRange::bounded() const {
  Spectrum spectrum(vectors_, values_, outside_, {});
  std::vector<double> gains(values_.size());
  for (Index entry = 0; entry < spectrum.batch(); ++entry) gains[entry * spectrum.count()] = outside_[entry];
  spectrum.set_gains(gains);
  return spectrum;
}

// The rounding of Aᴴ u comes back as ε ‖A‖², but along the leading vectors. Outside Q, only ε ‖A‖ σ is left.
Spectrum CapturedRange::estimated() {
  escaped_ = apply_gram(call_, source_, vectors_, Precision::wide);
  call_->product(vectors_, multiply(call_, adjoint(vectors_), escaped_), escaped_, {.scale = -1, .accumulate = true});
  Spectrum spectrum(vectors_, values_, outside_, {});
  spectrum.set_gains(possible_gains(values_, call_.read(diagonal(column_gram(call_, escaped_))), spectrum.count()));
  return spectrum;
}

Tensor CapturedRange::image() const {
  const Tensor rows = call_.copy(transposed(vectors_), vectors_.dtype());
  call_->scale(rows.reshaped({1, -1, rows.extent(2)}), call_.write(values_));
  Tensor sum = call_.copy(transposed(rows), rows.dtype());
  call_->add(escaped_, sum, 1);
  return sum;
}

}  // namespace tenfold::linalg
