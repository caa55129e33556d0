#include "bindings.hpp"

namespace tenfold::python {
namespace {

using Arrays = std::vector<InputArray>;
using OptionalArray = std::optional<InputArray>;

std::optional<Tensor> to_optional(const OptionalArray& array) {
  return array ? std::optional(to_tensor(*array)) : std::nullopt;
}

// A layer's call is short, so these take arrays as they come, with no wrapper for Python to build.
nn::Layer layer_of(bool tree, const Arrays& cores, const OptionalArray& bias = {}) {
  return {tree ? nn::Format::ht : nn::Format::tt, mapped(cores, to_tensor), to_optional(bias)};
}

nn::Options options_of(bool reduced_precision, std::uintptr_t stream) {
  return {reduced_precision, reinterpret_cast<void*>(stream)};  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

void bind_layers(nb::module_& module) {
  module.attr("MAX_LAYER_MODES") = nn::max_modes;
  module.def(
      "layer_forward",
      [](bool tree, const Arrays& cores, const OptionalArray& bias, const InputArray& x, const InputArray& y,
         bool reduced, std::uintptr_t stream) {
        nn::queue_forward(layer_of(tree, cores, bias), to_tensor(x), to_tensor(y), options_of(reduced, stream));
      },
      ReleaseGil());
  module.def(
      "layer_backward",
      [](bool tree, const Arrays& cores, const InputArray& x, const InputArray& dy, const OptionalArray& dx,
         const Arrays& core_gradients, const OptionalArray& bias_gradient, bool reduced, std::uintptr_t stream) {
        nn::queue_backward(layer_of(tree, cores), to_tensor(x), to_tensor(dy),
                           {to_optional(dx), mapped(core_gradients, to_tensor), to_optional(bias_gradient)},
                           options_of(reduced, stream));
      },
      ReleaseGil());
  module.def("layer_plan",
             [](bool tree, const Arrays& cores, const InputArray& x, bool reduced, std::uintptr_t stream) {
               return nn::describe_plan(layer_of(tree, cores), to_tensor(x), options_of(reduced, stream));
             });
}

}  // namespace tenfold::python
