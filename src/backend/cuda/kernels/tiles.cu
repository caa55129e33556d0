#include "backend/cuda/kernels/async_copy.cuh"
#include "backend/cuda/kernels/launch.cuh"
#include "backend/cuda/kernels/words.cuh"

namespace tenfold::cuda::kernels {
namespace {

/// A side's tables in shared memory. A row's entry is its offset, over 16 bits of its place.
struct Tables {
  __host__ __device__ static int bytes(const TileSide& side) {
    return static_cast<int>(round_up(8 * side.rows[0] + 2 * side.columns[0], 16));
  }

  __device__ Tables(const TileSide& side, std::byte* memory)
      : rows(reinterpret_cast<Index*>(memory)), columns(reinterpret_cast<std::uint16_t*>(rows + side.rows[0])) {
    for (int row = threadIdx.x; row < side.rows[0]; row += blockDim.x) {
      rows[row] = side.row_offset(row) * 65536 + side.row_place(row);
    }
    for (int column = threadIdx.x; column < side.columns[0]; column += blockDim.x) {
      columns[column] = side.column_place(column);
    }
  }

  Index* rows;
  std::uint16_t* columns;
};

/// Calls visit(pointer, place) for this thread's share of a tile, `Pack` words at a time. A thread keeps four columns
/// in registers while it goes down the rows, so that a word costs few instructions.
template <int Pack, bool Dense, typename Word, typename Visit>
__device__ void walk(const TileSide& side, const Tables& tables, int edges, Word* origin, const Visit& visit) {
  constexpr int held = 4;
  const int columns = side.columns[edges] / Pack;
  const int rows = side.rows[edges];
  const Index step = Dense ? Pack : side.step;
  const int lane_bits = min(5, 32 - __clz(columns - 1));
  const int team_bits = 31 - __clz(blockDim.x) - lane_bits;
  const int across_bits = min(team_bits, 31 - __clz((columns - 1) / (32 * held) + 1));
  const int team = threadIdx.x >> lane_bits;
  const int lane = threadIdx.x & ((1 << lane_bits) - 1);
  for (int first = (team & ((1 << across_bits) - 1)) * 32 * held + lane; first < columns; first += 32 * held << across_bits) {
    int places[held];
#pragma unroll
    for (int i = 0; i < held; ++i) places[i] = tables.columns[min(first + 32 * i, columns - 1) * Pack];
    Word* top = origin + first * step;
#pragma unroll 2
    for (int row = team >> across_bits; row < rows; row += 1 << (team_bits - across_bits)) {
      const Index entry = tables.rows[row];
      visit(top + (entry >> 16), 32 * step, static_cast<std::uint16_t>(entry), places, columns - first);
    }
  }
}

template <typename Word>
__device__ void load(const TilePlan& plan, const Tables& tables, const TilePlan::Tile& tile, Word* buffer) {
  const Word* origin = static_cast<const Word*>(plan.from) + tile.origin.from;
  constexpr int pack = sizeof(Word) < 4 ? 4 / sizeof(Word) : 1;
  const auto send = [&](const Word* from, Index jump, int row, const int (&places)[4], int left) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (32 * i < left) copy_async<pack * sizeof(Word)>(buffer + row + places[i], from + i * jump);
    }
  };
  if (pack > 1 && !plan.source.packed) {
    return walk<1, false>(plan.source, tables, tile.edges, origin,
                          [&](const Word* from, Index jump, int row, const int (&places)[4], int left) {
                            Word words[4] = {};
#pragma unroll
                            for (int i = 0; i < 4; ++i) {
                              if (32 * i < left) words[i] = from[i * jump];
                            }
#pragma unroll
                            for (int i = 0; i < 4; ++i) {
                              if (32 * i < left) buffer[row + places[i]] = words[i];
                            }
                          });
  }
  plan.source.step == 1 ? walk<pack, true>(plan.source, tables, tile.edges, origin, send)
                        : walk<1, false>(plan.source, tables, tile.edges, origin, send);
}

template <int Pack, bool Dense, typename Word>
__device__ void store_as(const TilePlan& plan, const Tables& tables, const TilePlan::Tile& tile, const Word* buffer) {
  using Group = std::conditional_t<Pack == 1, Word, unsigned>;
  const int apart = plan.target.digits[0].place;
  walk<Pack, Dense>(plan.target, tables, tile.edges, static_cast<Word*>(plan.to) + tile.origin.to,
                    [&](Word* to, Index jump, int row, const int (&places)[4], int left) {
                      Group groups[4] = {};
#pragma unroll
                      for (int i = 0; i < 4; ++i) {
                        if (32 * i >= left) continue;
                        if constexpr (Pack == 1) {
                          groups[i] = buffer[row + places[i]];
                        } else {
#pragma unroll
                          for (int part = 0; part < Pack; ++part) groups[i] |= unsigned{buffer[row + places[i] + part * apart]} << (32 / Pack * part);
                        }
                      }
#pragma unroll
                      for (int i = 0; i < 4; ++i) {
                        if (32 * i < left) *reinterpret_cast<Group*>(to + i * jump) = groups[i];
                      }
                    });
}

