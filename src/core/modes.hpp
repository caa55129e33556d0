#pragma once

#include <numeric>
#include <string_view>

#include "core/text.hpp"

namespace tenfold {

/// 0, 1, ..., order - 1.
inline Shape all_modes(Index order) {
  Shape modes(order);
  std::iota(modes.begin(), modes.end(), 0);
  return modes;
}

/// A mode as the caller names it, counted from the end if it is negative. Throws if there is none such.
inline Index checked_mode(std::string_view caller, Index order, Index mode) {
  require(mode >= -order && mode < order, caller, ": a tensor of order ", order, " has no mode ", mode);
  return (mode + order) % order;
}

}  // namespace tenfold
