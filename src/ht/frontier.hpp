#pragma once

#include <optional>
#include <vector>

#include "linalg/schedule.hpp"
#include "tenfold/network.hpp"

namespace tenfold::ht {

/// Which node each mode of a partly truncated tensor belongs to, and so which nodes can be truncated next.
class Frontier {
 public:
  struct Slot {
    Index node;
    Index extent;

    /// A leaf that is not truncated yet.
    bool raw;
  };

  /// A node whose inputs are all there. They are a leaf's own slot, or its children's in the order of the slots.
  struct Ready {
    Index node;
    Shape slots;

    bool is_leaf() const { return slots.size() == 1; }
    bool adjacent() const { return slots.back() - slots.front() < 2; }
    linalg::Step step() const { return {slots.front(), std::ssize(slots)}; }
  };

  /// `nodes` are trees whose leaves are the modes of `shape`. Those in `spared` are never ready.
  Frontier(const std::vector<Node>& nodes, const Shape& shape, const Shape& spared);

  const std::vector<Slot>& slots() const { return slots_; }
  Shape shape() const;
  Index rows(const Ready& ready) const;

  /// A node with the slots that hold its inputs, or with none unless they are all there.
  Ready inputs_of(Index node) const;

  /// In the order of their first slots, except that those with adjacent inputs come first.
  std::vector<Ready> ready() const;

  /// Replaces adjacent inputs by the node.
  void close(const Ready& ready, Index rank);

  /// Moves these slots to the front, and returns the permutation.
  Shape bring_forward(const Shape& slots);

  /// Some adjacent slots alone.
  Frontier window(linalg::Step part) const;

 private:
  std::optional<Index> slot_of(Index node) const;

  const std::vector<Node>* nodes_;
  Shape parents_;
  std::vector<bool> spared_;
  std::vector<Slot> slots_;
};

}  // namespace tenfold::ht
