#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/complex.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <vector>

#include "dlpack.hpp"
#include "tenfold/tenfold.hpp"

namespace tenfold::python {

namespace nb = nanobind;
using ReleaseGil = nb::call_guard<nb::gil_scoped_release>;

template <typename Items, typename Function>
auto mapped(const Items& items, const Function& function) {
  std::vector<decltype(function(items.front()))> results(items.size());
  std::ranges::transform(items, results.begin(), function);
  return results;
}

inline DType dtype_named(std::string_view wanted) {
  for (const DType dtype : {DType::float32, DType::float64, DType::complex64, DType::complex128}) {
    if (wanted == name(dtype)) return dtype;
  }
  throw InvalidArgument("dtype must be float32, float64, complex64 or complex128, got " + std::string(wanted));
}

using Ranges = std::vector<std::tuple<Index, Index, Index>>;

/// The part that the ranges select, under the shape that NumPy's indexing would give it.
template <typename Format>
Tensor shaped_slice(const Format& x, const Ranges& ranges, const Shape& shape, const Context& context) {
  const auto to_range = [](const auto& range) { return std::make_from_tuple<Range>(range); };
  return slice(x, mapped(ranges, to_range), context).restrided(shape, {});
}

void bind_formats(nb::module_& module);
void bind_layers(nb::module_& module);
void bind_physics(nb::module_& module);
void bind_sparse(nb::module_& module);
void bind_streaming(nb::module_& module, nb::class_<Context>& context);
void bind_tubal(nb::module_& module);

}  // namespace tenfold::python
