#include <optional>

#include "backend/cuda/cuda_backend.hpp"

namespace tenfold::cuda {
namespace {

using Plan = ContractionPlan;

/// One tensor as a stack of matrices, if BLAS can take it so.
std::optional<Matrices> stack_of(const Plan& plan, const void* data, Plan::Member tensor, const Plan::Mode& stack,
                                 const Plan::Mode& down, const Plan::Mode& across) {
  const Matrices matrices(Tensor(const_cast<void*>(data), plan.dtype, {stack.extent, down.extent, across.extent},
                                 {stack.strides.*tensor, down.strides.*tensor, across.strides.*tensor}));
  const bool readable = (matrices.row_major() || matrices.transposed().row_major()) && matrices.stride >= 0;
  return readable ? std::optional(matrices) : std::nullopt;
}

}  // namespace

bool CudaBackend::try_cublas(const ContractionPlan& plan) {
  // A second mode of the rows can serve as the batch.
  const bool stacks_rows = plan.batch.count == 0 && plan.rows.count == 2 && plan.fastest(plan.rows).extent >= 64;
  if (plan.batch.count > 1 || (plan.rows.count > 1 && !stacks_rows) || plan.columns.count > 1 || plan.terms.count > 1) {
    return false;
  }
  const Plan::Mode stack = stacks_rows ? plan.modes[plan.rows.first + 1] : plan.fastest(plan.batch);
  const Plan::Mode rows = plan.fastest(plan.rows);
  const Plan::Mode columns = plan.fastest(plan.columns);
  const Plan::Mode terms = plan.fastest(plan.terms);
  const auto a = stack_of(plan, plan.a, &Plan::Offsets::a, stack, rows, terms);
  const auto b = stack_of(plan, plan.b, &Plan::Offsets::b, stack, terms, columns);
  const auto out = stack_of(plan, plan.out, &Plan::Offsets::out, stack, rows, columns);
  return a && b && out && try_cublas(*a, *b, *out, {.precision = Precision::plain});
}

void CudaBackend::contract(const ContractionPlan& plan) {
  if (plan.entrywise) return kernels::contract_entries(queue_, plan);
  // Under some 96 terms, splitting would lose more than a plain sum does.
  const bool split = plan.dtype == DType::float32 && plan.columns.size > 16 && plan.rows.size > 32 &&
                     plan.terms.size >= 96 && gpu_.splits_products();
  // cuBLAS is faster where arithmetic is the limit, and on matrices far smaller than our tiles.
  const bool suits_cublas = (plan.columns.size >= 32 && plan.terms.size >= 32) || plan.rows.size <= 32;
  if (split || !suits_cublas || !try_cublas(plan)) kernels::contract_tiles(queue_, plan, split);
}

}  // namespace tenfold::cuda