template <typename Word>
__device__ void store(const TilePlan& plan, const Tables& tables, const TilePlan::Tile& tile, const Word* buffer) {
  if constexpr (sizeof(Word) < 4) {
    if (plan.target.packed) return store_as<4 / sizeof(Word), true>(plan, tables, tile, buffer);
  }
  plan.target.step == 1 ? store_as<1, true>(plan, tables, tile, buffer) : store_as<1, false>(plan, tables, tile, buffer);
}

/// Waits until `arrivals` reaches `goal`. It orders only loads that have completed, so it needs no fence.
__device__ void meet(unsigned long long* arrivals, unsigned long long goal) {
  if (threadIdx.x == 0) {
    atomicAdd(arrivals, 1);
    while (*static_cast<volatile unsigned long long*>(arrivals) < goal) {
    }
  }
  __syncthreads();
}

/// Each block stores one tile, or a mirrored pair, while its next is on its way. With `arrivals`, no block stores its
/// tile of a round until all have loaded theirs, so a slab is held by the shared memory of the whole GPU.
template <typename Word>
__global__ void __launch_bounds__(512, 2) move_through_shared(const __grid_constant__ TilePlan plan, unsigned long long* arrivals) {
  extern __shared__ __align__(16) std::byte memory[];
  __shared__ TilePlan::Tile tiles[3][2];
  __shared__ int counts[3];
  const Tables source(plan.source, memory);
  const Tables target(plan.target, memory + Tables::bytes(plan.source));
  std::byte* buffers = memory + Tables::bytes(plan.source) + Tables::bytes(plan.target);
  const auto buffer = [&](Index round, int slot) {
    return reinterpret_cast<Word*>(buffers + (round % 2 + 2 * slot) * plan.buffer_bytes());
  };

  Index next = blockIdx.x;
  const auto locate = [&](int stage) {
    if (threadIdx.x != blockDim.x - 1) return;
    counts[stage] = 0;
    for (; next < plan.count && counts[stage] == 0; next += gridDim.x) {
      const TilePlan::Tile tile = plan.tile(next);
      const Index mirror = plan.overlap == Overlap::mirrored ? tile.mirror : next;
      if (!TilePlan::leads(next, mirror)) continue;
      tiles[stage][counts[stage]++] = tile;
      if (mirror != next) tiles[stage][counts[stage]++] = plan.tile(mirror);
    }
  };
  const auto fetch = [&](Index round, int stage) {
    for (int slot = 0; slot < counts[stage]; ++slot) load(plan, source, tiles[stage][slot], buffer(round, slot));
    commit_copies();
  };

  locate(0);
  locate(1);
  __syncthreads();
  fetch(0, 0);
  int stage = 0;
  for (Index round = 0; counts[stage] > 0; ++round, stage = (stage + 1) % 3) {
    fetch(round + 1, (stage + 1) % 3);
    locate((stage + 2) % 3);
    await_copies<1>();
    __syncthreads();
    if (arrivals != nullptr) meet(arrivals, min((round + 1) * gridDim.x, plan.count));
    for (int slot = 0; slot < counts[stage]; ++slot) store(plan, target, tiles[stage][slot], buffer(round, slot));
    __syncthreads();
  }
}

/// As many blocks as the GPU holds at once.
template <typename Word>
Grid resident_grid(const Queue& queue, const TilePlan& plan) {
  const Index buffers = (plan.overlap == Overlap::mirrored ? 4 : 2) * plan.buffer_bytes();
  const int bytes = Tables::bytes(plan.source) + Tables::bytes(plan.target) + static_cast<int>(buffers);
  const int threads = getenv("TF_THREADS") ? atoi(getenv("TF_THREADS")) : 256;
  allow_shared_memory(queue, move_through_shared<Word>, bytes);
  int blocks = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, move_through_shared<Word>, threads, bytes),
        "size a kernel");
  return {Index{blocks} * queue.multiprocessors, threads, bytes};
}

template <typename Word>
void move(const Queue& queue, const TilePlan& plan, void* scratch) {
  Grid grid = resident_grid<Word>(queue, plan);
  grid.blocks = std::clamp<Index>(grid.blocks / plan.group * plan.group, 1, std::max<Index>(plan.count, 1));
  grid.cooperative = plan.has_rounds();
  if (grid.cooperative) check(cudaMemsetAsync(scratch, 0, sizeof(unsigned long long), queue.stream), "clear memory");
  launch(queue, move_through_shared<Word>, grid, plan,
         grid.cooperative ? static_cast<unsigned long long*>(scratch) : nullptr);
}

}  // namespace

TileMemory tile_memory(const Queue& queue, Overlap overlap) {
  const Index bytes = std::min((getenv("TF_TILE") ? atoi(getenv("TF_TILE")) : 40) << 10, queue.shared_memory / 5);
  return {.tile_bytes = overlap == Overlap::mirrored ? bytes / 2 : bytes, .banked = true};
}

Index tiles_held(const Queue& queue, const TilePlan& plan) {
  Index held = 0;
  with_words(plan.word, [&]<typename Word>(Word) { held = resident_grid<Word>(queue, plan).blocks; });
  return held;
}

void move_tiles(const Queue& queue, const TilePlan& plan, void* scratch) {
  with_words(plan.word, [&]<typename Word>(Word) { move<Word>(queue, plan, scratch); });
}

}  // namespace tenfold::cuda::kernels
