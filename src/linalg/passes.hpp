#pragma once

// Everything that the engine asks of a source A. Each is one pass. Results are wide unless they say otherwise.

#include <vector>

#include "linalg/source.hpp"

namespace tenfold::linalg {

/// A Aᴴ.
Tensor gram(Call& call, Source& source, Precision precision = Precision::wide);

/// B Bᴴ for B = Wᴴ A, which is never held whole.
Tensor rotated_gram(Call& call, Source& source, const Tensor& rotation);

/// A Aᴴ Q.
Tensor apply_gram(Call& call, Source& source, const Tensor& vectors, Precision precision);

/// A Ω for a random Ω with `count` columns.
Tensor random_range(Call& call, Source& source, Index count);

/// ‖A‖² of each matrix.
std::vector<double> energies(Call& call, Source& source);

/// A tensor, and the squared norm that each matrix of the batch had before it was sketched or rounded.
struct Measured {
  Tensor tensor;
  std::vector<double> energies;
};

/// A sparse sign sketch with `width` columns, in the source's dtype, and ‖A‖².
Measured sketch(Call& call, Source& source, Index width);

struct ProjectionOptions {
  DType dtype;
  Precision precision = Precision::wide;
  bool measure = false;
};

/// The slabs of Uᴴ A and, if asked, its energies.
Measured project(Call& call, Source& source, const Tensor& basis, const ProjectionOptions& options);

/// ‖A - U B‖², from the entries of the difference, so that nothing cancels.
std::vector<double> residual(Call& call, Source& source, const Tensor& basis, const Tensor& projection);

/// B += Uᴴ (A - U B), which removes the rounding of long sums from B.
void refine_projection(Call& call, Source& source, const Tensor& basis, const Tensor& projection);

}  // namespace tenfold::linalg
