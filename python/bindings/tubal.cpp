#include "bindings.hpp"

namespace tenfold::python {
namespace {

using tubal::Compressed;
using tubal::Spectrum;

template <tubal::Domain T>
void bind_algebra(nb::module_& module) {
  module.def("tubal_product", tubal::product<T>, ReleaseGil());
  module.def("tubal_transpose", tubal::transpose<T>, ReleaseGil());
  module.def("tubal_inverse", tubal::inverse<T>, ReleaseGil());
  module.def("tubal_solve", tubal::solve<T>, ReleaseGil());
  module.def(
      "tubal_qr",
      [](const T& a, const Context& context) {
        const auto [q, r] = tubal::qr(a, context);
        return std::tuple(q, r);
      },
      ReleaseGil());
  module.def(
      "tubal_normalize",
      [](const T& x, const Context& context) {
        const auto [v, scale] = tubal::normalize(x, context);
        return std::tuple(v, scale);
      },
      ReleaseGil());
  module.def(
      "tubal_svd",
      [](const T& a, const TruncationOptions& options, const Context& context) {
        const auto [u, s, v, accuracy] = tubal::svd(a, options, context);
        return std::tuple(u, s, v, accuracy.error, accuracy.tol_met);
      },
      ReleaseGil());
}

void bind_models(nb::module_& module) {
  nb::class_<Compressed>(module, "Compressed")
      .def("__init__",
           [](Compressed* self, const Shape& shape, bool real, const Shape& ranks, const Tensor& real_terms,
              const Tensor& complex_terms, Accuracy accuracy) {
             new (self) Compressed(shape, real ? real_terms.dtype() : complex_terms.dtype(), ranks, real_terms,
                                   complex_terms, accuracy);
           })
      .def("cores",
           [](const Compressed& x) { return std::vector{to_array(x.real_terms()), to_array(x.complex_terms())}; })
      .def("first_core", [](const Compressed& x) { return to_array(x.real_terms()); })
      .def("slice", shaped_slice<Compressed>, ReleaseGil())
      .def_prop_ro("shape", &Compressed::shape)
      .def_prop_ro("ranks", &Compressed::ranks)
      .def_prop_ro("error", &Compressed::error)
      .def_prop_ro("tol_met", &Compressed::tol_met)
      .def_prop_ro("compression", &Compressed::compression)
      .def_prop_ro("dtype", [](const Compressed& x) { return name(x.dtype()); })
      .def_prop_ro("device", [](const Compressed& x) { return x.device().name(); });
  module.def("tubal_compress", tubal::compress, ReleaseGil());
  module.def(
      "tubal_complete",
      [](const Tensor& a, std::optional<Index> rank, Index max_iterations, std::uint64_t seed, const Context& context) {
        const auto [model, history, held_out_error, converged, rows, columns] =
            tubal::complete(a, {rank, max_iterations, seed}, context);
        return std::tuple(model, history, held_out_error, converged, rows, columns);
      },
      nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), ReleaseGil());
}

}  // namespace

void bind_tubal(nb::module_& module) {
  nb::class_<Spectrum>(module, "Spectrum")
      .def(nb::init<Tensor, Index, bool>())
      .def_ro("slices", &Spectrum::slices)
      .def_ro("length", &Spectrum::length)
      .def_ro("real", &Spectrum::real);
  module.def("tubal_fft", tubal::fft, ReleaseGil());
  module.def("tubal_ifft", tubal::ifft, ReleaseGil());
  module.def(
      "tubal_identity",
      [](Index n, Index length, std::string_view dtype, const Tensor& beside) {
        return tubal::identity(n, length, dtype_named(dtype), beside.device());
      },
      ReleaseGil());
  bind_algebra<Tensor>(module);
  bind_algebra<Spectrum>(module);
  bind_models(module);
}

}  // namespace tenfold::python
