#pragma once

// Moves one tile of a `TilePlan` between global and shared memory. With 4-byte accesses, instructions run out about as
// soon as bandwidth does, so a thread keeps its columns in registers and looks up only rows.

#include "backend/cuda/kernels/async_copy.cuh"
#include "backend/tile_plan.hpp"

namespace tenfold::cuda::kernels {

/// A side's offsets and places, in bytes, in shared memory.
struct TileTables {
  struct alignas(16) Row {
    Index offset;
    int place;
  };

  __host__ __device__ static int bytes(const TileSide& side) {
    return static_cast<int>(round_up(sizeof(Row) * side.rows[0] + 2 * side.columns[0], 16));
  }

  __device__ TileTables(const TileSide& side, int word, std::byte* memory)
      : rows(reinterpret_cast<Row*>(memory)), columns(reinterpret_cast<std::uint16_t*>(rows + side.rows[0])) {
    for (int row = threadIdx.x; row < side.rows[0]; row += blockDim.x) {
      rows[row] = {side.row_offset(row) * word, side.row_place(row) * word};
    }
    for (int column = threadIdx.x; column < side.columns[0]; column += blockDim.x) {
      columns[column] = side.column_place(column) * word;
    }
  }

  Row* rows;
  std::uint16_t* columns;
};

/// A thread's share of a few rows: in each, up to four units that are a warp's width apart.
template <int Rows>
struct Patch {
  static constexpr int columns = 4;

  /// Calls visit(row, column) for each unit, or for each that the tile has.
  template <bool All, typename Visit>
  __device__ void each(const Visit& visit) const {
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
#pragma unroll
      for (int column = 0; column < columns; ++column) {
        if (All || (32 * column < left[row] && (column > 0 || has_first[row]))) visit(row, column);
      }
    }
  }

  __device__ std::byte* global(int row, int column) const { return starts[row] + column * jump; }
  __device__ std::byte* shared(int row, int column) const { return column_places[column] + row_places[row]; }

  std::byte* starts[Rows];
  int row_places[Rows];
  int left[Rows];
  bool has_first[Rows];
  std::byte* column_places[columns];
  Index jump;
  int first_column;
};

/// Visits this thread's patches of a tile, in units of `Pack` words. Dense rows give constant offsets.
template <typename Word, int Pack, bool Dense, int Rows = sizeof(Word) <= 4 ? 4 : 16 / sizeof(Word), typename Visit>
__device__ void walk(const TileSide& side, const TileTables& tables, int edges, std::byte* origin, std::byte* buffer,
                     const Visit& visit) {
  constexpr int width = 32 * Patch<Rows>::columns;
  const Index step = (Dense ? Pack : side.step) * Index{sizeof(Word)};
  const int rows = side.rows[edges];
  const int columns = side.columns[edges] / Pack;
  // A team is a warp, or part of one if rows are short. Teams stand side by side along long rows.
  const int lane_bits = min(5, 32 - __clz(columns - 1));
  const int team_bits = 31 - __clz(blockDim.x) - lane_bits;
  const int beside_bits = min(team_bits, 31 - __clz((columns - 1) / width + 1));
  const int team = threadIdx.x >> lane_bits;
  const int apart = 1 << (team_bits - beside_bits);
  if constexpr (Rows > 1) {
    if (rows <= (Rows - 1) * apart) return walk<Word, Pack, Dense, 1>(side, tables, edges, origin, buffer, visit);
  }
  Patch<Rows> patch;
  patch.jump = 32 * step;
  patch.first_column = (team & ((1 << beside_bits) - 1)) * width + (threadIdx.x & ((1 << lane_bits) - 1));
  for (; patch.first_column < columns; patch.first_column += width << beside_bits) {
#pragma unroll
    for (int i = 0; i < patch.columns; ++i) {
      patch.column_places[i] = buffer + tables.columns[min(patch.first_column + 32 * i, columns - 1) * Pack];
    }
    std::byte* top = origin + patch.first_column * step;
#pragma unroll 1
    for (int first = team >> beside_bits; first < rows; first += Rows * apart) {
#pragma unroll
      for (int i = 0; i < Rows; ++i) {
        const TileTables::Row row = tables.rows[min(first + i * apart, rows - 1)];
        patch.starts[i] = top + row.offset;
        patch.row_places[i] = row.place;
        patch.left[i] = i == 0 || first + i * apart < rows ? columns - patch.first_column : 0;
        patch.has_first[i] = true;
      }
      visit(patch);
    }
  }
}

