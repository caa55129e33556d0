#pragma once

#include "backend/call.hpp"

namespace tenfold::linalg {

/// The angles that uncouple smaller values from such a one are about 1e-11, and their squares vanish.
constexpr double least_resolved_share = 1e-5;

/// The eigenpairs of Gram matrices that are diagonal and falling, up to the rounding of their largest entry. Small
/// values come out as accurately as the small entries are known.
/// Values down to `resolved_share` of the largest are taken as they are, so their rows stay coupled by ε over its root.
Eigenpairs graded_eigh(Call& call, const Tensor& graded, double resolved_share = least_resolved_share);

}  // namespace tenfold::linalg
