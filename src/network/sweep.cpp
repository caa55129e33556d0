#include "network/sweep.hpp"

#include <cmath>

#include "backend/exponents.hpp"
#include "linalg/products.hpp"
#include "linalg/qr.hpp"
#include "network/operands.hpp"

namespace tenfold::network {

Tensor with_children(Call& call, const Node& node, Tensor core, const std::vector<Tensor>& matrices) {
  if (node.left != Node::none) core = linalg::mode_product(call, core, 0, matrices[node.left]);
  if (node.right != Node::none) core = linalg::mode_product(call, core, 1, matrices[node.right]);
  return core;
}

double norm_of(Call& call, const Tensor& tensor) { return std::sqrt(linalg::squared_norm(call, tensor)); }

Swept sweep_to_root(Call& call, const std::vector<Node>& nodes, std::vector<Tensor> cores, const Factorize& factorize) {
  Swept swept{std::move(cores), {}, {}};
  // What was taken out of each node's vectors, and their true sizes, which only R reveals.
  std::vector<Tensor> removed;
  std::vector<Tensor> sizes;
  for (std::size_t number = 0;; ++number) {
    begin_node(call, number, nodes.size());
    const Node& node = nodes[number];
    Tensor& core = swept.cores[number];
    removed.push_back(call->leading_exponents({core, of_child(sizes, node.left), of_child(sizes, node.right)}));
    core = call->rescale({core, of_child(removed, node.left), of_child(removed, node.right)}, removed.back());
    swept.center = with_children(call, node, core, swept.factors);
    if (number + 1 == nodes.size()) break;
    swept.factors.push_back(factorize(number, swept.center));
    sizes.push_back(call->leading_exponents({.values = swept.factors.back(), .last = removed.back()}));
  }
  const double exponent = call.read(removed.back()).front();
  swept.exponent = exponent > zero_exponent / 2 ? exponent : 0;
  return swept;
}

std::vector<Tensor> mirrored(Call& call, const std::vector<Tensor>& cores) {
  std::vector<Tensor> result;
  for (auto core = cores.rbegin(); core != cores.rend(); ++core) result.push_back(call.take(core->permuted({2, 1, 0})));
  return result;
}

double orthogonalize_cores(Call& call, const std::vector<Node>& nodes, std::vector<Tensor>& cores, DType accuracy) {
  linalg::QrSequence factorize(call, accuracy);
  const Swept swept = sweep_to_root(call, nodes, cores, [&](std::size_t node, const Tensor& y) {
    const auto [q, r] = factorize(as_columns(y));
    cores[node] = q.reshaped({y.extent(0), y.extent(1), -1});
    return r;
  });
  cores.back() = swept.center;
  return swept.exponent;
}

}  // namespace tenfold::network
