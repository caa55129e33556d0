// Contractions that reuse too little for the tensor cores: elementwise products, dot products, matrices times vectors.

#include "backend/cuda/kernels/contraction.cuh"

namespace tenfold::cuda::kernels {
namespace {

/// `Lanes` neighbouring threads share each sum, and `blocks` each part of `each` terms.
template <typename T, int Lanes>
__global__ void sum_entries(const __grid_constant__ ContractionPlan plan, Sums sums, unsigned blocks, Index each) {
  const unsigned part = blockIdx.x / blocks;
  const int lane = threadIdx.x % Lanes;

  const Range share{part * each, min(each, plan.terms.size - part * each)};
  const Index per_block = blockDim.x / Lanes;
  for (Index first = blockIdx.x % blocks * per_block; first < plan.batch.size; first += blocks * per_block) {
    const Index entry = first + threadIdx.x / Lanes;
    const bool inside = entry < plan.batch.size;
    const ContractionPlan::Offsets origin = plan.offsets(plan.batch, entry);
    const Wide<T> sum =
        group_sum<Lanes>(sum_terms<T>(plan, origin, {share.start + lane, inside ? share.count - lane : 0, Lanes}));
    if (inside && lane == 0) sums.store<T>(plan, part, origin.out, sum);
  }
}

/// In the elements' own precision.
template <typename T>
__device__ T times(T a, T b) {
  if constexpr (complex_type<T>) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  } else {
    return a * b;
  }
}

constexpr int entries_per_thread = 8;

/// With nothing to sum, finding an entry costs more than its product. So a thread takes several, which lie `threads`
/// entries and `digits` indices of the slowest mode apart.
template <typename T>
__global__ void multiply_entries(const __grid_constant__ ContractionPlan plan, Index threads, Index digits) {
  if (thread_index() >= threads) return;
  const ContractionPlan::Offsets first = plan.offsets(plan.batch, thread_index());
  const ContractionPlan::Offsets along = plan.batch.slowest;
  T a[entries_per_thread];
  T b[entries_per_thread];
#pragma unroll
  for (int i = 0; i < entries_per_thread; ++i) {
    if (thread_index() + i * threads >= plan.batch.size) break;
    a[i] = static_cast<const T*>(plan.a)[first.a + i * digits * along.a];
    b[i] = static_cast<const T*>(plan.b)[first.b + i * digits * along.b];
  }
#pragma unroll
  for (int i = 0; i < entries_per_thread; ++i) {
    if (thread_index() + i * threads >= plan.batch.size) break;
    static_cast<T*>(plan.out)[first.out + i * digits * along.out] = times(a[i], b[i]);
  }
}

}  // namespace

void contract_entries(const Queue& queue, const ContractionPlan& plan) {
  if (plan.terms.size == 1) {
    const Index slowest = plan.batch.count == 0 ? 1 : Index{plan.modes[plan.batch.first + plan.batch.count - 1].extent};
    const Index digits = ceil_div(slowest, entries_per_thread);
    const Index threads = plan.batch.size / slowest * digits;
    return with_type(plan.dtype, [&](auto element) {
      launch(queue, multiply_entries<decltype(element)>, {ceil_div(threads, 256)}, plan, threads, digits);
    });
  }
  const bool along_terms = plan.terms.size >= 8 && plan.runs_along_terms();
  const int lanes = !along_terms ? 1 : plan.terms.size >= 1024 ? 32 : 8;
  const Index blocks = covering(queue, plan.batch.size * lanes).blocks;
  const Index wanted = Index{4096} * queue.multiprocessors / (plan.batch.size * lanes);
  const Index parts = std::clamp<Index>(plan.terms.size / (64 * lanes), 1, std::clamp<Index>(wanted, 1, 4096));
  const int threads = static_cast<int>(std::min<Index>(256, round_up(plan.batch.size * lanes, 32)));
  with_type(plan.dtype, [&](auto element) {
    using T = decltype(element);
    const auto kernel = lanes == 1 ? sum_entries<T, 1> : lanes == 8 ? sum_entries<T, 8> : sum_entries<T, 32>;
    sum_in_parts(queue, plan, parts, [&](const Sums& sums) {
      launch(queue, kernel, {blocks * parts, threads}, plan, sums, static_cast<unsigned>(blocks),
             round_up(ceil_div(plan.terms.size, parts), lanes));
    });
  });
}

}  // namespace tenfold::cuda::kernels
