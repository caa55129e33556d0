#pragma once

#include "core/integer.hpp"
#include "tenfold/tensor.hpp"

namespace tenfold {

/// A strided copy reduced to a stack of planes. Along a plane's rows the destination is densest; if the source is
/// densest along another mode, that mode runs across the rows, so that square tiles use whole cache lines of both.
struct CopyPlan {
  struct Mode {
    Divisor extent{};
    Index from = 0;
    Index to = 0;
  };

  struct Offsets {
    Index from = 0;
    Index to = 0;
  };

  /// Every mode has an extent of 2 or more, and no device holds 2^48 elements.
  static constexpr int max_modes = 48;

  CopyPlan(const Tensor& from, const Tensor& to);

  TENFOLD_HOST_DEVICE Offsets plane_offsets(Index plane) const {
    Offsets offsets;
    for (int mode = 0; mode < outer_count; ++mode) {
      const Index index = outer[mode].extent.split(plane);
      offsets.from += index * outer[mode].from;
      offsets.to += index * outer[mode].to;
    }
    return offsets;
  }

  /// Counts in units of `length` elements, if the runs along the rows are contiguous and every stride allows it.
  bool try_joining(Index length);

  Mode along;
  Mode across;
  bool transposes = false;
  Index planes = 1;
  int outer_count = 0;
  Mode outer[max_modes];
};

}  // namespace tenfold
