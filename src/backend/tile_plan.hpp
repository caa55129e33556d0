#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/copy_plan.hpp"

namespace tenfold {

/// How the target of a tiled copy lies over its source, and so which tiles must be read before one is written.
enum class Overlap : std::uint8_t {
  none,
  mirrored,  ///< each tile lands on its mirror image, which lands on it
  slabs,     ///< the tiles of a slab land on each other; a slab runs over the modes that move
  earlier,   ///< each tile lands on itself or on earlier ones
  later      ///< or on later ones
};

/// The buffers that tiles pass through.
struct TileMemory {
  /// The most that a tile's elements take.
  Index tile_bytes;

  /// Whether a buffer has 32 banks, of which a warp's lanes should hit different ones.
  bool banked;
};

/// A tile as one tensor sees it: rows of evenly spaced elements. Word (row, column) lies at
/// `row_offset(row) + column * step` in the tensor, and at `row_place(row) + column_place(column)` in the buffer.
struct TileSide {
  struct Digit {
    int extent;
    int place;
    Index stride;
  };

  /// A tile has at most 2^15 words, and so as many digits.
  static constexpr int max_digits = 15;

  TENFOLD_HOST_DEVICE int column_place(int column) const { return sum(column, 0, column_digits, &Digit::place); }
  TENFOLD_HOST_DEVICE int row_place(int row) const { return sum(row, column_digits, digit_count, &Digit::place); }
  TENFOLD_HOST_DEVICE Index row_offset(int row) const { return sum(row, column_digits, digit_count, &Digit::stride); }

  Digit digits[max_digits];
  int column_digits = 0;
  int digit_count = 0;
  Index step = 1;

  /// For each value of `Tile::edges`.
  int columns[4];
  int rows[4];

  /// Whether words of one or two bytes can move along the rows in aligned groups of four bytes.
  bool packed = false;

 private:
  template <typename T>
  TENFOLD_HOST_DEVICE T sum(unsigned number, int first, int last, T Digit::* weight) const {
    T total = 0;
    TENFOLD_ROLLED
    for (int digit = first; digit < last - 1; ++digit) {
      total += static_cast<T>(number % digits[digit].extent) * digits[digit].*weight;
      number /= digits[digit].extent;
    }
    return first < last ? total + static_cast<T>(number) * digits[last - 1].*weight : 0;
  }
};

/// A copy cut into boxes that hold long runs of both tensors. Each is read by the source's rows into a buffer, and
/// written by the target's. At most two modes are cut part of the way along, and so have shorter tiles at their ends.
struct TilePlan {
  struct Tile {
    CopyOffsets origin;
    Index mirror;

    /// Bit i is set if the tile is the last along mode i of `across`.
    int edges;

    /// The same for the first.
    int starts;
  };

  /// A mode that has several tiles. Its extent counts them, and its strides step from one to the next.
  struct Across : CopyMode {
    Index mirror = 0;
  };

  TilePlan(const CopyPlan& copy, Overlap overlap, const TileMemory& memory);

  TENFOLD_HOST_DEVICE Tile tile(Index number) const {
    Tile result{};
    if (overlap == Overlap::later) number = count - 1 - number;
    TENFOLD_ROLLED
    for (int mode = 0; mode < across_count; ++mode) {
      const Index digit = mode + 1 < across_count ? across[mode].extent.split(number) : number;
      result.origin.from += digit * across[mode].from;
      result.origin.to += digit * across[mode].to;
      result.mirror += digit * across[mode].mirror;
      if (mode < 2 && digit + 1 == across[mode].extent) result.edges |= 1 << mode;
      if (mode < 2 && digit == 0) result.starts |= 1 << mode;
    }
    return result;
  }

  /// Whether this tile, and not its mirror image, exchanges the two. Alternating shares the work out evenly.
  TENFOLD_HOST_DEVICE static bool leads(Index number, Index mirror) {
    return (number <= mirror) == ((number + mirror) % 2 == 0);
  }

  /// Whether tiles go in rounds of whole groups, all read before any is written.
  TENFOLD_HOST_DEVICE bool has_rounds() const {
    return group > 1 || overlap == Overlap::earlier || overlap == Overlap::later;
  }

  /// The bytes of a buffer, which keep the next one aligned.
  TENFOLD_HOST_DEVICE Index buffer_bytes() const { return round_up(Index{places} * word, 64); }

  const void* from;
  void* to;
  int word;
  Overlap overlap;
  Index count = 1;

  /// The tiles of one slab.
  Index group = 1;

  TileSide source;
  TileSide target;

  /// The words of a buffer, with padding.
  int places = 1;

  /// A GPU pays dearly for a sector that two tiles write parts of. Where rows would be cut inside sectors, tiles
  /// overlap along the mode of this bit of `Tile::edges`, and each writes from the first boundary in it to the first in
  /// the next.
  int seam = 0;
  int columns_to_next = 0;
  static constexpr int sector_bytes = 32;

  int across_count = 0;
  Across across[max_plan_modes];
};

}  // namespace tenfold
