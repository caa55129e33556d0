#pragma once

#include <cstdint>

#include "core/integer.hpp"
#include "core/random.hpp"

namespace tenfold {

/// What `Backend::observe` makes of each entry that the data has.
struct Observation {
  enum class Value : std::uint8_t { model, residual, one };

  /// Entries are held out in runs of `unit`: one run, at random, in each group of this many.
  static constexpr std::int64_t group = 16;

  TENFOLD_HOST_DEVICE std::int64_t held_run(std::int64_t group_number) const {
    return group_number * group + static_cast<std::int64_t>(random_bits(seed, group_number) >> 60U);
  }

  TENFOLD_HOST_DEVICE bool holds_out(std::int64_t entry) const {
    unit.split(entry);
    return holding_out && held_run(entry / group) == entry;
  }

  Value value;
  bool holding_out = false;
  Divisor unit{};
  std::uint64_t seed = 0;
};

}  // namespace tenfold
