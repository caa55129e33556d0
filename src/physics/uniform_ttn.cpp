// A sweep replaces every isometry by the polar factor of its environment, all at once, so that their SVDs are one
// batch. That is a step down the gradient, scaled by the inverse density matrix. Nesterov's momentum speeds it up
// tenfold, and starts anew whenever the energy rises.

#include "tenfold/uniform_ttn.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "linalg/orthonormalize.hpp"
#include "linalg/polar.hpp"
#include "linalg/products.hpp"
#include "physics/local_operator.hpp"
#include "physics/measure.hpp"
#include "physics/state.hpp"
#include "physics/tree.hpp"

namespace tenfold::physics {
namespace {

constexpr Index most_layers = 40;

/// The matrix as terms on two sites of `d` states: each entry of the left site, times a block.
Hamiltonian pair_of(const SmallMatrix& matrix, Index d) {
  Hamiltonian pair(2, d);
  for (Index entry = 0; entry < d * d; ++entry) {
    SmallMatrix left(d * d);
    SmallMatrix right(d * d);
    left[entry] = 1;
    for (Index i = 0; i < d * d; ++i) right[i] = matrix[(entry / d * d + i / d) * d * d + entry % d * d + i % d];
    pair.add(1, {{left, 0}, {right, 1}});
  }
  return pair;
}

SmallMatrix on_host(const Tensor& matrix, void* stream) {
  const Context context{.device = Device::cpu(), .stream = stream};
  Call call(context, matrix.device());
  const Tensor host = promoted(call, matrix, DType::complex128);
  return {host.data<Number>(), host.data<Number>() + host.size()};
}

/// The isometries, and what updates them. Those of the inner layers stand in one stack, where the first may be short.
class Isometries {
 public:
  Isometries(Call& call, Index d, const TreeOptions& options, DType dtype) : call_(call) {
    Index rank = d;
    Index inner = options.layers - 1;
    for (; inner > 0 && rank * rank <= options.max_rank; --inner, rank *= rank) {
      call.require_capacity(std::pow(static_cast<double>(rank), 4) * 64, "a tree of this max_rank");
      layers_.push_back(linalg::identities(call, 1, rank * rank, dtype).reshaped({rank, rank, -1}));
      updates_.emplace_back();
    }
    if (inner > 0) {
      call.require_capacity(std::pow(static_cast<double>(options.max_rank), 3) * static_cast<double>(inner) * 64,
                            "a tree of this max_rank");
      add_stack(inner, rank, options.max_rank, dtype);
      rank = options.max_rank;
    }
    add_stack(1, rank, 1, dtype);
  }

  const std::vector<Tensor>& layers() const { return layers_; }
  const std::vector<Tree::Update>& updates() const { return updates_; }

  void take_polar_factors() {
    for (const Stack& stack : stacks_) {
      call_->copy(stack.present, stack.earlier);
      linalg::polar_factor(call_, stack.environments, stack.present);
    }
  }

  /// Changes nothing, unless an environment was too near singular for its polar factor.
  void ensure_orthonormal() {
    for (const Stack& stack : stacks_) call_->copy(linalg::orthonormalize(call_, stack.present), stack.present);
  }

 private:
  struct Stack {
    Tensor present;
    Tensor earlier;
    Tensor environments;
  };

  /// Random isometries, from `below` states a site to `above`, and then from `above` again.
  void add_stack(Index count, Index below, Index above, DType dtype) {
    const Index tallest = count > 1 ? std::max(below, above) : below;
    const Shape shape{count, tallest * tallest, above};
    const Stack& stack =
        stacks_.emplace_back(Stack{call_.zeros(shape, dtype), call_.zeros(shape, dtype), call_.zeros(shape, dtype)});
    for (Index number = 0; number < count; ++number, below = above) {
      const auto own = [&](const Tensor& all) {
        return all.sliced(0, {number, 1}).restrided({below, below, above}, {});
      };
      layers_.push_back(own(stack.present));
      updates_.push_back({own(stack.environments), own(stack.earlier)});
      call_->add_noise(updates_.back().environment, 1, call_.next_seed());
    }
    call_->copy(linalg::orthonormalize(call_, stack.environments), stack.present);
  }

