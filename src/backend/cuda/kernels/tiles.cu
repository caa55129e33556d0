#include "backend/cuda/kernels/launch.cuh"
#include "backend/cuda/kernels/tile_walk.cuh"
#include "backend/cuda/kernels/words.cuh"

namespace tenfold::cuda::kernels {
namespace {

/// Each block stores one tile, or a mirrored pair, while its next is on its way. With `arrivals`, no block stores its
/// tile of a round until all have loaded theirs, so a slab is held by the shared memory of the whole GPU.
/// The bound leaves registers for three blocks of 256 threads.
template <typename Word>
__global__ void __launch_bounds__(3 * 256, 1)
    move_through_shared(const __grid_constant__ TilePlan plan, unsigned long long* arrivals) {
  extern __shared__ __align__(16) std::byte memory[];
  __shared__ TilePlan::Tile tiles[3][2];
  __shared__ int counts[3];
  const TileTables source(plan.source, sizeof(Word), memory);
  const TileTables target(plan.target, sizeof(Word), memory + TileTables::bytes(plan.source));
  std::byte* buffers = memory + TileTables::bytes(plan.source) + TileTables::bytes(plan.target);
  const auto buffer = [&](int round, int slot) {
    return buffers + ((round & 1) + 2 * slot) * static_cast<int>(plan.buffer_bytes());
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
  if (threadIdx.x == blockDim.x - 1) counts[2] = 0;
  locate(0);
  // Round -1 only fetches.
  for (int round = -1, stage = 2; round < 0 || counts[stage] > 0; ++round, stage = (stage + 1) % 3) {
    await_copies<0>();
    __syncthreads();
    const bool meets = arrivals != nullptr && round >= 0;
    // Only loads that have completed are ordered by this count, so it needs no fence.
    if (meets && threadIdx.x == 0) atomicAdd(arrivals, 1);
    const int coming = (stage + 1) % 3;
    for (int slot = 0; slot < counts[coming]; ++slot) {
      load_tile<Word>(plan, source, tiles[coming][slot], buffer(round + 1, slot));
    }
    commit_copies();
    if (meets) {
      const unsigned long long goal = min(Index{round + 1} * gridDim.x, plan.count);
      while (threadIdx.x == 0 && *static_cast<volatile unsigned long long*>(arrivals) < goal) {
      }
      __syncthreads();
    }
    for (int slot = 0; slot < counts[stage]; ++slot) {
      store_tile<Word>(plan, target, tiles[stage][slot], buffer(round, slot));
    }
    locate((stage + 2) % 3);
  }
}

/// As many blocks as the GPU holds at once.
template <typename Word>
Grid resident_grid(const Queue& queue, const TilePlan& plan) {
  const Index buffers = (plan.overlap == Overlap::mirrored ? 4 : 2) * plan.buffer_bytes();
  const int bytes = TileTables::bytes(plan.source) + TileTables::bytes(plan.target) + static_cast<int>(buffers);
  const int threads = bytes > 110 << 10 ? 512 : 256;
  allow_shared_memory(queue, move_through_shared<Word>, bytes);
  int blocks = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, move_through_shared<Word>, threads, bytes),
        "size a kernel");
  // Loads in flight hold lines of the L1 cache, which is what shared memory leaves. Fewer tiles at once also meet
  // their neighbours' sectors in L2.
  const int fewer = std::max(2, queue.shared_memory * 2 / 3 / bytes);
  if (plan.overlap != Overlap::none || blocks <= fewer || (sizeof(Word) < 4 && !plan.source.packed)) {
    return {Index{blocks} * queue.multiprocessors, threads, bytes};
  }
  return {.blocks = Index{fewer} * queue.multiprocessors,
          .threads = threads,
          .shared_bytes = bytes,
          .shared_percent = std::min(100, 1 + 100 * fewer * (bytes + 2048) / queue.shared_memory)};
}

template <typename Word>
void move(const Queue& queue, const TilePlan& plan, void* scratch) {
  Grid grid = resident_grid<Word>(queue, plan);
  grid.blocks = std::min(grid.blocks / plan.group * plan.group, plan.count);
  grid.cooperative = plan.has_rounds();
  if (grid.cooperative) check(cudaMemsetAsync(scratch, 0, sizeof(unsigned long long), queue.stream), "clear memory");
  launch(queue, move_through_shared<Word>, grid, plan,
         grid.cooperative ? static_cast<unsigned long long*>(scratch) : nullptr);
}

}  // namespace

/// With its padding, a tile stays under the 64 KiB that its tables can address.
TileMemory tile_memory(const Queue& queue, Overlap overlap) {
  const Index bytes = std::min(40 << 10, queue.shared_memory / 5);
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
