#pragma once

// Binary trees with one isometry for each layer, on a ring of 2^layers sites (Milsted et al., arXiv:1905.01331).

#include <cstdint>
#include <optional>
#include <vector>

#include "tenfold/hamiltonian.hpp"

namespace tenfold::physics {

struct TreeOptions {
  Index layers;
  Index max_rank;

  /// Exactly this many, in place of sweeping until the energy has converged or `max_sweeps` have run.
  std::optional<Index> sweeps{};
  Index max_sweeps = 5000;

  /// The change of the energy per site in 20 sweeps, relative to the operator's norm, that counts as converged.
  double energy_tol = 1e-10;

  std::uint64_t seed = 0;
};

struct UniformTree {
  /// From the sites up, of shapes (below, below, above), with orthonormal columns. The last has one: the state.
  std::vector<Tensor> isometries;

  /// The energy per site after each sweep.
  std::vector<double> history;

  bool converged;

  double energy_per_site() const { return history.back(); }
};

/// Minimises the sum over all neighbours of a Hermitian matrix of shape (d², d²), whose left site is the slower index.
UniformTree uniform_ttn(const Tensor& two_site, const TreeOptions& options, const Context& context = {});

/// The mean over the ring of an operator on one site, or of a matrix on two neighbours.
Number tree_expectation(const std::vector<Tensor>& isometries, const LocalOperator& a, const Context& context = {});

}  // namespace tenfold::physics