  Call& call_;
  std::vector<Stack> stacks_;
  std::vector<Tensor> layers_;
  std::vector<Tree::Update> updates_;
};

void check(const TreeOptions& options) {
  require(options.layers >= 1 && options.layers <= most_layers, "uniform_ttn: layers must be 1 to ", most_layers,
          ", got ", options.layers);
  require(options.max_rank >= 1, "uniform_ttn: max_rank must be at least 1, got ", options.max_rank);
  require(options.sweeps.value_or(1) >= 1, "uniform_ttn: sweeps must be at least 1, got ", options.sweeps.value_or(1));
  require(options.max_sweeps >= 1, "uniform_ttn: max_sweeps must be at least 1, got ", options.max_sweeps);
  require(options.energy_tol > 0 && options.energy_tol < 1,
          "uniform_ttn: energy_tol is relative and must lie between 0 and 1, got ", options.energy_tol);
}

}  // namespace

UniformTree uniform_ttn(const Tensor& two_site, const TreeOptions& options, const Context& context) {
  check(options);
  const Index d = two_site.order() == 2 ? std::llround(std::sqrt(static_cast<double>(two_site.extent(0)))) : 0;
  require(d >= 2 && d <= 16 && two_site.shape() == Shape{d * d, d * d},
          "uniform_ttn: the operator must be a matrix of shape (d², d²), for d from 2 to 16; got shape ",
          two_site.shape());
  const SmallMatrix matrix = on_host(two_site, context.stream);
  require(std::ranges::all_of(matrix, [](Number z) { return std::isfinite(std::abs(z)); }),
          "uniform_ttn: the input contains NaN or infinity");
  const OperatorTrain pair = compile(pair_of(matrix, d));
  const SmallMatrix adjoint = adjoint_of(matrix);
  const double rounding = (is_wide(two_site.dtype()) ? 1e-12 : 1e-6) * pair.scale;
  require(std::ranges::equal(matrix, adjoint, [&](Number a, Number b) { return std::abs(a - b) <= rounding; }),
          "uniform_ttn: the matrix is not Hermitian");

  Call call(context, two_site.device(), options.seed);
  const DType dtype = pair.is_complex() ? DType::complex128 : DType::float64;
  Isometries isometries(call, d, options, dtype);
  Tree tree(call, pair, isometries.layers());
  Tree::Step step{.damping = 1.2, .momentum = 0, .least_weight = 1e-2};
  tree.raise();
  tree.lower(isometries.updates(), step);  // for its bounds alone
  std::vector<double> means{tree.raise().real()};

  constexpr Index window = 20;
  const Index limit = options.sweeps.value_or(options.max_sweeps);
  UniformTree result{{}, {}, false};
  for (Index sweep = 0, falls = 0; sweep < limit && (options.sweeps || !result.converged); ++sweep) {
    call->monitor().begin_stage(1 / static_cast<double>(options.sweeps ? limit - sweep : 200), 1);
    step.momentum = static_cast<double>(falls) / static_cast<double>(falls + 3);
    tree.lower(isometries.updates(), step);
    isometries.take_polar_factors();
    means.push_back(tree.raise().real());
    const bool rose = means.back() > means.end()[-2] + 1e-14;
    if (rose && falls == 0) step.damping = std::min(1.3 * step.damping, 8.0);  // more would stall it
    falls = rose ? 0 : falls + 1;
    step.least_weight = std::max(1e-12, 0.8 * step.least_weight);
    const auto [least, most] = std::minmax_element(means.end() - std::min(window + 1, sweep + 2), means.end());
    result.converged = sweep >= window && *most - *least <= options.energy_tol * pair.norm_bound;
    result.history.push_back(reported_energy(pair, means.back()));
  }
  isometries.ensure_orthonormal();
  result.history.back() = reported_energy(pair, tree.raise().real());
  for (const Tensor& layer : isometries.layers())
    result.isometries.push_back(call.deliver(call.copy(layer, dtype), dtype));
  call.finish();
  return result;
}

Number tree_expectation(const std::vector<Tensor>& isometries, const LocalOperator& a, const Context& context) {
  require(!isometries.empty() && std::ssize(isometries) <= most_layers, "tree_expectation: a tree has 1 to ",
          most_layers, " isometries, got ", isometries.size());
  require_alike("tree_expectation", "isometry", isometries);
  for (Index layer = std::ssize(isometries) - 1, above = 1; layer >= 0; above = isometries[layer--].extent(0)) {
    const Shape& shape = isometries[layer].shape();
    require(shape.size() == 3 && shape[0] >= 1 && shape[0] == shape[1] && shape[2] == above,
            "tree_expectation: isometry ", layer, " must have a shape (n, n, ", above, "), got ", shape);
  }
  const Index d = isometries.front().extent(0);
  const auto* matrix = std::get_if<SmallMatrix>(&a);
  const OperatorTrain pair =
      compile(matrix != nullptr && std::ssize(*matrix) == d * d * d * d ? pair_of(*matrix, d)
                                                                        : Hamiltonian(2, d).add(1, {{a, 0}}));
  Call call(context, isometries.front().device());
  std::vector<Tensor> layers = isometries;
  for (Tensor& layer : layers)
    layer = promoted(call, layer, pair.is_complex() ? DType::complex128 : widened(layer.dtype()));
  const Number mean = Tree(call, pair, layers).raise();
  call.finish();
  return pair.constant + pair.scale * mean;
}

}  // namespace tenfold::physics
