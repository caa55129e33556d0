#include "backend/tile_plan.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <span>
#include <vector>

#include "core/modes.hpp"

namespace tenfold {
namespace {

/// Longer runs would gain nothing, and their tables would crowd the buffers out.
constexpr Index longest_run = 4096;

using Modes = std::span<const CopyMode>;
using Stride = Index CopyMode::*;

/// One tensor's modes, densest first. The first `contiguous` of them make one evenly spaced run of `run` words.
struct Chain {
  Chain(Modes modes, Stride side) : stride(side), order(all_modes(std::ssize(modes))) {
    std::ranges::sort(order, {}, [&](Index mode) { return std::abs(modes[mode].*stride); });
    for (const Index mode : order) {
      if (modes[mode].*stride != run * (modes[order[0]].*stride)) break;
      run *= modes[mode].extent;
      ++contiguous;
    }
  }

  Stride stride;
  Shape order;
  Index contiguous = 0;
  Index run = 1;
};

/// Widens the box to about `wanted` words along the first `length` modes of the chain.
void cover(Shape& box, Modes modes, const Chain& chain, Index length, Index wanted, Index few) {
  for (const Index mode : std::span(chain.order).first(length)) {
    if (wanted <= 1) return;
    const Index extent = modes[mode].extent;
    auto piece = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(wanted)));
    // Few tiles are evened out, so that the last is not nearly empty.
    if (const Index pieces = 4 * extent <= 5 * piece ? 1 : ceil_div(extent, piece); pieces < few) {
      piece = std::min(extent, round_up(ceil_div(extent, pieces), std::min<Index>(piece, 8)));
    }
    box[mode] = std::max(box[mode], piece);
    if (piece < extent) return;
    wanted = ceil_div(wanted, extent);
  }
}

/// The extents of the largest tile within `most` words whose runs are about as long in both tensors.
Shape choose_box(Modes modes, const Chain& source, const Chain& target, Index most, Overlap overlap) {
  const Index few = overlap == Overlap::none ? 4 : 16;  // a round lasts as long as its largest tile
  const auto box_for = [&](Index read, Index written) {
    Shape box(modes.size(), 1);
    cover(box, modes, source, source.contiguous, read, few);
    // Rows may hold one cut mode, so the target's run passes a gap only if the source's cuts none.
    cover(box, modes, target, read >= source.run ? std::ssize(modes) : target.contiguous, written, few);
    return box;
  };
  most = std::min(most, 512 * std::min(source.run, target.run));  // which bounds the tables of rows
  Index read = 1;
  while (read < longest_run && element_count(box_for(2 * read, 2 * read)) <= most) read *= 2;
  Shape longer = box_for(read, 2 * read);
  return overlap != Overlap::mirrored && element_count(longer) <= most ? longer : box_for(read, read);
}

/// The modes that have several tiles, fastest first. Cut modes lead, so that tiles which share cache lines run
/// together.
Shape tiled_modes(Modes modes, const Shape& box) {
  Shape tiled;
  for (Index mode = 0; mode < std::ssize(modes); ++mode) {
    if (box[mode] < modes[mode].extent) tiled.push_back(mode);
  }
  std::ranges::stable_sort(
      tiled, {}, [&](Index mode) { return box[mode] > 1 ? ceil_div(modes[mode].extent, box[mode]) : INT64_MAX; });
  return tiled;
}

/// The box's modes in the order of a side's digits, and how many of them make up the columns.
struct Walk {
  Walk(Modes modes, const Shape& box, const Chain& chain) {
    bool in_run = true;
    for (Index link = 0; link < std::ssize(modes); ++link) {
      const Index mode = chain.order[link];
      if (box[mode] > 1) order.push_back(mode);
      if (in_run && link < chain.contiguous) columns = std::ssize(order);
      in_run = in_run && box[mode] == modes[mode].extent;
    }
    // A short tile must be the first rows of a full one.
    std::stable_partition(order.begin() + columns, order.end(),
                          [&](Index mode) { return box[mode] == modes[mode].extent; });
  }

  Shape order;
  Index columns = 0;
};

