#include <nanobind/stl/function.h>

#include "bindings.hpp"

namespace tenfold::python {
namespace {

/// Runs Python's signal handlers, so that Ctrl-C raises inside a long call.
bool check_signals() {
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  return false;
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const InvalidArgument& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  } catch (const OutOfMemory& error) {
    PyErr_SetString(PyExc_MemoryError, error.what());
  } catch (const FileError& error) {
    PyErr_SetObject(PyExc_OSError, nb::make_tuple(error.code(), error.what()).ptr());
  }
}

void bind_core(nb::module_& module) {
  nb::register_exception_translator(translate);
  module.def("devices", [] { return mapped(devices(), [](Device device) { return device.name(); }); }, ReleaseGil());
  module.def("release_workspace", release_workspace, ReleaseGil());

  nb::class_<Tensor>(module, "Tensor")
      .def("__init__", [](Tensor* self, const InputArray& array) { new (self) Tensor(to_tensor(array)); })
      .def("export", to_array);

  nb::class_<RawTensor>(module, "RawTensor")
      .def("__init__", [](RawTensor* self, const InputArray& array) { new (self) RawTensor(to_raw_tensor(array)); })
      .def("export", [](const RawTensor& self, const InputArray& like) { return to_array_of(self, like.dtype()); });

  nb::class_<Context> context_class(module, "Context");
  bind_streaming(module, context_class);
  context_class.def(
      "__init__",
      [](Context* self, const std::optional<std::string>& device, std::uintptr_t stream,
         std::optional<std::function<void(double)>> progress) {
        new (self) Context{.device = device ? std::optional(Device::parse(*device)) : std::nullopt,
                           .stream = reinterpret_cast<void*>(stream),  // NOLINT(performance-no-int-to-ptr)
                           .progress = std::move(progress).value_or(nullptr),
                           .cancelled = check_signals};
      },
      nb::arg("device").none(), nb::arg("stream"), nb::arg("progress").none());

  nb::class_<TruncationOptions>(module, "TruncationOptions")
      .def(nb::init<std::optional<double>, std::optional<Index>, std::uint64_t>(), nb::arg("tol").none(),
           nb::arg("max_rank").none(), nb::arg("seed"));

  module.def(
      "svd",
      [](const Tensor& a, const TruncationOptions& options, const Context& context) {
        const Svd result = svd(a, options, context);
        return std::tuple(result.u, result.s, result.vh, result.accuracy.error, result.accuracy.tol_met);
      },
      ReleaseGil());
  module.def("contract", contract, ReleaseGil());
  module.def("contraction_shape", contraction_shape);
  module.def(
      "queue_contraction",
      [](std::string_view equation, const std::vector<Tensor>& operands, const Tensor& out, std::uintptr_t stream) {
        queue_contraction(equation, operands, out,
                          reinterpret_cast<void*>(stream));  // NOLINT(performance-no-int-to-ptr)
      },
      ReleaseGil());
  module.def("unfold", unfold, ReleaseGil());
  module.def("fold", fold, ReleaseGil());
}

void bind_permutation(nb::module_& module) {
  using Permute = RawTensor (*)(const RawTensor&, const Shape&, const Context&);
  module.def("normalized_axes", normalized_axes);
  module.def("permute", Permute{permute}, ReleaseGil());
  module.def("permute_inplace", Permute{permute_inplace}, ReleaseGil());
  module.def(
      "queue_permutation",
      [](const RawTensor& x, const Shape& axes, const RawTensor& out, std::uintptr_t stream) {
        queue_permutation(x, axes, out, reinterpret_cast<void*>(stream));  // NOLINT(performance-no-int-to-ptr)
      },
      ReleaseGil());
}

}  // namespace
}  // namespace tenfold::python

NB_MODULE(_core, module) {
  tenfold::python::bind_core(module);
  tenfold::python::bind_permutation(module);
  tenfold::python::bind_formats(module);
  tenfold::python::bind_layers(module);
  tenfold::python::bind_physics(module);
  tenfold::python::bind_sparse(module);
  tenfold::python::bind_tubal(module);
}
