#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "backend/cuda/kernels/launch.cuh"
#include "backend/cuda/kernels/sparse_operations.hpp"

namespace tenfold::cuda::kernels {
namespace {

template <typename Step>
__global__ void run_steps(Index count, const __grid_constant__ Step step) {
  for (Index i = thread_index(); i < count; i += thread_count()) step(i);
}

template <typename Term>
__global__ void add_terms(Index count, const __grid_constant__ Term term, double* of_block) {
  double total = 0;
  for (Index i = thread_index(); i < count; i += thread_count()) total += term(i);
  total = block_total(total);
  if (threadIdx.x == 0) of_block[blockIdx.x] = total;
}

/// CUB's calls first say how much scratch memory they need.
template <typename Run>
void with_scratch(const Queue& queue, const char* action, const Run& run) {
  std::size_t bytes = 0;
  check(run(nullptr, bytes), action);
  check(run(queue.backend.allocate_raw({static_cast<Index>(bytes)}, 1).data(), bytes), action);
}

}  // namespace

void SparseOperations::for_each(Index count, const sparse::Map& map) {
  std::visit(
      [&]<typename Step>(const Step& step) { launch(queue_, run_steps<Step>, covering(queue_, count), count, step); },
      map);
}

double SparseOperations::sum(Index count, const sparse::Terms& terms) {
  const Grid grid = covering(queue_, count);
  const Tensor partial = queue_.backend.allocate({grid.blocks}, DType::float64);
  std::visit([&]<typename Term>(
                 const Term& term) { launch(queue_, add_terms<Term>, grid, count, term, partial.data<double>()); },
             terms);
  const Tensor total = queue_.backend.allocate({1}, DType::float64);
  queue_.backend.zero(total);
  add_sums(queue_, partial, total);
  double result = 0;
  queue_.backend.download(total, Tensor::view(&result, {1}));
  return result;
}

void SparseOperations::prefix_sums(const RawTensor& numbers) {
  with_scratch(queue_, "add up", [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(scratch, bytes, static_cast<int*>(numbers.data()),
                                         static_cast<unsigned>(numbers.size()), queue_.stream);
  });
}

void SparseOperations::sort(RawTensor& keys, RawTensor& numbers, int bits) {
  const RawTensor spare_keys = queue_.backend.allocate_raw(keys.shape(), 4);
  const RawTensor spare_numbers = queue_.backend.allocate_raw(keys.shape(), 4);
  const auto words = [](const RawTensor& tensor) { return static_cast<std::uint32_t*>(tensor.data()); };
  cub::DoubleBuffer<std::uint32_t> both_keys(words(keys), words(spare_keys));
  cub::DoubleBuffer<std::uint32_t> both_numbers(words(numbers), words(spare_numbers));
  with_scratch(queue_, "sort", [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, both_keys, both_numbers, static_cast<int>(keys.size()), 0,
                                           bits, queue_.stream);
  });
  if (both_keys.selector == 1) keys = spare_keys;
  if (both_numbers.selector == 1) numbers = spare_numbers;
}

}  // namespace tenfold::cuda::kernels