/// By how much tiles overlap along each mode, so that the target's sectors are written whole, if that adds few tiles.
Shape seam_overlaps(const CopyPlan& copy, const Shape& box, const Walk& written) {
  Shape overlaps(box.size());
  if (written.columns == 0 || !copy.transposes() || copy.modes[0].to != 1) return overlaps;
  const Index sector = TilePlan::sector_bytes / copy.word;
  const Index cut = written.order[written.columns - 1];
  const CopyMode& mode = copy.modes[cut];
  const bool aligned =
      reinterpret_cast<std::uintptr_t>(copy.to) % TilePlan::sector_bytes == 0 && box[cut] * mode.to % sector == 0 &&
      std::all_of(&mode + 1, copy.modes + copy.order, [&](const auto& outer) { return outer.to % sector == 0; });
  const Index overlap = ceil_div(sector, mode.to);
  if (!aligned && box[cut] < mode.extent && 8 * overlap <= box[cut] && copy.word >= 4 &&
      6 * ceil_div(mode.extent - overlap, box[cut] - overlap) <= 7 * ceil_div(mode.extent, box[cut])) {
    overlaps[cut] = overlap;
  }
  return overlaps;
}

bool can_pack(const CopyPlan& copy, const Shape& box, const Chain& chain, const Walk& walk, const void* data) {
  const Index pack = 4 / copy.word;
  const Index first = chain.order[0];
  if (pack < 2 || walk.columns == 0 || copy.modes[first].*chain.stride != 1) return false;
  const auto aligned = [&](Index mode) { return mode == first || copy.modes[mode].*chain.stride % pack == 0; };
  return reinterpret_cast<std::uintptr_t>(data) % 4 == 0 && std::ranges::all_of(chain.order, aligned) &&
         box[first] % pack == 0 && copy.modes[first].extent % pack == 0;
}

TileSide describe(const CopyPlan& copy, const Shape& box, const Shape& ends, const Shape& tiled, const Chain& chain,
                  const Walk& walk) {
  TileSide side;
  side.step = copy.modes[chain.order[0]].*chain.stride;
  side.column_digits = static_cast<int>(walk.columns);
  std::ranges::fill(side.columns, 1);
  std::ranges::fill(side.rows, 1);
  for (const Index mode : walk.order) {
    const Index slot = std::ranges::find(tiled, mode) - tiled.begin();
    for (int edges = 0; edges < 4; ++edges) {
      const bool is_short = slot < 2 && (edges >> slot) % 2 == 1;
      (side.digit_count < walk.columns ? side.columns : side.rows)[edges] *=
          static_cast<int>(is_short ? ends[mode] : box[mode]);
    }
    side.digits[side.digit_count++] = {static_cast<int>(box[mode]), 0, copy.modes[mode].*chain.stride};
  }
  return side;
}

/// Lays out the buffer as padded lines of the source's first digits, in the order in which the target visits them.
void lay_out(TilePlan& plan, const Shape& box, const Walk& read, const Walk& written, Index line_digits, int padding) {
  std::array<int, max_plan_modes> places{};
  plan.places = 1;
  const auto append = [&](Index mode) {
    if (places[mode] != 0) return;
    places[mode] = plan.places;
    plan.places *= static_cast<int>(box[mode]);
  };
  std::for_each_n(read.order.begin(), line_digits, append);
  plan.places += padding;
  std::ranges::for_each(written.order, append);
  for (int digit = 0; digit < plan.source.digit_count; ++digit) {
    plan.source.digits[digit].place = places[read.order[digit]];
    plan.target.digits[digit].place = places[written.order[digit]];
  }
}

/// Where the lanes of the first warp reach the buffer, in bytes.
using LanePlaces = std::array<int, 32>;

LanePlaces lane_places(const TileSide& side, int word) {
  LanePlaces places{};
  for (int lane = 0; lane < 128 / std::max(word, 4); ++lane) {
    const int index = lane * (side.packed ? 4 / word : 1) % (side.rows[0] * side.columns[0]);
    places[lane] = (side.row_place(index / side.columns[0]) + side.column_place(index % side.columns[0])) * word;
  }
  return places;
}

