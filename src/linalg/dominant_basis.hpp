#pragma once

#include <optional>

#include "backend/blocks/purification.hpp"
#include "backend/call.hpp"

namespace tenfold::linalg {

/// The engine's Gram route, for callers that may discard 1e-14 more of the squared norm than an exact SVD, and that
/// need only the span of its vectors. Returns orthonormal columns, (1, rows, rank), for the leading left subspace of
/// wide, contiguous slabs that stand side by side and have a norm near 1.
Tensor dominant_basis(Call& call, const Tensor& slabs, blocks::SubspaceLimits limits);

/// The same from an exactly Hermitian Gram matrix, which it overwrites, by purification. Nothing if that cannot part
/// the values at the cut.
std::optional<Tensor> purified_basis(Call& call, const Tensor& gram, const blocks::SubspaceLimits& limits);

/// A basis from a random range, if it loses no more of one such matrix than that allowance.
std::optional<Tensor> lossless_basis(Call& call, const Tensor& matrix, Index rank);

}  // namespace tenfold::linalg
