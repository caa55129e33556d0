#include "sparse/fibre_index.hpp"

#include <algorithm>
#include <bit>

#include "core/modes.hpp"

namespace tenfold::sparse {
namespace {

template <typename T>
RawTensor uploaded(Session& session, std::vector<T>& items) {
  const RawTensor result = session.integers({1, std::ssize(items) * Index{sizeof(T) / 4}});
  if (!items.empty()) session.call->upload(RawTensor(items.data(), 4, result.shape()), result, {});
  return result;
}

}  // namespace

/// Each round sorts by as many modes as fit a key, last modes first.
Sorted::Sorted(Session& session, const Entries& entries, const Shape& modes)
    : numbers(session.integers({entries.count()})) {
  const auto bits_of = [&](Index level) {
    return std::max<int>(1,
                         static_cast<int>(std::bit_width(static_cast<std::uint64_t>(entries.rows[modes[level]] - 1))));
  };
  RawTensor keys = session.integers({entries.count()});
  int bits = 0;
  for (Index end = std::ssize(modes), begin = end; end > 0; end = begin) {
    for (bits = 0; begin > 0 && bits + bits_of(begin - 1) <= 32;) bits += bits_of(--begin);
    PackKey pack{entries.coordinates(), first_of<std::uint32_t>(numbers), first_of<std::uint32_t>(keys),
                 end == std::ssize(modes)};
    for (Index level = begin; level < end; ++level, ++pack.parts) {
      pack.modes[pack.parts] = static_cast<int>(modes[level]);
      pack.bits[pack.parts] = bits_of(level);
    }
    session.operations->for_each(entries.count(), pack);
    session.operations->sort(keys, numbers, bits);
  }
  const RawTensor starts = session.integers({entries.rows[modes[0]] + 1});
  session.operations->for_each(
      starts.size(), FindSlice{first_of<std::uint32_t>(keys), entries.count(), bits - bits_of(0), first_of(starts)});
  slice_starts = session.read(starts);
}

FibreIndex::FibreIndex(Session& session, const Entries& entries, Index root, const Options& options)
    : modes_(all_modes(entries.order())) {
  std::ranges::stable_sort(modes_, {}, [&](Index mode) { return mode == root ? 0 : entries.rows[mode]; });
  sweep_.entry_count = entries.count();
  Sorted sorted(session, entries, {modes_.begin(), modes_.end() - 1});
  slice_starts_ = std::move(sorted.slice_starts);
  compress(session, entries, std::move(sorted.numbers), options.joins_fibres);
  balance(session, options.longest_piece);
}

void FibreIndex::compress(Session& session, const Entries& entries, RawTensor numbers, bool joins_fibres) {
  const Index count = entries.count();
  const Index words = ceil_div(count, 32) + 1;
  const RawTensor every_middle = session.integers({entries.order() - 2, count});
  const RawTensor fibres_before = session.integers({words});
  const Fibres loose{.order = static_cast<int>(entries.order()),
                     .leaves = keep<std::uint32_t>(session.integers({count})),
                     .values = keep<float>(session.integers({count})),
                     .starts = keep<std::uint32_t>(session.integers({words})),
                     .fibres_before = keep<int>(fibres_before),
                     .middles = first_of(every_middle),
                     .fibre_count = count};
  Arrange arrange{first_of(entries.records), first_of<std::uint32_t>(numbers), count - entries.held, loose};
  std::ranges::copy(modes_, arrange.modes);
  session.operations->for_each(count, arrange);
  numbers = {};
  session.operations->for_each(words, FindFibres{loose, joins_fibres});
  session.operations->prefix_sums(fibres_before);

  Fibres& fibres = sweep_.fibres = loose;
  fibres.fibre_count = session.read(fibres_before.sliced(0, {words - 1, 1}))[0];
  fibres.middles = keep<int>(session.integers({entries.order() - 2, fibres.fibre_count}));
  session.operations->for_each(count, CompressFibres{loose, fibres});
}

void FibreIndex::balance(Session& session, Index longest_piece) {
  std::vector<Piece> pieces;
  std::vector<HeavySlice> heavy;
  pieces.reserve(slice_starts_.size() + sweep_.entry_count / longest_piece);
  int next_share = 0;
  for (int row = 0; row + 1 < std::ssize(slice_starts_); ++row) {
    const Index length = slice_starts_[row + 1] - slice_starts_[row];
    const auto shares = static_cast<int>(ceil_div(length, longest_piece));
    if (shares > 1) heavy.push_back({row, next_share, shares});
    const auto boundary = [&](int share) { return slice_starts_[row] + static_cast<int>(length * share / shares); };
    for (int share = 0; share < shares; ++share) {
      pieces.push_back({row, boundary(share), boundary(share + 1), shares > 1 ? next_share++ : -1});
    }
  }
  sweep_.pieces = keep<Piece>(uploaded(session, pieces));
  sweep_.piece_count = std::ssize(pieces);
  sweep_.heavy = keep<HeavySlice>(uploaded(session, heavy));
  sweep_.heavy_count = std::ssize(heavy);
  sweep_.share_count = next_share;
  residual_norms_ = session.call->allocate({1, sweep_.piece_count}, DType::float32);
  sweep_.residual_norms = residual_norms_.data<float>();
}

Sweep FibreIndex::sweep(const std::vector<Tensor>& tables, int rank, bool skips_held_out) const {
  Sweep result = sweep_;
  for (int level = 0; level < result.fibres.order; ++level)
    result.tables.of_level[level] = tables[modes_[level]].data<float>();
  result.tables.rank = rank;
  result.skips_held_out = skips_held_out;
  return result;
}

double FibreIndex::squared_residuals(Session& session) const {
  return session.call.read(session.call->reduce(residual_norms_, Reduction::energy))[0];
}

}  // namespace tenfold::sparse
