#pragma once

#include <cstdint>

#include "core/integer.hpp"
#include "core/random.hpp"

namespace tenfold {

/// What `Backend::observe` makes of each entry that the data has.
struct Observation {
  enum class Value : std::uint8_t { model, residual, one };

  TENFOLD_HOST_DEVICE bool holds_out(std::int64_t entry) const {
    unit.split(entry);
    return holding_out && random_bits(seed, entry) % 16 == 0;
  }

  Value value;

  /// A random sixteenth of the runs of `unit` entries is held out.
  bool holding_out = false;
  Divisor unit{};
  std::uint64_t seed = 0;
};

}  // namespace tenfold
