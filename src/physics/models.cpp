#include <utility>

#include "core/text.hpp"
#include "tenfold/hamiltonian.hpp"

namespace tenfold::physics {
namespace {

using Strengths = std::vector<std::pair<std::string, double>>;

/// Σ strength · Aᵢ Aⱼ over nearest neighbours, and Σ strength · Aᵢ over sites.
Hamiltonian on_lattice(const Lattice& lattice, Index extent, const Strengths& couplings, const Strengths& fields) {
  const auto [length, width, periodic_length, periodic_width] = lattice;
  require(length >= 1 && width >= 1, "a lattice needs sides of at least 1, got ", length, " x ", width);
  Hamiltonian h(element_count({length, width}), extent);
  for (Index site = 0; site < length * width; ++site) {
    const Index x = site / width;
    const Index y = site % width;
    for (const auto& [name, strength] : couplings) {
      if (y + 1 < width || (periodic_width && width > 2))
        h.add(strength, {{name, site}, {name, x * width + (y + 1) % width}});
      if (x + 1 < length || (periodic_length && length > 2))
        h.add(strength, {{name, site}, {name, (x + 1) % length * width + y}});
    }
    for (const auto& [name, strength] : fields) {
      if (strength != 0) h.add(strength, {{name, site}});
    }
  }
  return h;
}

}  // namespace

Hamiltonian xxz(const Lattice& lattice, double anisotropy, const SpinOptions& options) {
  const double coupling = options.coupling;
  return on_lattice(lattice, options.extent, {{"Sx", coupling}, {"Sy", coupling}, {"Sz", coupling * anisotropy}},
                    {{"Sz", -options.field}});
}

Hamiltonian heisenberg(const Lattice& lattice, const SpinOptions& options) { return xxz(lattice, 1, options); }

Hamiltonian ising(const Lattice& lattice, double coupling, double field) {
  return on_lattice(lattice, 2, {{"Z", -coupling}}, {{"X", -field}});
}

}  // namespace tenfold::physics
