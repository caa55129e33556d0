#include "bindings.hpp"

namespace tenfold::python {
namespace {

using namespace sparse;

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "SparseModel")
      .def(nb::init<double, std::vector<Tensor>, std::vector<Tensor>, std::vector<Tensor>, const Context&>(),
           ReleaseGil())
      .def_prop_ro("mean", &Model::mean)
      .def_prop_ro("shape", &Model::shape)
      .def("arrays", [](const Model& model) { return std::tuple(model.biases(), model.factors(), model.cores()); })
      .def(
          "predict",
          [](const Model& model, const RawTensor& coords, const Context& context) {
            return predict(model, coords, context);
          },
          ReleaseGil());
  module.def(
      "sparse_fit",
      [](const RawTensor& coords, const Tensor& values, const Shape& shape, Index rank, std::optional<Index> core_rank,
         std::optional<bool> by_gradients, std::optional<Index> epochs, std::optional<double> step, std::uint64_t seed,
         const Context& context) {
        const auto method = by_gradients ? std::optional(*by_gradients ? Method::sgd : Method::als) : std::nullopt;
        const Fit result = fit({coords, values, shape}, {rank, core_rank, method, epochs, step, seed}, context);
        const auto fields = [](const Epoch& epoch) {
          return std::tuple(epoch.train_rmse, epoch.held_out_rmse, epoch.seconds);
        };
        return std::tuple(result.model, result.method == Method::sgd, mapped(result.history, fields),
                          result.best_epoch);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none(),
      nb::arg().none(), nb::arg(), nb::arg(), ReleaseGil());
}

void bind_text(nb::module_& module) {
  module.def(
      "parse_tns",
      [](const nb::bytes& contents, std::optional<Index> index_base, std::optional<Index> order,
         const Context& context) {
        const std::string_view view(contents.c_str(), contents.size());
        const nb::gil_scoped_release released;
        const auto [tensor, base] = parse_tns(view, {index_base, order}, context);
        return std::tuple(tensor.coords, tensor.values, tensor.shape, base);
      },
      nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg());
  module.def("format_tns", [](const RawTensor& coords, const Tensor& values, const Shape& shape, Index index_base) {
    const std::string lines = format_tns({coords, values, shape}, index_base);
    return nb::bytes(lines.data(), lines.size());
  });
}

}  // namespace

void bind_sparse(nb::module_& module) {
  bind_model(module);
  bind_text(module);
}

}  // namespace tenfold::python
