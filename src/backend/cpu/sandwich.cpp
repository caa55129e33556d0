#include <algorithm>
#include <cmath>

#include "backend/cpu/blas.hpp"
#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/threads.hpp"

namespace tenfold::cpu {
namespace {

template <typename T>
Matrices matrix_at(const Tensor& stack, Index member, Index index) {
  return {stack.data<T>() + member * stack.stride(0) + index * stack.stride(1), stack.extent(2), stack.extent(3),
          stack.extent(3)};
}

/// A task is one part of one matrix's sum, so its intermediate never leaves the cache.
template <typename T>
void sum_sandwiches(Backend& backend, const Sandwich& sum) {
  const Index count = sum.out.extent(0) * sum.out.extent(1);
  const Index steps = sum.left.extent(1);
  const Index parts = std::min(steps, ceil_div(Index{4} * thread_count(), count));
  Shape shape = sum.out.shape();
  shape.front() *= parts - 1;
  const Tensor others = backend.allocate(shape, sum.out.dtype());
  const double work = static_cast<double>(sum.out.size()) * static_cast<double>(steps * sum.middle.extent(2));
  parallel_for(backend.monitor(), count * parts, work, [&](Index task) {
    thread_local std::vector<T> buffer;
    const Index part = task / count;
    const Index member = task % count / sum.out.extent(1);
    const Index index = task % sum.out.extent(1);
    const Matrices middle = matrix_at<T>(sum.middle, member, index);
    const Matrices out = part == 0 ? matrix_at<T>(sum.out, member, index)
                                   : matrix_at<T>(others, (part - 1) * sum.out.extent(0) + member, index);
    const Matrices half = buffer_like(buffer, out.rows, middle.columns);
    for (Index first = steps * part / parts, step = first; step < steps * (part + 1) / parts; ++step) {
      const Matrices left = matrix_at<T>(sum.left, member, step);
      const Matrices right = matrix_at<T>(sum.right, member, step);
      gemm<T>(sum.transposed ? left.transposed() : left, middle, 1, 0, half);
      gemm<T>(half, sum.transposed ? right : right.transposed(), 1, step == first ? 0 : 1, out);
    }
  });
  for (Index part = 0; part < parts - 1; ++part)
    backend.add(others.sliced(0, {part * sum.out.extent(0), sum.out.extent(0)}), sum.out, 1);
  if (sum.offsets) backend.add_to_rows(*sum.offsets, sum.out.reshaped({sum.out.extent(0), sum.out.extent(1), -1}));
}

}  // namespace

Rates CpuBackend::rates(DType dtype, Precision /*precision*/) const {
  const double words = static_cast<double>(size_of(dtype)) / 4 / thread_count();
  return {.operation = 3e-6,
          .product = 2.5e-11 * words * (is_complex(dtype) ? 2 : 1),
          .element = 5e-10 * words,
          .working_bytes = Index{thread_count()} << 22U};
}

double CpuBackend::sandwich_seconds(const SandwichShape& shape, DType dtype, Precision precision) const {
  // BLAS fills its vectors from a row, and each of the two calls has a cost of its own. It is at its fastest on
  // matrices so small that it does not pack them.
  const auto padded = [](Index columns) { return static_cast<double>(round_up(columns, 16)); };
  const auto rows = static_cast<double>(round_up(shape.left_rows, 4));
  const double products = rows * padded(shape.right_columns) * (padded(shape.left_columns) + padded(shape.right_rows));
  return (products + 2e4) * (products < 1e6 ? 0.6 : 1.2) * rates(dtype, precision).product;
}

void CpuBackend::sandwiches(const std::vector<Sandwich>& sums, Precision /*precision*/) {
  for (const Sandwich& sum : sums) with_type(sum.out.dtype(), [&]<typename T>(T) { sum_sandwiches<T>(*this, sum); });
}

}  // namespace tenfold::cpu
