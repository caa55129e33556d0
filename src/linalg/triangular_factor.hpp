#pragma once

#include <cstdint>

#include "backend/call.hpp"

namespace tenfold::linalg {

/// Whether a column that depends on the others, to rounding, adds a row to R.
enum class Dependent : std::uint8_t { kept, dropped };

/// The R of y = Q R, for one wide contiguous matrix, as accurate in each column as Householder's.
/// It need not be triangular: if y has fewer rows than columns, it is its own R.
Tensor triangular_factor(Call& call, const Tensor& y, Dependent dependent);

}  // namespace tenfold::linalg
