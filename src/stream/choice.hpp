#pragma once

// Whether to work on a whole tensor at once, or to stream it.

#include <functional>
#include <optional>

#include "stream/store.hpp"

namespace tenfold::stream {

/// Whether the working device should have room for an input, and for the intermediates of a decomposition of `bytes`.
bool has_room_for(Call& call, const Store& input, Index bytes);

/// Runs `work` on an input in memory that there is room for. Returns nothing if there is none, or turns out not to be,
/// and the caller must stream instead.
template <typename Work>
auto try_resident(Call& call, const Store& input, Index bytes, const Work& work)
    -> std::optional<decltype(work(*input.memory()))> {
  if (input.memory() == nullptr || !has_room_for(call, input, bytes)) return std::nullopt;
  try {
    return work(*input.memory());
  } catch (const OutOfMemory&) {
    if (call.workspace() != nullptr) call.workspace()->revoke_exemptions();
    return std::nullopt;
  }
}

/// Computes, on the working device, the part of a tensor that one range per mode selects.
using Rebuild = std::function<Tensor(const std::vector<Range>& ranges)>;

/// That part on the caller's device, put together from smaller ones if there is no room to compute it whole.
Tensor rebuilt(Call& call, Device home, const std::vector<Range>& ranges, DType dtype, const Rebuild& rebuild);

}  // namespace tenfold::stream
