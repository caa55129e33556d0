#pragma once

#include <vector>

#include "tenfold/input.hpp"
#include "tenfold/network.hpp"

namespace tenfold::ht {

/// A binary tree whose leaves are modes, such as `Tree{{0, 2}, {1, 3}}`.
class Tree {
 public:
  Tree(Index mode);
  Tree(Tree left, const Tree& right);

  /// Halves the modes 0 to order - 1 again and again, with any odd one on the left.
  static Tree balanced(Index order);

  /// Each node follows its left subtree and then its right one.
  const std::vector<Node>& nodes() const { return nodes_; }

 private:
  std::vector<Node> nodes_;
};

/// The hierarchical Tucker format (Hackbusch and Kühn 2009; Grasedyck 2010).
class HierarchicalTucker : public Network {
 public:
  /// One core for each node of the tree: (1, n, rank) at a leaf, and (rank_left, rank_right, rank) elsewhere.
  HierarchicalTucker(const Tree& tree, std::vector<Tensor> cores, Accuracy accuracy = {});

  /// Takes back the result of arithmetic on such tensors.
  HierarchicalTucker(Network network);
};

/// Truncates from the leaves to the root, on the given tree or a balanced one. Needs `tol`, `max_rank` or both.
HierarchicalTucker decompose(const Input& x, const TruncationOptions& options, const Context& context = {});
HierarchicalTucker decompose(const Input& x, const Tree& tree, const TruncationOptions& options,
                             const Context& context = {});

}  // namespace tenfold::ht
