#include "ht/tree.hpp"

#include <algorithm>
#include <utility>

#include "core/text.hpp"

namespace tenfold::ht {
namespace {

/// Rounding recurses down the tree, so its depth must suit a thread's stack.
constexpr Index deepest = 500;

Tree halves(Index first, Index count) {
  if (count == 1) return first;
  return {halves(first, (count + 1) / 2), halves(first + (count + 1) / 2, count / 2)};
}

}  // namespace

Tree::Tree(Index mode) : nodes_{{.mode = mode}} {}

Tree::Tree(Tree left, const Tree& right) : nodes_(std::move(left.nodes_)) {
  const Index offset = std::ssize(nodes_);
  for (const Node& node : right.nodes_) {
    nodes_.push_back(node.left == Node::none ? node : Node{node.left + offset, node.right + offset});
  }
  nodes_.push_back({offset - 1, std::ssize(nodes_) - 1});
}

Tree Tree::balanced(Index order) {
  require(order >= 1, "ht: a tree needs at least one mode, got ", order);
  return halves(0, order);
}

const std::vector<Node>& checked_nodes(std::string_view caller, const Tree& tree, Index order) {
  std::vector<bool> seen(order);
  Shape heights;
  for (const Node& node : tree.nodes()) {
    const bool is_leaf = node.left == Node::none;
    heights.push_back(is_leaf ? 0 : 1 + std::max(heights[node.left], heights[node.right]));
    if (!is_leaf) continue;
    require(node.mode >= 0 && node.mode < order, caller, ": the tree names mode ", node.mode,
            ", but the modes are 0 to ", order - 1);
    require(!seen[node.mode], caller, ": the tree repeats mode ", node.mode);
    seen[node.mode] = true;
  }
  const Index missing = std::find(seen.begin(), seen.end(), false) - seen.begin();
  require(missing == order, caller, ": the tree omits mode ", missing);
  require(heights.back() <= deepest, caller, ": a tree is limited to a depth of ", deepest, ", got ", heights.back());
  return tree.nodes();
}

HierarchicalTucker::HierarchicalTucker(const Tree& tree, std::vector<Tensor> cores, Accuracy accuracy)
    : Network("HierarchicalTucker", checked_nodes("HierarchicalTucker", tree, (std::ssize(tree.nodes()) + 1) / 2),
              std::move(cores), accuracy) {}

HierarchicalTucker::HierarchicalTucker(Network network) : Network(std::move(network)) {
  require(!is_chain() || nodes().size() == 1, "HierarchicalTucker: the network is a tensor train");
}

}  // namespace tenfold::ht
