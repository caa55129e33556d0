#pragma once

// Whether to work on a whole tensor at once, or to stream it.

#include <functional>
#include <optional>

#include "stream/store.hpp"

namespace tenfold::stream {

/// Runs `work` on an input in memory, if the working device should have room for it and for intermediates like those of
/// a decomposition of `bytes`. Returns nothing if it has not, or turns out not to, and the caller must stream instead.
template <typename Work>
auto try_resident(Call& call, const Store& input, Index bytes, const Work& work)
    -> std::optional<decltype(work(*input.memory()))> {
  if (input.memory() == nullptr) return std::nullopt;
  const bool limited = call.workspace() != nullptr;
  const bool on_gpu = !call->device().is_cpu() && input.home() == call->device();
  if (!call.can_hold(static_cast<double>(bytes) * (limited ? 8 : on_gpu ? 0 : 3))) return std::nullopt;
  try {
    return work(*input.memory());
  } catch (const OutOfMemory&) {
    if (limited) call.workspace()->revoke_exemptions();
    return std::nullopt;
  }
}

/// Computes, on the working device, the part of a tensor that one range per mode selects.
using Rebuild = std::function<Tensor(const std::vector<Range>& ranges)>;

/// That part on the caller's device, put together from smaller ones if there is no room to compute it whole.
Tensor rebuilt(Call& call, Device home, const std::vector<Range>& ranges, DType dtype, const Rebuild& rebuild);

}  // namespace tenfold::stream
