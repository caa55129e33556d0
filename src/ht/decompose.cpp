#include "linalg/decompose.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/text.hpp"
#include "ht/climb.hpp"
#include "ht/tree.hpp"
#include "linalg/orthonormalize.hpp"
#include "linalg/products.hpp"

namespace tenfold::ht {
namespace {

constexpr const char* caller = "ht.decompose";

// The root's two children have one unfolding, so only one of them is truncated: a leaf if there is one, as it shrinks
// the tensor sooner. The other is then orthonormalised.
std::vector<Tensor> sweep(Call& call, const linalg::Bulk& x, linalg::Source::Scale scale, linalg::Budget& budget,
                          const std::vector<Node>& nodes) {
  if (nodes.size() == 1) return {linalg::remainder(call, x, x, scale).reshaped({1, -1, 1})};
  const Node& root = nodes.back();
  const bool cuts_right = nodes[root.right].left == Node::none && nodes[root.left].left != Node::none;
  const Index cut = cuts_right ? root.right : root.left;
  const Index spared = cuts_right ? root.left : root.right;
  auto [cores, rest, frontier] = climb(call, x, scale, budget, nodes, {std::ssize(nodes) - 1, spared});

  Shape slots = frontier.inputs_of(spared).slots;
  if (frontier.slots()[slots.front()].node == nodes[spared].right) std::ranges::reverse(slots);
  const Tensor last = call.copy(std::exchange(rest, {}).permuted(frontier.bring_forward(slots)), widened(x.dtype()));
  Tensor coupling = last.reshaped({1, -1, last.shape().back()});
  if (coupling.extent(1) < coupling.extent(2)) {  // later truncations have left some of the cut child's vectors unused
    const Tensor used = linalg::stable_basis(call, transposed(coupling));
    cores[cut] = call.copy(linalg::mode_product(call, cores[cut], 2, transposed(used)), x.dtype());
    coupling = linalg::multiply(call, coupling, {used, true});
  }
  const Tensor basis = linalg::stable_basis(call, coupling);
  cores[spared] =
      linalg::core_of(call, basis, x.dtype()).reshaped({slots.size() == 1 ? 1 : last.extent(0), -1, basis.extent(2)});
  const Tensor weights = linalg::coordinates_in(call, basis, coupling);
  cores.back() = call.copy(weights.permuted(cuts_right ? Shape{1, 2, 0} : Shape{2, 1, 0}), x.dtype());
  return cores;
}

/// On a balanced tree if there is none.
HierarchicalTucker decompose_on(std::optional<Tree> given, const Input& x, const TruncationOptions& options,
                                const Context& context) {
  Tree tree = 0;
  auto [cores, accuracy] = linalg::decompose(caller, x, options, context, [&](Index order) {
    tree = given ? *given : Tree::balanced(order);
    Shape postfix;
    for (const Node& node : checked_nodes(caller, tree, order)) postfix.push_back(node.mode);
    const auto on_tree = [&](Call& call, const linalg::Bulk& input, linalg::Source::Scale scale,
                             linalg::Budget& budget) { return sweep(call, input, scale, budget, tree.nodes()); };
    return linalg::Method{std::max<Index>(2 * order - 3, 0), on_tree,
                          context.comm != nullptr ? text(", tree=", postfix) : ""};
  });
  return {tree, std::move(cores), accuracy};
}

}  // namespace

HierarchicalTucker decompose(const Input& x, const Tree& tree, const TruncationOptions& options,
                             const Context& context) {
  return decompose_on(tree, x, options, context);
}

HierarchicalTucker decompose(const Input& x, const TruncationOptions& options, const Context& context) {
  return decompose_on(std::nullopt, x, options, context);
}

}  // namespace tenfold::ht
