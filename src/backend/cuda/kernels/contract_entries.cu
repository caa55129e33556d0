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

/// With nothing to sum, a thread keeps several entries' loads in flight instead.
template <typename T>
__global__ void multiply_entries(const __grid_constant__ ContractionPlan plan) {
  constexpr int count = 4;
  for (Index first = thread_index(); first < plan.batch.size; first += count * thread_count()) {
    T a[count];
    T b[count];
    Index places[count];
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const ContractionPlan::Offsets at =
          plan.offsets(plan.batch, min(first + i * thread_count(), plan.batch.size - 1));
      a[i] = static_cast<const T*>(plan.a)[at.a];
      b[i] = static_cast<const T*>(plan.b)[at.b];
      places[i] = at.out;
    }
#pragma unroll
    for (int i = 0; i < count; ++i) {
      if (first + i * thread_count() < plan.batch.size)
        static_cast<T*>(plan.out)[places[i]] = convert<T>(widen(a[i]) * widen(b[i]));
    }
  }
}

}  // namespace

void contract_entries(const Queue& queue, const ContractionPlan& plan) {
  if (plan.terms.size == 1) {
    return with_type(plan.dtype, [&](auto element) {
      launch(queue, multiply_entries<decltype(element)>, covering(queue, ceil_div(plan.batch.size, 4)), plan);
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
