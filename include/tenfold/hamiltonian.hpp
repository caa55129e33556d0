#pragma once

#include <complex>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "tenfold/tt_matrix.hpp"

namespace tenfold::physics {

using Number = std::complex<double>;

/// The entries of a square matrix, by rows.
using SmallMatrix = std::vector<Number>;

/// A matrix, or a name: I; Sx, Sy, Sz, Sp or Sm, for the spin that has as many states as the site; or Pauli's X, Y or
/// Z. State 0 has the highest Sz.
using LocalOperator = std::variant<std::string, SmallMatrix>;

struct Factor {
  LocalOperator what;
  Index site;
};

/// A sum of products of operators on single sites.
class Hamiltonian {
 public:
  /// A factor of a stored term. `matrix` counts in `matrices()`.
  struct Placed {
    Index matrix;
    Index site;
  };

  /// Its factors are on different sites, in rising order.
  struct Term {
    Number coefficient;
    std::vector<Placed> factors;
  };

  /// `extents` count the states of each site: 2 for a spin of 1/2.
  explicit Hamiltonian(Shape extents);
  Hamiltonian(Index sites, Index extent);

  /// Factors on one site are multiplied in the order given. A term with none is a constant.
  Hamiltonian& add(Number coefficient, const std::vector<Factor>& factors);

  const Shape& extents() const { return extents_; }
  const std::vector<Term>& terms() const { return terms_; }
  const std::vector<SmallMatrix>& matrices() const { return matrices_; }

 private:
  Shape extents_;
  std::vector<Term> terms_;
  std::vector<SmallMatrix> matrices_;

  /// The number of each matrix, by its real and imaginary parts.
  std::map<std::vector<double>, Index> numbers_;
};

/// The sum as a TT matrix on the host, with the least ranks that keep a channel for terms not yet begun and one for
/// those finished. It is float64 if the sum is real.
tt::Matrix to_tt_matrix(const Hamiltonian& h);

/// Site (x, y) has the number x · width + y. A periodic side of 2 has one bond, not two.
struct Lattice {
  Index length;
  Index width = 1;
  bool periodic_length = false;
  bool periodic_width = false;
};

struct SpinOptions {
  double coupling = 1;
  double field = 0;

  /// 2S + 1.
  Index extent = 2;
};

/// coupling · Σ (Sx Sx + Sy Sy + anisotropy · Sz Sz) - field · Σ Sz, over nearest neighbours.
Hamiltonian xxz(const Lattice& lattice, double anisotropy, const SpinOptions& options = {});
Hamiltonian heisenberg(const Lattice& lattice, const SpinOptions& options = {});

/// -coupling · Σ Z Z - field · Σ X, with Pauli matrices. A chain is critical where the two are equal.
Hamiltonian ising(const Lattice& lattice, double coupling = 1, double field = 1);

}  // namespace tenfold::physics
