#pragma once

#include <vector>

#include "linalg/source.hpp"

namespace tenfold::linalg {

/// u (batch, m, r), vh (batch, r, n), with any strides and perhaps widened, and the batch · r values s in float64.
struct ThinSvd {
  Tensor u;
  Tensor s;
  Tensor vh;
};

/// The whole SVD of a batch with m <= n. A `native` one may leave a residual of 1e-5 in single precision, and
/// of 1e-13 in double.
ThinSvd thin_svd(Call& call, Source& source, Precision precision = Precision::wide);

/// The same for a stack of a safe scale, whose matrices may be tall.
ThinSvd stack_svd(Call& call, const Tensor& matrices, Precision precision);

/// The singular values of one matrix of a safe scale, divided by its norm.
std::vector<double> relative_singular_values(Call& call, const Tensor& matrix);

}  // namespace tenfold::linalg
