#pragma once

// Operators on one site, as small matrices on the host.

#include <string>

#include "tenfold/hamiltonian.hpp"

namespace tenfold::physics {

/// Throws, saying why, unless it is a finite operator on a site of `extent` states.
SmallMatrix matrix_of(const LocalOperator& what, Index extent);

/// As errors show it.
std::string describe(const LocalOperator& what);

Index side_of(const SmallMatrix& matrix);
SmallMatrix product_of(const SmallMatrix& a, const SmallMatrix& b);
SmallMatrix adjoint_of(const SmallMatrix& matrix);

/// The largest singular value, perhaps a few per cent low.
double spectral_norm(const SmallMatrix& matrix);

}  // namespace tenfold::physics
