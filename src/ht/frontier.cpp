#include "ht/frontier.hpp"

#include <algorithm>
#include <utility>

namespace tenfold::ht {

Frontier::Frontier(const std::vector<Node>& nodes, const Shape& shape, const Shape& spared)
    : nodes_(&nodes), parents_(nodes.size(), Node::none), spared_(nodes.size()), slots_(shape.size()) {
  for (Index number = 0; number < std::ssize(nodes); ++number) {
    const Node& node = nodes[number];
    if (node.left == Node::none) {
      slots_[node.mode] = {number, shape[node.mode], true};
    } else {
      parents_[node.left] = parents_[node.right] = number;
    }
  }
  for (const Index node : spared) spared_[node] = true;
}

Shape Frontier::shape() const {
  Shape extents(slots_.size());
  std::ranges::transform(slots_, extents.begin(), &Slot::extent);
  return extents;
}

Index Frontier::rows(const Ready& ready) const {
  return slots_[ready.slots.front()].extent * (ready.is_leaf() ? 1 : slots_[ready.slots.back()].extent);
}

std::optional<Index> Frontier::slot_of(Index node) const {
  const auto found = std::ranges::find(slots_, node, &Slot::node);
  return found == slots_.end() ? std::nullopt : std::optional(found - slots_.begin());
}

Frontier::Ready Frontier::inputs_of(Index node) const {
  if (const auto own = slot_of(node); own && slots_[*own].raw) return {node, {*own}};
  const auto left = slot_of((*nodes_)[node].left);
  const auto right = slot_of((*nodes_)[node].right);
  if (!left || !right || slots_[*left].raw || slots_[*right].raw) return {node, {}};
  return {node, {std::min(*left, *right), std::max(*left, *right)}};
}

std::vector<Frontier::Ready> Frontier::ready() const {
  std::vector<Ready> found;
  for (Index place = 0; place < std::ssize(slots_); ++place) {
    const Index node = slots_[place].raw ? slots_[place].node : parents_[slots_[place].node];
    if (node == Node::none || spared_[node]) continue;
    if (Ready inputs = inputs_of(node); !inputs.slots.empty() && inputs.slots.front() == place)
      found.push_back(std::move(inputs));
  }
  std::ranges::stable_partition(found, &Ready::adjacent);
  return found;
}

void Frontier::close(const Ready& ready, Index rank) {
  slots_[ready.slots.front()] = {ready.node, rank, false};
  if (!ready.is_leaf()) slots_.erase(slots_.begin() + ready.slots.back());
}

Shape Frontier::bring_forward(const Shape& slots) {
  Shape axes = slots;
  for (Index place = 0; place < std::ssize(slots_); ++place) {
    if (std::ranges::find(slots, place) == slots.end()) axes.push_back(place);
  }
  const std::vector<Slot> before = slots_;
  std::ranges::transform(axes, slots_.begin(), [&](Index place) { return before[place]; });
  return axes;
}

Frontier Frontier::window(linalg::Step part) const {
  Frontier result = *this;
  result.slots_.assign(slots_.begin() + part.first, slots_.begin() + part.first + part.count);
  return result;
}

}  // namespace tenfold::ht
