#pragma once

#include <cstdint>
#include <vector>

#include "permute/reordering.hpp"

namespace tenfold::permutation {

/// One sweep over a tensor, in place.
struct Pass {
  enum class Kind : std::uint8_t {
    mirror,  ///< exchanges tiles with their mirror images
    slabs,   ///< reorders trailing modes, holding a few slabs at a time
    vectors  ///< reorders leading modes, moving whole vectors along cycles
  };

  Kind kind;
  Reordering reordering;
};

/// Makes a mode divisible: its last `remainder` indices wait in scratch memory while the rest is closed up and
/// permuted.
struct Peel {
  Index mode;
  Index remainder;
  Index scratch_bytes;
};

struct Limits {
  /// For remainders and passes together.
  Index scratch_bytes;

  /// The largest slab that the device holds in memory of its own, or 0 if slabs wait in scratch memory.
  Index on_chip_bytes = 0;

  /// The share of either that is left for a slab once its tiles are padded.
  double packing = 0.8;
};

struct Plan {
  Index scratch_bytes() const;

  /// In the modes of the simplified reordering, and undone in reverse order after the passes.
  std::vector<Peel> peels;
  std::vector<Pass> passes;

  /// What the passes need, beside the remainders.
  Index work_bytes = 0;

  /// Bytes moved, with short vectors counted at what their scattered accesses cost, in copies of the tensor.
  double cost = 0;
};

/// 0.5% of a large tensor, rising to 2% at 64 MiB.
Index scratch_allowance(Index tensor_bytes);

/// The cheapest chain for a simplified reordering.
Plan plan_in_place(const Reordering& reordering, const Limits& limits);

}  // namespace tenfold::permutation
