#include <nanobind/stl/function.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>

#include "bindings.hpp"

namespace tenfold::python {
namespace {

using namespace physics;

void bind_hamiltonian(nb::module_& module) {
  using Factors = std::vector<std::pair<LocalOperator, Index>>;
  nb::class_<Hamiltonian>(module, "Hamiltonian")
      .def(nb::init<Shape>())
      .def(nb::init<Index, Index>())
      .def("copy", [](const Hamiltonian& h) { return h; })
      .def("add",
           [](Hamiltonian& h, Number coefficient, const Factors& factors) {
             h.add(coefficient, mapped(factors, [](const auto& pair) { return Factor{pair.first, pair.second}; }));
           })
      .def("terms",
           [](const Hamiltonian& h) {
             return mapped(h.terms(), [](const Hamiltonian::Term& term) {
               return std::pair(term.coefficient, mapped(term.factors, [](auto placed) {
                                  return std::pair(placed.matrix, placed.site);
                                }));
             });
           })
      .def("to_tt_matrix", to_tt_matrix)
      .def_prop_ro("term_count", [](const Hamiltonian& h) { return h.terms().size(); })
      .def_prop_ro("matrices", &Hamiltonian::matrices)
      .def_prop_ro("extents", &Hamiltonian::extents);
  nb::class_<Lattice>(module, "Lattice").def(nb::init<Index, Index, bool, bool>());
  module.def("xxz", [](const Lattice& lattice, double anisotropy, double coupling, double field, Index extent) {
    return xxz(lattice, anisotropy, {coupling, field, extent});
  });
  module.def("ising", ising);
}

void bind_dmrg(nb::module_& module) {
  nb::class_<GroundState>(module, "GroundState")
      .def_prop_ro("state", [](const GroundState& result) { return result.state; })
      .def_prop_ro("history",
                   [](const GroundState& result) {
                     return mapped(result.history,
                                   [](Sweep s) { return std::tuple(s.energy, s.discarded_weight, s.rank, s.seconds); });
                   })
      .def_ro("converged", &GroundState::converged);
  nb::class_<DmrgOptions>(module, "DmrgOptions")
      .def(nb::init<Index>())
      .def_rw("initial", &DmrgOptions::initial)
      .def_rw("sweeps", &DmrgOptions::sweeps)
      .def_rw("max_sweeps", &DmrgOptions::max_sweeps)
      .def_rw("sites", &DmrgOptions::sites)
      .def_rw("lanczos_steps", &DmrgOptions::lanczos_steps)
      .def_rw("energy_tol", &DmrgOptions::energy_tol)
      .def_rw("min_weight", &DmrgOptions::min_weight)
      .def_rw("orthogonal_to", &DmrgOptions::orthogonal_to)
      .def_rw("seed", &DmrgOptions::seed)
      .def_rw("on_sweep", &DmrgOptions::on_sweep)
      .def("set_dtype", [](DmrgOptions& options, std::string_view dtype) { options.dtype = dtype_named(dtype); });
  module.def("dmrg", dmrg, ReleaseGil());
  module.def("energy", energy, ReleaseGil());
  module.def("variance", variance, ReleaseGil());
  module.def("expectation", expectation, ReleaseGil());
  module.def("correlation", correlation, ReleaseGil());
  module.def("entropy", entropy, ReleaseGil());
}

void bind_trees(nb::module_& module) {
  nb::class_<TreeOptions>(module, "TreeOptions")
      .def(nb::init<Index, Index, std::optional<Index>, Index, double, std::uint64_t>(), nb::arg(), nb::arg(),
           nb::arg().none(), nb::arg(), nb::arg(), nb::arg());
  module.def(
      "uniform_ttn",
      [](const Tensor& two_site, const TreeOptions& options, const Context& context) {
        const auto [isometries, history, converged] = uniform_ttn(two_site, options, context);
        return std::tuple(isometries, history, converged);
      },
      ReleaseGil());
  module.def("tree_expectation", tree_expectation, ReleaseGil());
}

}  // namespace

void bind_physics(nb::module_& module) {
  bind_hamiltonian(module);
  bind_dmrg(module);
  bind_trees(module);
}

}  // namespace tenfold::python
