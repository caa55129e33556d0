#include "tenfold/layers.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "layers/evaluation.hpp"

namespace tenfold::nn {
namespace {

using linalg::Labelled;

Precision precision_of(const Options& options) {
  return options.reduced_precision ? Precision::reduced : Precision::native;
}

void require_like(std::string_view caller, std::string_view what, const Tensor& tensor, const Shape& shape,
                  const Tensor& x) {
  require(tensor.shape() == shape, caller, ": ", what, " must have shape ", shape, ", got ", tensor.shape());
  require(tensor.dtype() == x.dtype() && tensor.device() == x.device(), caller, ": ", what,
          " must have the input's dtype and device");
}

void require_result(std::string_view caller, std::string_view what, const Tensor& tensor, const Shape& shape,
                    const Tensor& x) {
  require_like(caller, what, tensor, shape, x);
  require(tensor.size() == 0 || tensor.is_contiguous(), caller, ": ", what, " must be row-major");
}

/// Contiguous, except that members that share it still do.
Tensor dense(Call& call, const Tensor& tensor, const Tensor& x) {
  if (x.order() == 2 || tensor.stride(0) != 0) return call.take(tensor);
  const Tensor one = call.take(tensor.sliced(0, {.count = 1}));
  Shape strides = one.strides();
  strides.front() = 0;
  return one.restrided(tensor.shape(), std::move(strides));
}

/// Calls body(evaluation, part) for each group of members, where part() cuts a tensor down to that group.
template <typename Body>
void for_members(Call& call, const Diagram& diagram, const Layer& layer, const Options& options, const Body& body) {
  const Plan plan = make_plan(diagram, *call, layer.cores.front().dtype(), precision_of(options));
  for (Index first = 0; first < diagram.members(); first += plan.members_at_once) {
    const auto part = [&](Labelled all) {
      if (plan.members_at_once < diagram.members())
        all.tensor = all.tensor.sliced(0, {first, std::min(plan.members_at_once, diagram.members() - first)});
      return all;
    };
    std::vector<Labelled> cores;
    cores.reserve(layer.cores.size());
    for (const Tensor& core : layer.cores) cores.push_back(part(diagram.core(cores.size(), call.resident(core))));
    Evaluation evaluation(call, diagram, plan, precision_of(options), std::move(cores));
    body(evaluation, part);
  }
}

}  // namespace

void queue_forward(const Layer& layer, const Tensor& x, const Tensor& y, const Options& options) {
  constexpr std::string_view caller = "nn.forward";
  const Diagram diagram(caller, layer, x);
  require_result(caller, "the output", y, diagram.output_shape(), x);
  if (layer.bias) require_like(caller, "the bias", *layer.bias, diagram.bias_shape(), x);
  if (x.size() == 0) return;
  const Context context{.stream = options.stream};
  Call call(context, x.device());
  const Labelled inputs = diagram.rows(dense(call, x, x), diagram.inputs());
  const Labelled outputs = diagram.rows(y, diagram.outputs());
  const std::optional bias = layer.bias ? std::optional(diagram.bias(dense(call, *layer.bias, x))) : std::nullopt;
  for_members(call, diagram, layer, options, [&](Evaluation& evaluation, const auto& part) {
    evaluation.forward(part(inputs), bias ? std::optional(part(*bias)) : std::nullopt, part(outputs));
  });
  call->leave_running();
}

void queue_backward(const Layer& layer, const Tensor& x, const Tensor& output_gradient, const Gradients& gradients,
                    const Options& options) {
  constexpr std::string_view caller = "nn.backward";
  const Diagram diagram(caller, layer, x);
  require_like(caller, "the output's gradient", output_gradient, diagram.output_shape(), x);
  if (gradients.input) require_result(caller, "the input's gradient", *gradients.input, x.shape(), x);
  if (gradients.bias) require_result(caller, "the bias's gradient", *gradients.bias, diagram.bias_shape(), x);
  require(gradients.cores.empty() || gradients.cores.size() == layer.cores.size(), caller, ": the ", layer.cores.size(),
          " cores need as many gradients or none, got ", gradients.cores.size());
  for (std::size_t k = 0; k < gradients.cores.size(); ++k)
    require_result(caller, "a core's gradient", gradients.cores[k], layer.cores[k].shape(), x);

  const Context context{.stream = options.stream};
  Call call(context, x.device());
  if (x.size() == 0) {
    for (const Tensor& gradient : gradients.cores) call->zero(gradient);
    if (gradients.bias) call->zero(*gradients.bias);
    return call->leave_running();
  }
  const Labelled inputs = diagram.rows(dense(call, x, x), diagram.inputs());
  const Labelled dy = diagram.rows(dense(call, output_gradient, x), diagram.outputs());
  for_members(call, diagram, layer, options, [&](Evaluation& evaluation, const auto& part) {
    Evaluation::Wanted wanted;
    if (gradients.input) wanted.input = part(diagram.rows(*gradients.input, diagram.inputs()));
    if (gradients.bias) wanted.bias = part(diagram.bias(*gradients.bias));
    for (const Tensor& core : gradients.cores) wanted.cores.push_back(part(diagram.core(wanted.cores.size(), core)));
    evaluation.backward(part(inputs), part(dy), std::move(wanted));
  });
  call->leave_running();
}

std::string describe_plan(const Layer& layer, const Tensor& x, const Options& options) {
  const Diagram diagram("nn.describe_plan", layer, x);
  require(x.size() > 0, "nn.describe_plan: an empty batch has no plan");
  const Context context{.stream = options.stream};
  const Call call(context, x.device());
  return describe(make_plan(diagram, *call, x.dtype(), precision_of(options)), diagram.core_count());
}

}  // namespace tenfold::nn
