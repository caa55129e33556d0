#pragma once

#include <nanobind/ndarray.h>

#include "tenfold/tensor.hpp"

namespace tenfold::python {

using InputArray = nanobind::ndarray<nanobind::ro>;
using OutputArray = nanobind::ndarray<nanobind::array_api>;

/// Both directions share the memory, and keep its owner alive.
Tensor to_tensor(const InputArray& array);
OutputArray to_array(const Tensor& tensor);

/// The same for elements of any type.
RawTensor to_raw_tensor(const InputArray& array);
OutputArray to_array_of(const RawTensor& tensor, nanobind::dlpack::dtype dtype);

}  // namespace tenfold::python
