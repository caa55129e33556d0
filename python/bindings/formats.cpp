// The compressed formats.

#include "bindings.hpp"

namespace tenfold::python {
namespace {

template <typename Format>
nb::class_<Format, Factored> bind_format(nb::module_& module, const char* name) {
  return nb::class_<Format, Factored>(module, name)
      .def("slice", shaped_slice<Format>, ReleaseGil())
      .def("spectra", [](const Format& x, const Context& context) { return spectra(x, context); }, ReleaseGil());
}

void bind_factored(nb::module_& module) {
  nb::class_<Accuracy>(module, "Accuracy").def(nb::init<double, bool>());
  nb::class_<Factored>(module, "Factored")
      .def("cores", [](const Factored& x) { return mapped(x.cores(), to_array); })
      .def("first_core", [](const Factored& x) { return to_array(x.cores().front()); })
      .def_prop_ro("shape", &Factored::shape)
      .def_prop_ro("ranks", &Factored::ranks)
      .def_prop_ro("error", &Factored::error)
      .def_prop_ro("tol_met", &Factored::tol_met)
      .def_prop_ro("compression", &Factored::compression)
      .def_prop_ro("dtype", [](const Factored& x) { return name(x.dtype()); })
      .def_prop_ro("device", [](const Factored& x) { return x.device().name(); });
}

void bind_network(nb::module_& module) {
  using Coordinates = nb::ndarray<const Index, nb::c_contig, nb::device::cpu>;
  bind_format<Network>(module, "Network")
      .def("add", add, ReleaseGil())
      .def("subtract", subtract, ReleaseGil())
      .def("multiply", multiply, ReleaseGil())
      .def("scale", scale, ReleaseGil())
      .def("conjugate", conjugate, ReleaseGil())
      .def("dot", dot, ReleaseGil())
      .def("norm", norm, ReleaseGil())
      .def("log_norm", log_norm, ReleaseGil())
      .def("orthogonalize", orthogonalize, ReleaseGil())
      .def("round", round, ReleaseGil())
      .def(
          "entries",
          [](const Network& x, const Coordinates& coordinates, const Context& context) {
            return entries(x, {coordinates.data(), coordinates.size()}, context);
          },
          ReleaseGil());
}

void bind_trains(nb::module_& module) {
  using tt::Matrix;
  nb::class_<tt::TensorTrain, Network>(module, "TensorTrain")
      .def(nb::init<const std::vector<Tensor>&, Accuracy>())
      .def(nb::init_implicit<const Network&>());
  module.def("tt_decompose", tt::decompose, ReleaseGil());
  module.def("tt_orthogonalize", tt::orthogonalize, ReleaseGil());

  nb::class_<Matrix>(module, "Matrix")
      .def(nb::init<tt::TensorTrain, Shape, Shape>())
      .def_prop_ro("train", &Matrix::train, nb::rv_policy::copy)
      .def_prop_ro("row_shape", &Matrix::row_shape)
      .def_prop_ro("col_shape", &Matrix::col_shape)
      .def("full", nb::overload_cast<const Matrix&, const Context&>(tt::full), ReleaseGil())
      .def("transpose", tt::transpose, ReleaseGil())
      .def("adjoint", tt::adjoint, ReleaseGil())
      .def("times_matrix", nb::overload_cast<const Matrix&, const Matrix&, const Context&>(tt::product), ReleaseGil())
      .def("times_train", nb::overload_cast<const Matrix&, const tt::TensorTrain&, const Context&>(tt::product),
           ReleaseGil())
      .def("times_dense", nb::overload_cast<const Matrix&, const Tensor&, const Context&>(tt::product), ReleaseGil());
  module.def("tt_decompose_matrix", tt::decompose_matrix, ReleaseGil());
}

template <typename Nodes>
Shape node_modes(const Nodes& tree) {
  return mapped(tree.nodes(), [](const Node& node) { return node.mode; });
}

void bind_trees(nb::module_& module) {
  using ht::Tree;
  nb::class_<Tree>(module, "Tree").def(nb::init<Index>()).def(nb::init<Tree, const Tree&>());
  nb::class_<ht::HierarchicalTucker, Network>(module, "HierarchicalTucker")
      .def(nb::init<const Tree&, std::vector<Tensor>, Accuracy>());
  module.def("balanced_tree", Tree::balanced);
  module.def("ht_decompose", nb::overload_cast<const Input&, const TruncationOptions&, const Context&>(ht::decompose),
             ReleaseGil());
  module.def("ht_decompose",
             nb::overload_cast<const Input&, const Tree&, const TruncationOptions&, const Context&>(ht::decompose),
             ReleaseGil());
  module.def("node_modes", node_modes<Network>);
  module.def("node_modes", node_modes<Tree>);

  bind_format<tucker::Tucker>(module, "Tucker").def(nb::init<std::vector<Tensor>, Accuracy>());
  module.def("tucker_decompose", tucker::decompose, ReleaseGil());
}

}  // namespace

void bind_formats(nb::module_& module) {
  bind_factored(module);
  bind_network(module);
  bind_trains(module);
  bind_trees(module);
}

}  // namespace tenfold::python
