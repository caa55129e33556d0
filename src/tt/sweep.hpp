#pragma once

#include "linalg/decompose.hpp"

namespace tenfold::tt {

/// TT-SVD, as a `linalg::Sweep`.
std::vector<Tensor> sweep(Call& call, const linalg::Bulk& x, linalg::Source::Scale scale, linalg::Budget& budget);

}  // namespace tenfold::tt