/// How many turns they take. A place is linear in the padding, so those at paddings of 0 and 1 give it.
int turns(const LanePlaces& unpadded, const LanePlaces& padded, int padding, int word) {
  const int shift = std::countr_zero(static_cast<unsigned>(std::max(word, 4)));
  const int banks = 128 >> shift;
  std::array<int, 32> hits{};
  std::array<int, 32> cells{};
  for (int lane = 0; lane < banks; ++lane) {
    const int cell = (unpadded[lane] + padding * (padded[lane] - unpadded[lane])) >> shift;
    const int bank = cell & (banks - 1);
    if (hits[bank] == 0 || cells[bank] != cell) ++hits[bank];
    cells[bank] = cell;
  }
  return std::ranges::max(hits);
}

void avoid_bank_conflicts(TilePlan& plan, const Shape& box, const Walk& read, const Walk& written) {
  const int unit = std::max(1, 4 / plan.word);
  const int fewest = 1 + (plan.target.packed ? unit : 1);
  struct {
    int turns = INT32_MAX;
    Index line_digits = 0;
    int padding = 0;
  } best;
  int line = plan.source.columns[0];
  for (Index digits = read.columns; digits > 0 && best.turns > fewest; line /= plan.source.digits[--digits].extent) {
    LanePlaces source[2];
    LanePlaces target[2];
    for (const int padding : {0, 1}) {
      lay_out(plan, box, read, written, digits, padding);
      source[padding] = lane_places(plan.source, plan.word);
      target[padding] = lane_places(plan.target, plan.word);
    }
    for (int padding = 0; padding <= std::min(line / 2, 128 / plan.word) && best.turns > fewest; padding += unit) {
      const int total =
          turns(source[0], source[1], padding, plan.word) + turns(target[0], target[1], padding, plan.word);
      if (total < best.turns) best = {total, digits, padding};
    }
  }
  lay_out(plan, box, read, written, best.line_digits, best.padding);
}

}  // namespace

TilePlan::TilePlan(const CopyPlan& copy, Overlap overlap, const TileMemory& memory)
    : from(copy.from), to(copy.to), word(copy.word), overlap(overlap) {
  const Modes modes(copy.modes, copy.order);
  const Chain read_chain(modes, &CopyMode::from);
  const Chain written_chain(modes, &CopyMode::to);
  const Index most = std::min(memory.tile_bytes / word, Index{1} << TileSide::max_digits);
  const Shape box = choose_box(modes, read_chain, written_chain, most, overlap);

  const Walk read(modes, box, read_chain);
  const Walk written(modes, box, written_chain);
  const bool seamless = memory.banked && overlap == Overlap::none;
  const Shape shared = seamless ? seam_overlaps(copy, box, written) : Shape(modes.size());

  const Shape tiled = tiled_modes(modes, box);
  Shape ends = box;
  Shape weights(modes.size());
  for (const Index mode : tiled) {
    const Index advance = box[mode] - shared[mode];
    const Index tiles = ceil_div(modes[mode].extent - shared[mode], advance);
    ends[mode] = modes[mode].extent - (tiles - 1) * advance;
    if (shared[mode] > 0) {
      seam = 1 << across_count;
      columns_to_next = static_cast<int>(advance * modes[mode].to);
    }
    across[across_count++] = {{tiles, advance * modes[mode].from, advance * modes[mode].to}};
    weights[mode] = count;
    count *= tiles;
    const bool is_batch = mode + 1 == copy.order && modes[mode].from == modes[mode].to;
    if (overlap == Overlap::slabs && !is_batch) group *= tiles;
  }
  for (int slot = 0; overlap == Overlap::mirrored && slot < across_count; ++slot) {
    across[slot].mirror = weights[std::ranges::find(modes, modes[tiled[slot]].to, &CopyMode::from) - modes.begin()];
  }

  source = describe(copy, box, ends, tiled, read_chain, read);
  target = describe(copy, box, ends, tiled, written_chain, written);
  if (memory.banked) {
    source.packed = can_pack(copy, box, read_chain, read, from);
    target.packed = can_pack(copy, box, written_chain, written, to);
    avoid_bank_conflicts(*this, box, read, written);
  } else {
    // Lines a multiple of 256 bytes apart would crowd into a few sets of the cache.
    lay_out(*this, box, read, written, read.columns, source.columns[0] * word % 256 == 0 ? 64 / word : 0);
  }
}

}  // namespace tenfold
