// Several small contractions in one launch, with a barrier between their stages. A few lanes share each entry's terms.

#include <bit>
#include <utility>

#include "backend/cuda/kernels/grid_sum.cuh"

namespace tenfold::cuda::kernels {
namespace {

using Small = SmallContraction;

constexpr int threads = 1024;

struct Task {
  Small contraction;

  /// Exact for quotients of numbers up to `max_products`.
  float reciprocals[Small::max_modes];
  int entries, terms, lanes;

  /// The blocks that it takes, and that the tasks of its stage before it do.
  int blocks, first_block;
};

struct Tasks {
  int count;
  Task list[Small::max_count];
};

/// The offsets of an index that runs over the modes from `first` up to `end`.
__device__ Small::Mode offsets(const Task& task, int first, int end, int index) {
  Small::Mode sum{};
#pragma unroll 1
  for (int i = first; i < end; ++i) {
    const Small::Mode& mode = task.contraction.modes[i];
    const int rest = static_cast<int>((static_cast<float>(index) + 0.5F) * task.reciprocals[i]);
    const int digit = index - rest * mode.extent;
    sum = {0, sum.a + digit * mode.a, sum.b + digit * mode.b, sum.out + digit * mode.out};
    index = rest;
  }
  return sum;
}

/// One block's entries, given the offsets of all terms in a and b.
__device__ void run_block(const Task& task, int block, const int2* terms) {
  constexpr int at_once = 8;
  const Small& small = task.contraction;
  const int lane = threadIdx.x % task.lanes;
  const int entry = (block * threads + threadIdx.x) / task.lanes;
  const Small::Mode origin = offsets(task, 0, small.kept, min(entry, task.entries - 1));
  float sum = 0;
  for (int first = lane; first < task.terms; first += at_once * task.lanes) {
    float a[at_once] = {};
    float b[at_once] = {};
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      if (first + i * task.lanes >= task.terms) continue;
      const int2 term = terms[first + i * task.lanes];
      a[i] = small.a[origin.a + term.x];
      b[i] = small.b[origin.b + term.y];
    }
    float part = 0;
#pragma unroll
    for (int i = 0; i < at_once; ++i) part += a[i] * b[i];
    sum += part;
  }
  for (int distance = task.lanes / 2; distance > 0; distance /= 2) sum += __shfl_xor_sync(all_lanes, sum, distance);
  if (entry < task.entries && lane == 0) small.out[origin.out] = sum;
}

__global__ void __launch_bounds__(threads) run_tasks(const __grid_constant__ Tasks arguments) {
  // Arguments arrive one cache miss after another, unless all threads fetch them at once.
  __shared__ Tasks tasks;
  __shared__ int2 terms[Small::max_terms];
  static_assert(sizeof(Tasks) <= sizeof(int) * threads);
  if (threadIdx.x < sizeof(Tasks) / sizeof(int))
    reinterpret_cast<int*>(&tasks)[threadIdx.x] = reinterpret_cast<const int*>(&arguments)[threadIdx.x];
  __syncthreads();
  for (int i = 0; i < tasks.count; ++i) {
    const Task& task = tasks.list[i];
    if (i > 0 && task.first_block == 0) grid_barrier();
    const int first = (blockIdx.x + gridDim.x - task.first_block % gridDim.x) % gridDim.x;
    if (first >= task.blocks) continue;
    for (int term = threadIdx.x; term < task.terms; term += threads) {
      const Small::Mode at = offsets(task, task.contraction.kept, task.contraction.order, term);
      terms[term] = {at.a, at.b};
    }
    __syncthreads();
    for (int block = first; block < task.blocks; block += gridDim.x) run_block(task, block, terms);
    __syncthreads();
  }
}

}  // namespace

void contract_small(const Queue& queue, const std::vector<SmallContraction>& contractions) {
  Tasks tasks{};
  int stage = 0;
  int blocks = 0;
  int most_blocks = 0;
  for (const Small& small : contractions) {
    Task& task = tasks.list[tasks.count++];
    task = {small, {}, 1, 1, 1, 0, 0};
    for (int i = 0; i < small.order; ++i) {
      task.reciprocals[i] = 1 / static_cast<float>(small.modes[i].extent);
      (i < small.kept ? task.entries : task.terms) *= small.modes[i].extent;
    }
    task.lanes = static_cast<int>(std::min(32U, std::bit_ceil(static_cast<unsigned>(ceil_div(task.terms, 16)))));
    task.blocks = static_cast<int>(ceil_div(task.entries, threads / task.lanes));
    if (small.stage != std::exchange(stage, small.stage)) blocks = 0;
    task.first_block = std::exchange(blocks, blocks + task.blocks);
    most_blocks = std::max(most_blocks, blocks);
  }
  launch(queue, run_tasks,
         {.blocks = std::min(most_blocks, queue.multiprocessors), .threads = threads, .cooperative = stage > 0}, tasks);
}

}  // namespace tenfold::cuda::kernels
