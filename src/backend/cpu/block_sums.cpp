#include <algorithm>
#include <vector>

#include "backend/blocks/operations.hpp"
#include "backend/cpu/blas.hpp"
#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/threads.hpp"

namespace tenfold::cpu {
namespace {

/// Some rows of some matrices of one sum.
struct Task {
  const blocks::Sum* sum;
  Range matrices;
  Range rows;
  Index work;
};

template <typename T>
TENFOLD_VECTORISED void add_multiple(const Matrices& from, T factor, const Matrices& to, bool accumulate) {
  for (Index row = 0; row < to.rows; ++row) {
    const T* source = reinterpret_cast<const T*>(from.data) + row * from.row_stride;
    T* target = reinterpret_cast<T*>(to.data) + row * to.row_stride;
    if (!accumulate) std::fill_n(target, to.columns, T{});
    if (from.column_stride == 1 && !from.conjugate) {
#pragma omp simd
      for (Index i = 0; i < to.columns; ++i) target[i] = multiply_add(factor, source[i], target[i]);
      continue;
    }
    for (Index i = 0; i < to.columns; ++i) {
      const T value = source[i * from.column_stride];
      target[i] = multiply_add(factor, from.conjugate ? conjugated(value) : value, target[i]);
    }
  }
}

template <typename T>
void sum_rows(const blocks::Sum& sum, Index matrix, Range rows) {
  const auto band = [&](const Matrices& stack, Index index) {
    return stack.block(index, rows.start, 0, rows.count, stack.columns);
  };
  const auto factor_of = [](const blocks::Term& term) { return *reinterpret_cast<const T*>(&term.factor); };
  const Matrices out = band(sum.out, matrix);
  bool written = false;
  for (const blocks::Term& term : sum.terms) {
    if (term.is_product()) {
      for (Index index = matrix; index < matrix + sum.pairs(term); ++index, written = true) {
        gemm<T>(band(term.left, index), term.right.at(index), factor_of(term), written ? 1 : 0, out);
      }
    } else if (term.single().data != nullptr) {
      add_multiple(band(term.single(), matrix), factor_of(term), out, std::exchange(written, true));
    }
  }
  for (Index row = 0; row < out.rows; ++row) {
    T* target = reinterpret_cast<T*>(out.data) + row * out.row_stride;
    if (!written) std::fill_n(target, out.columns, T{});
    for (const blocks::Term& term : sum.terms) {
      if (term.single().data == nullptr && rows.start + row < out.columns) target[rows.start + row] += factor_of(term);
    }
  }
}

class BlockOperations final : public blocks::Operations {
 public:
  explicit BlockOperations(Monitor& monitor) : monitor_(monitor) {}

  void run(const blocks::Program& program) override {
    for (const blocks::Stage& stage : program) {
      if (!stage.empty()) with_wide_type(stage.front().out.dtype, [&]<typename T>(T) { run<T>(stage); });
    }
  }

 private:
  /// Sums are cut only where one is more than a thread's share, since each piece packs the right factors again.
  template <typename T>
  void run(const blocks::Stage& stage) {
    const auto work_of = [](const blocks::Sum& sum) {
      return sum.out.count * sum.out.rows * sum.out.columns * (sum.depth() + 16);
    };
    Index total = 0;
    for (const blocks::Sum& sum : stage) total += work_of(sum);
    std::vector<Task> tasks;
    for (const blocks::Sum& sum : stage) {
      const Index pieces = ceil_div(work_of(sum), std::max<Index>(ceil_div(total, thread_count()), 1 << 18));
      const Index matrices = ceil_div(sum.out.count, pieces);
      const Index rows = round_up(ceil_div(sum.out.rows, ceil_div(pieces, sum.out.count)), 8);
      for (Index matrix = 0; matrix < sum.out.count; matrix += matrices) {
        for (Index row = 0; row < sum.out.rows; row += rows) {
          tasks.push_back(
              {&sum, {matrix, std::min(matrices, sum.out.count - matrix)}, {row, rows}, work_of(sum) / pieces});
        }
      }
    }
    std::ranges::sort(tasks, std::greater{}, &Task::work);
    parallel_for(monitor_, std::ssize(tasks), static_cast<double>(total) / 2, [&](Index number) {
      const Task& task = tasks[number];
      for (Index i = 0; i < task.matrices.count; ++i) sum_rows<T>(*task.sum, task.matrices.start + i, task.rows);
    });
  }

  Monitor& monitor_;
};

}  // namespace

std::unique_ptr<blocks::Operations> CpuBackend::block_operations() {
  return std::make_unique<BlockOperations>(monitor());
}

}  // namespace tenfold::cpu