template <typename Word>
constexpr int words_in_four_bytes = sizeof(Word) < 4 ? 4 / sizeof(Word) : 1;

template <typename Word>
__device__ void load_tile(const TilePlan& plan, const TileTables& tables, const TilePlan::Tile& tile,
                          std::byte* buffer) {
  constexpr int pack = words_in_four_bytes<Word>;
  auto* origin = static_cast<std::byte*>(const_cast<void*>(plan.from)) + tile.origin.from * Index{sizeof(Word)};
  const auto send = []<int Rows>(const Patch<Rows>& patch) {
    patch.template each<false>(
        [&](int i, int j) { copy_async<pack * sizeof(Word)>(patch.shared(i, j), patch.global(i, j)); });
  };
  const auto relay = []<int Rows>(const Patch<Rows>& patch) {  // asynchronous copies take four bytes or more
    Word words[Rows][Patch<Rows>::columns] = {};
    patch.template each<false>(
        [&](int i, int j) { words[i][j] = __ldcg(reinterpret_cast<const Word*>(patch.global(i, j))); });
    patch.template each<false>([&](int i, int j) { *reinterpret_cast<Word*>(patch.shared(i, j)) = words[i][j]; });
  };
  if (pack > 1 ? plan.source.packed : plan.source.step == 1) {
    walk<Word, pack, true>(plan.source, tables, tile.edges, origin, buffer, send);
  } else if (pack > 1 && plan.source.step == 1) {
    walk<Word, 1, true>(plan.source, tables, tile.edges, origin, buffer, relay);
  } else {
    walk<Word, 1, false, 1>(plan.source, tables, tile.edges, origin, buffer, relay);
  }
}

/// Writes units of `Pack` words, which lie `apart` bytes from each other in the buffer.
template <typename Word, int Pack, int Rows>
__device__ void write_patch(const Patch<Rows>& patch, int apart = 0) {
  using Unit = std::conditional_t<Pack == 1, Word, unsigned>;
  Unit units[Rows][Patch<Rows>::columns];
  patch.template each<true>([&](int i, int j) {
    units[i][j] = *reinterpret_cast<const Word*>(patch.shared(i, j));
    if constexpr (Pack > 1) {
#pragma unroll
      for (int part = 1; part < Pack; ++part) {
        units[i][j] |= unsigned{*reinterpret_cast<const Word*>(patch.shared(i, j) + part * apart)}
                       << (32 / Pack * part);
      }
    }
  });
  patch.template each<false>([&](int i, int j) { *reinterpret_cast<Unit*>(patch.global(i, j)) = units[i][j]; });
}

template <typename Word>
__device__ void store_tile(const TilePlan& plan, const TileTables& tables, const TilePlan::Tile& tile,
                           std::byte* buffer) {
  constexpr int pack = words_in_four_bytes<Word>;
  auto* origin = static_cast<std::byte*>(plan.to) + tile.origin.to * Index{sizeof(Word)};
  const auto write = []<int Rows>(const Patch<Rows>& patch) { write_patch<Word, 1>(patch); };
  if (pack > 1 && plan.target.packed) {
    const int apart = plan.target.digits[0].place * sizeof(Word);
    walk<Word, pack, true>(plan.target, tables, tile.edges, origin, buffer,
                           [&](const auto& patch) { write_patch<Word, pack>(patch, apart); });
  } else if (pack == 1 && plan.seam != 0) {
    constexpr unsigned sector = TilePlan::sector_bytes / sizeof(Word);
    const int begin = (tile.starts & plan.seam) != 0 ? -int{sector} : 0;
    const int end = (tile.edges & plan.seam) != 0 ? plan.target.columns[tile.edges] : plan.columns_to_next;
    walk<Word, 1, true>(plan.target, tables, tile.edges, origin, buffer, [&]<int Rows>(Patch<Rows>& patch) {
#pragma unroll
      for (int i = 0; i < Rows; ++i) {
        const auto address = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(patch.starts[i]));
        const int sector_start = patch.first_column - static_cast<int>(address / sizeof(Word) % sector);
        patch.left[i] = min(patch.left[i], end - sector_start);
        patch.has_first[i] = sector_start >= begin;
      }
      write(patch);
    });
  } else if (plan.target.step == 1) {
    walk<Word, 1, true>(plan.target, tables, tile.edges, origin, buffer, write);
  } else {
    walk<Word, 1, false, 1>(plan.target, tables, tile.edges, origin, buffer, write);
  }
}

}  // namespace tenfold::cuda::kernels
