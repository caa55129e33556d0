#include "layers/evaluation.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

namespace tenfold::nn {
namespace {

using linalg::Labelled;
using linalg::LabelSet;
using linalg::set_of;

bool is_shared(const Labelled& value) { return value.tensor.stride(0) == 0; }

LabelSet left_open(const Labelled& a, const Labelled& b) {
  return (set_of(a.labels) ^ set_of(b.labels)).set(Diagram::members_label);
}

}  // namespace

Evaluation::Evaluation(Call& call, const Diagram& diagram, const Plan& plan, Precision precision,
                       std::vector<Labelled> cores)
    : call_(call),
      diagram_(diagram),
      plan_(plan),
      precision_(precision),
      dtype_(cores.front().tensor.dtype()),
      extents_(diagram.extents()),
      values_(std::move(cores)) {
  extents_[Diagram::members_label] = values_.front().tensor.extent(0);
  values_.reserve(values_.size() + plan.merges.size());
  for (const auto& [first, second] : plan.merges) {
    const Labelled& a = values_[first];
    if (second) {
      const Labelled& b = values_[*second];
      contract(a, b, values_.emplace_back(allocate(diagram.sorted(left_open(a, b)), is_shared(a) && is_shared(b))));
    } else {
      linalg::copy(call_, extents_, a, values_.emplace_back(allocate(diagram.sorted(set_of(a.labels)))));
    }
  }
}

void Evaluation::forward(const Labelled& x, const Labelled& y) {
  if (plan_.fused) {
    return call_->sandwiches({{stack_of_factor(factor(0)), stack_of_rows(x, diagram_.inputs()),
                               stack_of_factor(factor(1)), stack_of_rows(y, diagram_.outputs())}},
                             precision_);
  }
  for (Index first = 0; first < diagram_.batch(); first += plan_.rows_at_once)
    contract(intermediates(piece(x, first)).back(), factor(plan_.factors.size() - 1), piece(y, first));
}

void Evaluation::backward(const Labelled& x, const Labelled& dy, const Labelled* dx,
                          std::vector<Labelled> core_gradients) {
  const bool wants_cores = !core_gradients.empty();
  std::vector<Labelled> gradients = std::move(core_gradients);
  while (wants_cores && gradients.size() < values_.size())
    gradients.push_back(allocate(values_[gradients.size()].labels));
  std::vector<Labelled> of_factors;
  for (std::size_t k = 0; wants_cores && k < plan_.factors.size(); ++k)
    of_factors.push_back(gradients[plan_.factors[k]]);

  plan_.fused ? backward_fused(x, dy, dx, of_factors) : backward_in_turn(x, dy, dx, of_factors);

  if (!wants_cores) return;
  for (const auto& [first, second] : plan_.merges | std::views::reverse) {
    if (second) {
      contract(gradients.back(), values_[*second], gradients[first]);
      contract(gradients.back(), values_[first], gradients[*second]);
    } else {
      linalg::copy(call_, extents_, gradients.back(), gradients[first]);
    }
    gradients.pop_back();
  }
}

void Evaluation::backward_in_turn(const Labelled& x, const Labelled& dy, const Labelled* dx,
                                  const std::vector<Labelled>& factors) {
  for (Index first = 0; first < diagram_.batch(); first += plan_.rows_at_once) {
    Labelled gradient = piece(dy, first);
    std::vector<Labelled> inputs = intermediates(piece(x, first));
    for (std::size_t k = inputs.size(); k-- > 0;) {
      if (!factors.empty()) {
        const Labelled share = first == 0 ? factors[k] : allocate(factors[k].labels);
        contract(inputs[k], gradient, share);
        if (first > 0) call_->add(share.tensor, factors[k].tensor, 1);
      }
      if (k == 0 && dx == nullptr) break;
      // An intermediate is not needed again, so its gradient takes its memory unless the members shared it.
      const Labelled earlier = k == 0                 ? piece(*dx, first)
                               : is_shared(inputs[k]) ? allocate(inputs[k].labels)
                                                      : inputs[k];
      contract(gradient, factor(k), earlier);
      gradient = earlier;
    }
  }
}

void Evaluation::backward_fused(const Labelled& x, const Labelled& dy, const Labelled* dx,
                                const std::vector<Labelled>& factors) {
  const Tensor left = stack_of_factor(factor(0));
  const Tensor right = stack_of_factor(factor(1));
  const Tensor inputs = stack_of_rows(x, diagram_.inputs());
  const Tensor gradient = stack_of_rows(dy, diagram_.outputs());
  std::vector<Sandwich> sums;
  if (dx != nullptr) sums.push_back({left, gradient, right, stack_of_rows(*dx, diagram_.inputs()), true});
  if (!factors.empty()) {
    sums.push_back({gradient, right, inputs, stack_of_factor(factors[0])});
    sums.push_back({gradient, left, inputs, stack_of_factor(factors[1]), true});
  }
  call_->sandwiches(sums, precision_);
}

std::vector<Labelled> Evaluation::intermediates(const Labelled& x) {
  std::vector<Labelled> results{x};
  for (std::size_t k = 0; k + 1 < plan_.factors.size(); ++k) {
    // What is left of the input stays slowest, so that the next step sums over long runs.
    const Labelled& input = results.back();
    const LabelSet open = left_open(input, factor(k));
    Shape labels = linalg::among(input.labels, open);
    std::ranges::copy(diagram_.sorted(open & ~set_of(labels)), std::back_inserter(labels));
    Labelled next = allocate(std::move(labels), is_shared(input) && is_shared(factor(k)));
    contract(input, factor(k), next);
    results.push_back(std::move(next));
  }
  return results;
}

Tensor Evaluation::stack_of_factor(const Labelled& factor) const {
  const LabelSet labels = set_of(factor.labels).reset(Diagram::members_label);
  const auto rows = static_cast<Index>(diagram_.volume(labels & diagram_.outputs()));
  const auto columns = static_cast<Index>(diagram_.volume(labels & diagram_.inputs()));
  const Index count = static_cast<Index>(diagram_.volume(labels)) / (rows * columns);
  return factor.tensor.restrided({factor.tensor.extent(0), count, rows, columns},
                                 {factor.tensor.stride(0), rows * columns, columns, 1});
}

Tensor Evaluation::stack_of_rows(const Labelled& rows, const LabelSet& digits) const {
  const auto slow = static_cast<Index>(diagram_.volume(set_of(factor(0).labels) & digits));
  const auto fast = static_cast<Index>(diagram_.volume(set_of(factor(1).labels) & digits));
  return rows.tensor.restrided({rows.tensor.extent(0), diagram_.batch(), slow, fast},
                               {rows.tensor.stride(0), slow * fast, fast, 1});
}

Labelled Evaluation::piece(const Labelled& rows, Index first) {
  extents_[Diagram::batch_label] = std::min(plan_.rows_at_once, diagram_.batch() - first);
  return {rows.tensor.sliced(1, {first, extents_[Diagram::batch_label]}), rows.labels};
}

Labelled Evaluation::allocate(Shape labels, bool shared) {
  Shape shape(labels.size());
  std::ranges::transform(labels, shape.begin(), [&](Index label) { return extents_[label]; });
  const Index members = shape.front();
  if (!shared || members == 1) return {call_->allocate(shape, dtype_), std::move(labels)};
  shape.front() = 1;
  const Tensor one = call_->allocate(shape, dtype_);
  Shape strides = one.strides();
  shape.front() = members;
  strides.front() = 0;
  return {one.restrided(std::move(shape), std::move(strides)), std::move(labels)};
}

void Evaluation::contract(const Labelled& a, const Labelled& b, const Labelled& out) {
  const Index members = extents_[Diagram::members_label];
  if (members == 1) return linalg::contract_pair(call_, extents_, a, b, out, precision_);
  // What the members share loses their label, so that it is read, or written, once.
  const auto plain = [](const Labelled& value) -> Labelled {
    if (!is_shared(value)) return value;
    const auto rest = [](const Shape& list) { return Shape(list.begin() + 1, list.end()); };
    return {value.tensor.restrided(rest(value.tensor.shape()), rest(value.tensor.strides())), rest(value.labels)};
  };
  const bool repeats = is_shared(a) && is_shared(b) && !is_shared(out);
  linalg::contract_pair(call_, extents_, repeats ? a : plain(a), plain(b), plain(out), precision_);
}

}  // namespace tenfold::nn
