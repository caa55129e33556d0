// Contractions that reuse too little for the tensor cores: elementwise products, dot products, matrices times vectors.

#include "backend/cuda/kernels/contraction.cuh"

namespace tenfold::cuda::kernels {
namespace {

/// `Lanes` neighbouring threads share each sum, and `blocks` each part.
template <typename T, int Lanes>
__global__ void sum_entries(const __grid_constant__ ContractionPlan plan, Sums sums, unsigned blocks) {
  const unsigned part = blockIdx.x / blocks;
  const int lane = threadIdx.x % Lanes;
  const Range share = sums.share(part, plan.terms.size);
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

}  // namespace

void contract_entries(const Queue& queue, const ContractionPlan& plan) {
  constexpr auto in_a = &ContractionPlan::Offsets::a;
  const bool along_terms =
      plan.terms.size >= 8 && plan.cache_lines(plan.terms, in_a) < plan.cache_lines(plan.batch, in_a);
  const int lanes = !along_terms ? 1 : plan.terms.size >= 256 ? 32 : 4;
  const Index blocks = covering(queue, plan.batch.size * lanes).blocks;
  const Index wanted = Index{4096} * queue.multiprocessors / (plan.batch.size * lanes);
  const Index parts = std::clamp<Index>(plan.terms.size / (64 * lanes), 1, std::clamp<Index>(wanted, 1, 8192));
  const int threads = static_cast<int>(std::min<Index>(256, round_up(plan.batch.size * lanes, 32)));
  with_type(plan.dtype, [&](auto element) {
    using T = decltype(element);
    const auto kernel = lanes == 1 ? sum_entries<T, 1> : lanes == 4 ? sum_entries<T, 4> : sum_entries<T, 32>;
    sum_in_parts(queue, plan, parts, [&](const Sums& sums) {
      launch(queue, kernel, {blocks * parts, threads}, plan, sums, static_cast<unsigned>(blocks));
    });
  });
}

}  // namespace tenfold::cuda::kernels
