#include <algorithm>
#include <cmath>

#include "backend/cpu/blas.hpp"
#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/threads.hpp"

namespace tenfold::cpu {
namespace {

/// The multiplications of (m × k) (k × n) (n × p), from the left and from the right. BLAS pads rows to whole vectors.
struct Orders {
  Orders(Index m, Index k, Index n, Index p)
      : from_left(m * (k * round_up(n, 16) + n * round_up(p, 16))), from_right(k * round_up(p, 16) * (n + m)) {}

  Index from_left;
  Index from_right;
};

template <typename T>
Matrices matrix_at(const Tensor& stack, Index member, Index index) {
  return {stack.data<T>() + member * stack.stride(0) + index * stack.stride(1), stack.extent(2), stack.extent(3),
          stack.extent(3)};
}

/// OpenBLAS's kernels for small matrices take twice as long on a right factor that is only viewed so.
Tensor transposed_copy(Backend& backend, const Tensor& stack) {
  const Tensor view = stack.permuted({0, 1, 3, 2});
  Tensor result = backend.allocate(view.shape(), view.dtype());
  backend.copy(view, result);
  return result;
}

/// A task is one part of one matrix's sum, so its intermediate never leaves the cache.
template <typename T>
void sum_sandwiches(Backend& backend, const Sandwich& sum) {
  const Index members = sum.out.extent(0);
  const Index count = members * sum.out.extent(1);
  const Index steps = sum.left.extent(1);
  const Index parts = std::min(steps, ceil_div(Index{4} * thread_count(), count));
  const Orders orders(sum.out.extent(2), sum.middle.extent(2), sum.middle.extent(3), sum.out.extent(3));
  const bool from_left = orders.from_left < orders.from_right;
  const Tensor rights = sum.transposed ? sum.right : transposed_copy(backend, sum.right);
  Shape shape = sum.out.shape();
  shape.front() *= parts - 1;
  const Tensor others = backend.allocate(shape, sum.out.dtype());
  const double work = static_cast<double>(count * steps) * static_cast<double>(orders.from_right) / 8;
  parallel_for(backend.monitor(), count * parts, work, [&](Index task) {
    thread_local std::vector<T> buffer;
    const Index part = task / count;
    const Index member = task % count / sum.out.extent(1);
    const Index index = task % sum.out.extent(1);
    const Matrices middle = matrix_at<T>(sum.middle, member, index);
    const Matrices out =
        part == 0 ? matrix_at<T>(sum.out, member, index) : matrix_at<T>(others, (part - 1) * members + member, index);
    const Matrices half =
        from_left ? buffer_like(buffer, out.rows, middle.columns) : buffer_like(buffer, middle.rows, out.columns);
    for (Index first = steps * part / parts, step = first; step < steps * (part + 1) / parts; ++step) {
      const Matrices stored = matrix_at<T>(sum.left, member, step);
      const Matrices left = sum.transposed ? stored.transposed() : stored;
      const Matrices right = matrix_at<T>(rights, member, step);
      gemm<T>(from_left ? left : middle, from_left ? middle : right, 1, 0, half);
      gemm<T>(from_left ? half : left, from_left ? right : half, 1, step == first ? 0 : 1, out);
    }
  });
  for (Index part = 0; part < parts - 1; ++part) backend.add(others.sliced(0, {part * members, members}), sum.out, 1);
  if (sum.offsets) backend.add_to_rows(*sum.offsets, sum.out.reshaped({members, sum.out.extent(1), -1}));
}

}  // namespace

Rates CpuBackend::rates(DType dtype, Precision /*precision*/) const {
  const double words = static_cast<double>(size_of(dtype)) / 4 / thread_count();
  return {.operation = 3e-6,
          .product = 1.2e-11 * words * (is_complex(dtype) ? 2 : 1),
          .element = 7e-10 * words,
          .working_bytes = Index{thread_count()} << 22U};
}

double CpuBackend::sandwich_seconds(const SandwichShape& shape, DType dtype, Precision precision) const {
  if (std::max({shape.left_rows, shape.left_columns, shape.right_rows, shape.right_columns}) > 1024) return HUGE_VAL;
  const Orders orders(round_up(shape.left_rows, 4), shape.left_columns, shape.right_columns, shape.right_rows);
  const auto products = static_cast<double>(std::min(orders.from_left, orders.from_right));
  // Each call has a cost of its own. BLAS is at its fastest on matrices so small that it does not pack them.
  return (products + 2e4) * (products < 1e6 ? 1 : 2) * rates(dtype, precision).product;
}

void CpuBackend::sandwiches(const std::vector<Sandwich>& sums, Precision /*precision*/) {
  for (const Sandwich& sum : sums) with_type(sum.out.dtype(), [&]<typename T>(T) { sum_sandwiches<T>(*this, sum); });
}

}  // namespace tenfold::cpu
