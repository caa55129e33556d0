#pragma once

#include "backend/call.hpp"

namespace tenfold::linalg {

/// The eigenpairs of Gram matrices that are diagonal and falling, up to the rounding of their largest entry. Small
/// values come out as accurately as the small entries are known.
Eigenpairs graded_eigh(Call& call, const Tensor& graded);

}  // namespace tenfold::linalg
