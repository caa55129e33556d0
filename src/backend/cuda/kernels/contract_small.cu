// Several small contractions in one launch, with a barrier between their stages. A few lanes share each entry's terms.

#include <bit>
#include <utility>

#include "backend/cuda/kernels/grid_sum.cuh"

namespace tenfold::cuda::kernels {
namespace {

using Small = SmallContraction;

struct Task {
  Small contraction;

  /// Exact for quotients of numbers up to `max_products`.
  float reciprocals[Small::max_modes];
  int entries, terms, lanes;

  /// The warps that the tasks of its stage before it take.
  int first_warp;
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

__device__ void run_warp(const Task& task, int warp) {
  constexpr int at_once = 8;
  const Small& small = task.contraction;
  const int lane = threadIdx.x % 32;
  const int entry = warp * (32 / task.lanes) + lane / task.lanes;
  const Small::Mode origin = offsets(task, 0, small.kept, min(entry, task.entries - 1));
  float sum = 0;
  for (int first = lane % task.lanes; first < task.terms; first += at_once * task.lanes) {
    float a[at_once];
    float b[at_once];
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      const int index = first + i * task.lanes;
      const Small::Mode term = offsets(task, small.kept, small.order, index);
      a[i] = index < task.terms ? small.a[origin.a + term.a] : 0;
      b[i] = index < task.terms ? small.b[origin.b + term.b] : 0;
    }
    float part = 0;
#pragma unroll
    for (int i = 0; i < at_once; ++i) part += a[i] * b[i];
    sum += part;
  }
  for (int distance = task.lanes / 2; distance > 0; distance /= 2) sum += __shfl_xor_sync(all_lanes, sum, distance);
  if (entry < task.entries && lane % task.lanes == 0) small.out[origin.out] = sum;
}

__host__ __device__ int warps_of(const Task& task) { return static_cast<int>(ceil_div(task.entries, 32 / task.lanes)); }

__global__ void __launch_bounds__(1024) run_tasks(const __grid_constant__ Tasks tasks) {
  // Neighbouring warps of a task go to different multiprocessors.
  const int warps = gridDim.x * blockDim.x / 32;
  const int own = threadIdx.x / 32 * gridDim.x + blockIdx.x;
  for (int i = 0; i < tasks.count; ++i) {
    const Task& task = tasks.list[i];
    if (i > 0 && task.first_warp == 0) grid_barrier();
    for (int warp = (own + warps - task.first_warp % warps) % warps; warp < warps_of(task); warp += warps)
      run_warp(task, warp);
  }
}

}  // namespace

void contract_small(const Queue& queue, const std::vector<SmallContraction>& contractions) {
  Tasks tasks{};
  int stage = 0;
  int warps = 0;
  for (const Small& small : contractions) {
    Task& task = tasks.list[tasks.count++];
    task = {small, {}, 1, 1, 1, 0};
    for (int i = 0; i < small.order; ++i) {
      task.reciprocals[i] = 1 / static_cast<float>(small.modes[i].extent);
      (i < small.kept ? task.entries : task.terms) *= small.modes[i].extent;
    }
    task.lanes = static_cast<int>(std::min(32U, std::bit_ceil(static_cast<unsigned>(ceil_div(task.terms, 16)))));
    if (small.stage != std::exchange(stage, small.stage)) warps = 0;
    task.first_warp = std::exchange(warps, warps + warps_of(task));
  }
  launch(queue, run_tasks, {.blocks = queue.multiprocessors, .threads = 1024, .cooperative = stage > 0}, tasks);
}

}  // namespace tenfold::cuda::kernels
