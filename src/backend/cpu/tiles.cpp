#include <omp.h>

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/threads.hpp"

namespace tenfold::cpu {
namespace {

using Sixteen = std::uint8_t __attribute__((vector_size(16)));

/// The words of one half of `a` and of `b`, in turn.
template <int Word, int Half, int... Byte>
Sixteen interleave(Sixteen a, Sixteen b, std::integer_sequence<int, Byte...> /*bytes*/) {
  return __builtin_shufflevector(a, b, (8 * Half + Byte / (2 * Word) * Word + Byte % Word + 16 * (Byte / Word % 2))...);
}

/// Transposes a square of words, by as many perfect shuffles as its side has bits.
template <int Word>
void transpose(Sixteen (&lines)[16 / Word]) {
  constexpr int side = 16 / Word;
  constexpr auto bytes = std::make_integer_sequence<int, 16>{};
#pragma GCC unroll 4
  for (int round = 1; round < side; round *= 2) {
    Sixteen shuffled[side];
#pragma GCC unroll 8
    for (int line = 0; line < side / 2; ++line) {
      shuffled[2 * line] = interleave<Word, 0>(lines[line], lines[line + side / 2], bytes);
      shuffled[2 * line + 1] = interleave<Word, 1>(lines[line], lines[line + side / 2], bytes);
    }
#pragma GCC unroll 16
    for (int line = 0; line < side; ++line) lines[line] = shuffled[line];
  }
}

/// A side's offsets and places, in bytes.
struct Tables {
  Tables(const TileSide& side, int word) {
    for (int column = 0; column < side.columns[0]; ++column) columns.push_back(side.column_place(column) * word);
    for (int row = 0; row < side.rows[0]; ++row)
      rows.push_back({side.row_offset(row) * word, side.row_place(row) * word});
  }

  struct Row {
    Index offset;
    int place;
  };

  std::vector<int> columns;
  std::vector<Row> rows;
};

template <int Word>
class Mover {
 public:
  explicit Mover(const TilePlan& plan) : plan_(plan), source_(plan.source, Word), target_(plan.target, Word) {}

  void load(Index number, std::byte* buffer) const {
    const TilePlan::Tile tile = plan_.tile(number);
    const auto* from = static_cast<const std::byte*>(plan_.from) + tile.origin.from * Word;
    const Index columns = plan_.source.columns[tile.edges];
    const Index step = plan_.source.step * Word;
    const int rows = plan_.source.rows[tile.edges];
    for (int row = 0; row < rows; ++row) {
      const auto [offset, place] = source_.rows[row];
      if (step == Word) {
        const std::byte* ahead = from + source_.rows[std::min(row + rows_ahead, rows - 1)].offset;
        for (Index line = 0; line < std::min<Index>(columns * Word, 1024); line += 64) __builtin_prefetch(ahead + line);
        std::memcpy(buffer + place, from + offset, columns * Word);
      } else {
        for (Index i = 0; i < columns; ++i) std::memcpy(buffer + place + i * Word, from + offset + i * step, Word);
      }
    }
  }

  void store(Index number, const std::byte* buffer) const {
    const TilePlan::Tile tile = plan_.tile(number);
    auto* to = static_cast<std::byte*>(plan_.to) + tile.origin.to * Word;
    const int rows = plan_.target.rows[tile.edges];
    const int columns = plan_.target.columns[tile.edges];
    for (int row = 0; row < rows;) {
      if (row + side <= rows && columns >= side && is_band(row)) {
        store_band(&target_.rows[row], columns, buffer, to);
        row += side;
      } else {
        store_row(buffer + target_.rows[row].place, columns, to + target_.rows[row].offset);
        ++row;
      }
    }
  }

 private:
  static constexpr int side = 16 / Word;
  static constexpr int rows_ahead = 4;

  /// Whether `side` rows lie word by word beside each other in the buffer.
  bool is_band(int row) const {
    for (int i = 1; i < side; ++i) {
      if (target_.rows[row + i].place != target_.rows[row].place + i * Word) return false;
    }
    return side > 1 && plan_.target.step == 1;
  }

