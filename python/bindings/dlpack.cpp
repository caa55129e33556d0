#include "dlpack.hpp"

#include <memory>
#include <vector>

#include "tenfold/error.hpp"

namespace nb = nanobind;

namespace tenfold::python {
namespace {

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  const auto code = is_complex(dtype) ? nb::dlpack::dtype_code::Complex : nb::dlpack::dtype_code::Float;
  return {.code = static_cast<std::uint8_t>(code), .bits = static_cast<std::uint8_t>(8 * size_of(dtype)), .lanes = 1};
}

Device device_of(const InputArray& array) {
  switch (array.device_type()) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
      return Device::cpu();
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value:
      return Device::cuda(array.device_id());
    default:
      throw InvalidArgument("the array must live on the CPU or on a CUDA GPU");
  }
}

}  // namespace

RawTensor to_raw_tensor(const InputArray& array) {
  if (array.dtype().bits % 8 != 0 || array.dtype().lanes != 1)
    throw InvalidArgument("packed elements are not supported");
  return {const_cast<void*>(array.data()),
          static_cast<Index>(array.itemsize()),
          Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
          Shape(array.stride_ptr(), array.stride_ptr() + array.ndim()),
          device_of(array),
          std::make_shared<InputArray>(array)};
}

Tensor to_tensor(const InputArray& array) {
  for (const DType dtype : {DType::float32, DType::float64, DType::complex64, DType::complex128}) {
    if (array.dtype() == dlpack_dtype(dtype)) return {to_raw_tensor(array), dtype};
  }
  throw InvalidArgument("the array must hold float32, float64, complex64 or complex128");
}

OutputArray to_array(const Tensor& tensor) { return to_array_of(tensor, dlpack_dtype(tensor.dtype())); }

OutputArray to_array_of(const RawTensor& tensor, nb::dlpack::dtype dtype) {
  const nb::capsule owner(new RawTensor(tensor), [](void* held) noexcept { delete static_cast<RawTensor*>(held); });
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const int device_type = tensor.device().is_cpu() ? nb::device::cpu::value : nb::device::cuda::value;
  return {tensor.data(),           shape.size(), shape.data(), owner,
          tensor.strides().data(), dtype,        device_type,  tensor.device().index};
}

}  // namespace tenfold::python
