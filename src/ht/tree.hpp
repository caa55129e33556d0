#pragma once

#include <string_view>

#include "tenfold/ht.hpp"

namespace tenfold::ht {

/// Returns the tree's nodes. Throws unless its leaves are the modes 0 to order - 1, once each.
const std::vector<Node>& checked_nodes(std::string_view caller, const Tree& tree, Index order);

}  // namespace tenfold::ht