  /// Goes square by square; the last may overlap the one before it.
  void store_band(const Tables::Row* rows, int columns, const std::byte* buffer, std::byte* to) const {
    const int* places = target_.columns.data();
    buffer += rows[0].place;
    std::byte* starts[side];
    for (int i = 0; i < side; ++i) starts[i] = to + rows[i].offset;
    for (int next = 0; next < columns; next += side) {
      const int column = std::min(next, columns - side);
      Sixteen lines[side];
#pragma GCC unroll 16
      for (int i = 0; i < side; ++i) std::memcpy(&lines[i], buffer + places[column + i], 16);
      transpose<Word>(lines);
#pragma GCC unroll 16
      for (int i = 0; i < side; ++i) std::memcpy(starts[i] + column * Word, &lines[i], 16);
    }
  }

  void store_row(const std::byte* buffer, int columns, std::byte* to) const {
    const int* places = target_.columns.data();
    const Index step = plan_.target.step * Word;
    const TileSide::Digit& first = plan_.target.digits[0];
    if (step == Word && columns > 1 && first.place == 1 && first.extent * Word >= 64) {
      for (int i = 0; i < columns; i += first.extent) {
        std::memcpy(to + i * step, buffer + places[i], std::min(first.extent, columns - i) * step);
      }
      return;
    }
#pragma GCC unroll 4
    for (int i = 0; i < columns; ++i) std::memcpy(to + i * step, buffer + places[i], Word);
  }

  const TilePlan& plan_;
  Tables source_;
  Tables target_;
};

/// Each thread stores the tiles that it loaded, which are still in its cache.
template <int Word>
void move_in_rounds(const TilePlan& plan, std::byte* buffers, Index held, int threads) {
  const Mover<Word> mover(plan);
  const Index cached = threads * ceil_div(Index{256} << 10U, plan.buffer_bytes());
  const Index round = std::max<Index>(1, std::min(held, cached) / plan.group) * plan.group;
#pragma omp parallel num_threads(threads)
  for (Index first = 0; first < plan.count; first += round) {
    const Index count = std::min(round, plan.count - first);
#pragma omp for schedule(static)
    for (Index slot = 0; slot < count; ++slot) mover.load(first + slot, buffers + slot * plan.buffer_bytes());
#pragma omp for schedule(static)
    for (Index slot = 0; slot < count; ++slot) mover.store(first + slot, buffers + slot * plan.buffer_bytes());
  }
}

template <int Word>
void move_freely(Monitor& monitor, const TilePlan& plan, std::byte* buffers, int threads) {
  const Mover<Word> mover(plan);
  const auto move = [&](Index number) {
    std::byte* buffer = buffers + 2 * omp_get_thread_num() * plan.buffer_bytes();
    const Index mirror = plan.overlap == Overlap::mirrored ? plan.tile(number).mirror : number;
    if (!TilePlan::leads(number, mirror)) return;
    mover.load(number, buffer);
    if (mirror != number) {
      mover.load(mirror, buffer + plan.buffer_bytes());
      mover.store(mirror, buffer + plan.buffer_bytes());
    }
    mover.store(number, buffer);
  };
  parallel_for(monitor, plan.count, static_cast<double>(plan.count * plan.places), move, threads);
}

}  // namespace

TileMemory CpuBackend::tile_memory(Overlap /*overlap*/) const {
  return {.tile_bytes = Index{80} << 10U, .banked = false};
}

Index CpuBackend::tiles_held(const TilePlan& plan, Index scratch_bytes) { return scratch_bytes / plan.buffer_bytes(); }

void CpuBackend::move_tiles(const TilePlan& plan, const RawTensor& scratch) {
  auto* buffers = static_cast<std::byte*>(scratch.data());
  const Index held = tiles_held(plan, scratch.bytes());
  const auto threads = static_cast<int>(std::clamp<Index>(std::min(held / 2, plan.count), 1, thread_count()));
  with_word(plan.word, [&]<int Word>(std::integral_constant<int, Word>) {
    plan.has_rounds() ? move_in_rounds<Word>(plan, buffers, held, threads)
                      : move_freely<Word>(monitor(), plan, buffers, threads);
  });
}

}  // namespace tenfold::cpu
