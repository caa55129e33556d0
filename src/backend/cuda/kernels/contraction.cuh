#pragma once

#include "backend/cuda/kernels/launch.cuh"

namespace tenfold::cuda::kernels {

/// Where a contraction's sums go. If they are cut into parts, each part has a wide tensor laid out as the result is.
struct Sums {
  template <typename T>
  __device__ void store(const ContractionPlan& plan, unsigned part, Index offset, Wide<T> value) const {
    if (parts == 1) {
      static_cast<T*>(plan.out)[offset] = convert<T>(value);
    } else {
      static_cast<Wide<T>*>(partial)[part * size + offset] = value;
    }
  }

  void* partial;
  Index size;
  unsigned parts;
};

/// Calls `start(sums)` to launch the kernel, and then adds its parts.
template <typename Start>
void sum_in_parts(const Queue& queue, const ContractionPlan& plan, Index parts, const Start& start) {
  const Index size = plan.batch.size * plan.rows.size * plan.columns.size;
  const Tensor partial = parts == 1 ? Tensor{} : queue.backend.allocate({parts, 1, size}, widened(plan.dtype));
  start(Sums{partial.data(), size, static_cast<unsigned>(parts)});
  if (parts > 1) add_parts(queue, partial, Matrices(Tensor(plan.out, plan.dtype, {1, 1, size})), {});
}

/// Every `step`th of the `terms` of one entry, whose operands start at `origin`, summed in double precision.
template <typename T>
__device__ Wide<T> sum_terms(const ContractionPlan& plan, const ContractionPlan::Offsets& origin, Range terms) {
  const T* a = static_cast<const T*>(plan.a) + origin.a;
  const T* b = static_cast<const T*>(plan.b) + origin.b;
  Wide<T> sum{};
  const Index end = terms.start + terms.count;
  for (Index term = terms.start; term < end;) {
    const ContractionPlan::Mode fastest = plan.fastest(plan.terms);
    Index outer = term;
    const Index stop = min(end, term + fastest.extent - fastest.extent.split(outer));
    ContractionPlan::Offsets at = plan.offsets(plan.terms, term);
#pragma unroll 8
    for (; term < stop; term += terms.step) {
      sum = multiply_add(widen(a[at.a]), widen(b[at.b]), sum);
      at.a += terms.step * fastest.strides.a;
      at.b += terms.step * fastest.strides.b;
    }
  }
  return sum;
}

}  // namespace tenfold::cuda::kernels
