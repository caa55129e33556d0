#pragma once

#include "tenfold/raw_tensor.hpp"

namespace tenfold::permutation {

/// Turns a row-major tensor of elements of `unit` bytes into the row-major one whose mode `i` is its mode `axes[i]`.
struct Reordering {
  Index order() const { return std::ssize(axes); }
  Index bytes() const { return element_count(extents) * unit; }
  Shape result_extents() const;

  /// The same movement of bytes with no unit modes, and no neighbours that stay together. A last mode that stays
  /// becomes part of the element, so an identity has no modes left.
  Reordering simplified() const;

  /// Whether it only exchanges pairs of modes of equal extent.
  bool is_mirroring() const;

  /// With the mode replaced by two, of which the second has extent `length`. Any remainder is left out.
  Reordering split(Index mode, Index length) const;

  bool operator==(const Reordering&) const = default;

  Shape extents;
  Shape axes;
  Index unit = 1;
};

/// From one order of the modes of `extents` in memory to another.
Reordering between(const Shape& extents, Index unit, const Shape& before, const Shape& after);

}  // namespace tenfold::permutation
