#pragma once

// The way in and out of every function of a network.

#include <algorithm>
#include <string_view>
#include <vector>

#include "backend/call.hpp"
#include "core/text.hpp"
#include "tenfold/network.hpp"

namespace tenfold::network {

/// Contiguous, on the working device.
inline std::vector<Tensor> take_cores(Call& call, const Factored& x) {
  std::vector<Tensor> cores;
  cores.reserve(x.cores().size());
  for (const Tensor& core : x.cores()) cores.push_back(call.take(core));
  return cores;
}

/// Delivers the cores and ends the call.
inline std::vector<Tensor> finish_cores(Call& call, std::vector<Tensor> cores, DType dtype) {
  for (Tensor& core : cores) core = call.deliver(core, dtype);
  call.finish();
  return cores;
}

/// Reports that a pass over the nodes has reached one, and lets the caller cancel.
inline void begin_node(Call& call, std::size_t node, std::size_t nodes) {
  call->monitor().begin_stage(1 / static_cast<double>(2 * nodes - node), 1);
}

/// `noun` says which modes the extents are of.
inline void require_same_extents(std::string_view caller, std::string_view noun, const Shape& a, const Shape& b) {
  require(a.size() == b.size(), caller, ": the operands have ", a.size(), " and ", b.size(), " modes");
  for (std::size_t mode = 0; mode < a.size(); ++mode) {
    require(a[mode] == b[mode], caller, ": ", noun, ' ', mode, " has extent ", a[mode], " in the first operand but ",
            b[mode], " in the second");
  }
}

inline void require_compatible(std::string_view caller, const Network& a, const Network& b) {
  require_same_extents(caller, "mode", a.shape(), b.shape());
  require(a.is_chain() == b.is_chain(), caller, ": one operand is a tensor train and the other is not");
  const auto [node, other] = std::ranges::mismatch(a.nodes(), b.nodes());
  if (node != a.nodes().end()) {
    throw InvalidArgument(text(caller, ": the operands' trees differ, first at the leaf of mode ",
                               node->mode == Node::none ? other->mode : node->mode));
  }
  require_alike(caller, "operand", {a.cores().front(), b.cores().front()});
}

/// A child's entry, or an absent tensor if there is no such child.
inline Tensor of_child(const std::vector<Tensor>& per_node, Index child) {
  return child == Node::none ? Tensor{} : per_node[child];
}

}  // namespace tenfold::network
