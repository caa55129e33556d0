#include "stream/cut.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "core/modes.hpp"

namespace tenfold::stream {
namespace {

void bisect(const Box& box, const Shape& modes, std::span<Box> boxes) {
  if (boxes.size() == 1 || size_of(box) == 0) return static_cast<void>(std::ranges::fill(boxes, box));
  const std::size_t first_half = (boxes.size() + 1) / 2;
  const double wanted = static_cast<double>(first_half) / static_cast<double>(boxes.size());
  const auto kept = [&](Index mode) { return std::lround(wanted * static_cast<double>(box[mode].count)); };
  const auto imbalance = [&](Index mode) {
    const double share = static_cast<double>(kept(mode)) / static_cast<double>(box[mode].count);
    return std::max({1.03, share / wanted, (1 - share) / (1 - wanted)});
  };
  const Index mode = std::ranges::min(modes, {}, imbalance);
  Box lower = box;
  Box upper = box;
  lower[mode].count = kept(mode);
  upper[mode] = {box[mode].start + kept(mode), box[mode].count - kept(mode)};
  bisect(lower, modes, boxes.first(first_half));
  bisect(upper, modes, boxes.subspan(first_half));
}

/// What one shard sends to each of the others, or receives from them, a block in each round.
class Traffic {
 public:
  /// Boxes are relative to `own`.
  Traffic(const Box& own, const Cut& others, int shard) {
    for (const Box& other : others) boxes_.push_back(relative_to(intersection(own, other), own));
    boxes_[shard].front().count = 0;
  }

  Index partners() const {
    return std::ranges::count_if(boxes_, [](const Box& box) { return size_of(box) > 0; });
  }

  /// Returns the number of rounds.
  Index cut_into(Index most) {
    const auto order = std::ssize(boxes_.front());
    for (const Box& box : boxes_) tilings_.emplace_back(box, all_modes(order), Shape(order, 1), most);
    return std::ranges::max(tilings_, {}, &Tiling::count).count();
  }

  Shape sizes(Index round, DType dtype) const {
    Shape bytes;
    for (const Tiling& tiling : tilings_)
      bytes.push_back(round < tiling.count() ? size_of(tiling[round]) * size_of(dtype) : 0);
    return bytes;
  }

  /// Visits a round's blocks, and their places in the message.
  void for_each(Index round, DType dtype, std::byte* message, const Store::Visitor& visit) const {
    for (const Tiling& tiling : tilings_) {
      if (round >= tiling.count()) continue;
      const Tensor place(message, dtype, shape_of(tiling[round]));
      visit(tiling[round], place);
      message += place.bytes();
    }
  }

 private:
  std::vector<Box> boxes_;
  std::vector<Tiling> tilings_;
};

}  // namespace

Cut joined_slabs(Shards& shards, const Shape& own_shape, Index mode) {
  Cut cut;
  Index start = 0;
  for (const double extent : shards.gather(static_cast<double>(own_shape[mode]))) {
    cut.push_back(whole_box(own_shape));
    cut.back()[mode] = {start, static_cast<Index>(extent)};
    start += static_cast<Index>(extent);
  }
  return cut;
}

Cut even_cut(const Shape& shape, const Shape& modes, int shards) {
  Cut cut(shards, Box(shape.size()));
  bisect(whole_box(shape), modes, std::span(cut).first(modes.empty() ? 1 : shards));
  return cut;
}

bool keeps_whole(const Cut& cut, const Shape& shape, const Shape& modes) {
  return std::ranges::all_of(cut, [&](const Box& box) {
    return size_of(box) == 0 || std::ranges::all_of(modes, [&](Index mode) { return box[mode].count == shape[mode]; });
  });
}

void move(Call& call, Shards& shards, const Cut& old_cut, const Store& from, const Cut& new_cut, const Store& to) {
  const Box& had = old_cut[shards.own()];
  const Box& gets = new_cut[shards.own()];
  if (const Box stays = intersection(had, gets); size_of(stays) > 0)
    shards.attempt([&] { to.part(relative_to(stays, gets)).write(call, from.part(relative_to(stays, had))); });
  if (!shards.communicates()) return;

  const auto largest = [&](Index own) {
    return static_cast<Index>(std::ranges::max(shards.gather(static_cast<double>(own))));
  };
  const DType dtype = from.dtype();
  Traffic sent(had, new_cut, shards.own());
  Traffic received(gets, old_cut, shards.own());
  const Index most =
      shards.message_bytes() / size_of(dtype) / largest(std::max({sent.partners(), received.partners(), Index{1}}));
  const Index rounds = largest(std::max({sent.cut_into(most), received.cut_into(most), Index{1}}));
  for (Index round = 0; round < rounds; ++round) {
    shards.attempt([&] {
      sent.for_each(round, dtype, shards.outbox(),
                    [&](const Box& box, const Tensor& place) { call->download(from.part(box).read(call), place); });
    });
    shards.exchange(sent.sizes(round, dtype), received.sizes(round, dtype));
    shards.attempt([&] {
      received.for_each(round, dtype, shards.inbox(),
                        [&](const Box& box, const Tensor& place) { to.part(box).write(call, call.resident(place)); });
    });
    shards.agree();
  }
}

}  // namespace tenfold::stream
