#include "backend/cuda/kernels/launch.cuh"

namespace tenfold::cuda::kernels {
namespace {

/// `energies` is (2, blocks).
template <typename T>
__global__ void observe_entries(T* model, const T* data, Index size, Observation observation, double* energies) {
  double used = 0;
  double held = 0;
#pragma unroll 4
  for (Index i = thread_index(); i < size; i += thread_count()) {
    const Wide<T> given = widen(data[i]);
    Wide<T> value = widen(model[i]);
    if (observation.value == Observation::Value::residual) value = given - value;
    if (observation.value == Observation::Value::one) value = convert<Wide<T>>(1.0);
    if (isnan(squared(given))) value = {};
    const bool held_out = observation.holds_out(i);
    (held_out ? held : used) += squared(value);
    model[i] = held_out ? T{} : convert<T>(value);
  }
  used = block_total(used);
  __syncthreads();
  held = block_total(held);
  if (threadIdx.x != 0) return;
  energies[blockIdx.x] = used;
  energies[gridDim.x + blockIdx.x] = held;
}

}  // namespace

Tensor observe(const Queue& queue, const Tensor& model, const Tensor& data, const Observation& observation) {
  const Grid grid = covering(queue, ceil_div(model.size(), 16));
  const Tensor partial = queue.backend.allocate({2, grid.blocks}, DType::float64);
  const Tensor energies = queue.backend.allocate({2}, DType::float64);
  queue.backend.zero(energies);
  with_type(model.dtype(), [&](auto element) {
    using T = decltype(element);
    launch(queue, observe_entries<T>, grid, static_cast<T*>(model.data()), static_cast<const T*>(data.data()),
           model.size(), observation, partial.data<double>());
  });
  add_sums(queue, partial, energies);
  return energies;
}

}  // namespace tenfold::cuda::kernels
