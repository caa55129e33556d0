#include <algorithm>
#include <cmath>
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

bool CudaBackend::multiplies_halves(DType dtype, Precision precision) const {
  return dtype == DType::float32 && precision >= Precision::native && gpu_.splits_products();
}

Rates CudaBackend::rates(DType dtype, Precision precision) const {
  const double in_halves = precision == Precision::reduced ? 7e-15 : 1.3e-14;
  return {.operation = 6e-6,
          .product = multiplies_halves(dtype, precision) ? in_halves : 5e-14 * (is_complex(dtype) ? 4 : 1),
          .element = 3.3e-13 * static_cast<double>(size_of(dtype)),
          .working_bytes = gpu_.total_memory() / 256};
}

double CudaBackend::sandwich_seconds(const SandwichShape& shape, DType dtype, Precision precision) const {
  const Index side = std::max({shape.left_rows, shape.left_columns, shape.right_rows, shape.right_columns});
  if (!multiplies_halves(dtype, precision) || side > kernels::sandwich_limit) return HUGE_VAL;
  return precision == Precision::reduced ? 2.5e-9 : 5.5e-9;
}

void CudaBackend::contract_small(const std::vector<SmallContraction>& contractions) {
  kernels::contract_small(queue_, contractions);
}

void CudaBackend::sandwiches(const std::vector<Sandwich>& sums, Precision precision) {
  kernels::sandwiches(queue_, sums, precision);
}

void CudaBackend::contract(const ContractionPlan& plan, Precision precision) {
  if (plan.entrywise) return kernels::contract_entries(queue_, plan);
  // Packing is a launch of its own, and its tiles are wasted on small matrices.
  const double products =
      static_cast<double>(plan.batch.size * plan.rows.size * plan.columns.size) * static_cast<double>(plan.terms.size);
  const bool repays_packing = plan.rows.size >= 64 && products >= 0x1p26;
  if (multiplies_halves(plan.dtype, precision) && repays_packing &&
      kernels::try_contract_halves(queue_, plan, precision))
    return;
  // Under some 96 terms, splitting would lose more than a plain sum does.
  const bool split = plan.dtype == DType::float32 && plan.columns.size > 16 && plan.rows.size > 32 &&
                     plan.terms.size >= 96 && gpu_.splits_products();
  // cuBLAS is faster where arithmetic is the limit, and on matrices far smaller than our tiles.
  const Index least = plan.dtype == DType::complex64 && products >= 0x1p26 ? 8 : 32;
  const bool suits_cublas = (plan.columns.size >= least && plan.terms.size >= least) || plan.rows.size <= 32;
  if (split || !suits_cublas || !try_cublas(plan)) kernels::contract_tiles(queue_, plan, split);
}

}  // namespace tenfold::cuda
