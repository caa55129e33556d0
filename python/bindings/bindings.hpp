#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/complex.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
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

void bind_formats(nb::module_& module);

}  // namespace tenfold::python
