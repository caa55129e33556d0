#pragma once

// How a tensor is divided among shards: each holds one box, which may be empty.

#include <vector>

#include "stream/shards.hpp"
#include "stream/store.hpp"

namespace tenfold::stream {

using Cut = std::vector<Box>;

/// The slabs along one mode, of which this shard has `own_shape`.
Cut joined_slabs(Shards& shards, const Shape& own_shape, Index mode);

/// Boxes of nearly equal size, by bisection along `modes` alone. The first of them that divides evenly is taken.
Cut even_cut(const Shape& shape, const Shape& modes, int shards);

/// Whether every shard that holds anything holds all indices of these modes.
bool keeps_whole(const Cut& cut, const Shape& shape, const Shape& modes);

/// Fills this shard's box of the new cut from the shards' boxes of the old one.
void move(Call& call, Shards& shards, const Cut& old_cut, const Store& from, const Cut& new_cut, const Store& to);

}  // namespace tenfold::stream
