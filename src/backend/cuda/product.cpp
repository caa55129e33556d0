#include <algorithm>
#include <complex>

#include "backend/cuda/cuda_backend.hpp"

namespace tenfold::cuda {
namespace {

cublasOperation_t operation(const Matrices& matrix) {
  if (matrix.row_major()) return CUBLAS_OP_N;
  return matrix.conjugate ? CUBLAS_OP_C : CUBLAS_OP_T;
}

/// A scalar in the precision that cuBLAS computes in; a real type reads the first part alone.
struct Scalar {
  explicit Scalar(std::complex<double> value) : narrow(value), wide(value) {}
  const void* as(DType dtype) const { return is_wide(dtype) ? static_cast<const void*>(&wide) : &narrow; }

  alignas(8) std::complex<float> narrow;
  alignas(16) std::complex<double> wide;
};

}  // namespace

void CudaBackend::cublas_product(const Matrices& a, const Matrices& b, const Matrices& out, std::complex<double> scale,
                                 bool accumulate) {
  // cuBLAS is column-major, so it computes outᵀ = bᵀ aᵀ.
  const DType dtype = out.dtype;
  const cudaDataType type = data_type(dtype);
  check(cublasGemmStridedBatchedEx_64(toolbox_->blas(stream_), operation(b), operation(a), out.columns, out.rows,
                                      a.columns, Scalar(scale).as(dtype), b.data, type, b.pitch(), b.stride, a.data,
                                      type, a.pitch(), a.stride, Scalar(accumulate ? 1 : 0).as(dtype), out.data, type,
                                      out.pitch(), out.stride, out.count,
                                      is_wide(dtype) ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
        "multiply");
}

bool CudaBackend::try_cublas(const Matrices& a, const Matrices& b, const Matrices& out, const ProductOptions& options) {
  if (!out.row_major()) return try_cublas(b.transposed(), a.transposed(), out.transposed(), options);
  const DType dtype = out.dtype;
  const bool expressible = a.dtype == dtype && b.dtype == dtype &&
                           (is_wide(dtype) || options.precision != Precision::wide) && options.energy == nullptr &&
                           out.count == std::max(a.count, b.count) && !(a.conjugate && a.row_major()) &&
                           !(b.conjugate && b.row_major());
  if (!expressible || options.hermitian) return false;
  cublas_product(a, b, out, options.scale, options.accumulate);
  return true;
}

bool CudaBackend::try_real_form(const Matrices& a, const Matrices& b, const Matrices& out,
                                const ProductOptions& options) {
  const bool single =
      a.dtype == DType::complex64 && b.dtype == a.dtype && out.dtype == a.dtype && options.precision != Precision::wide;
  const bool overwrites = options.scale == 1 && !options.accumulate && options.energy == nullptr &&
                          a.count == out.count && b.count == out.count;
  const bool repays = gpu_.splits_products() && out.rows >= 256 && out.columns >= 32 && a.columns >= 128;
  if (!single || !overwrites || !repays || !a.row_major() || a.conjugate || !out.row_major() ||
      out.row_stride != out.columns || (out.count > 1 && out.stride != out.rows * out.columns))
    return false;
  const Tensor right = kernels::real_form(queue_, b);
  const Shape all{out.count, out.rows, 2 * a.columns, 2 * out.columns};
  contract(ContractionPlan(Tensor(a.data, DType::float32, all, {2 * a.stride, 2 * a.row_stride, 1, 0}),
                           right.restrided(all, {right.stride(0), 0, right.stride(1), 1}),
                           Tensor(out.data, DType::float32, all, {2 * out.stride, 2 * out.row_stride, 0, 1})),
           Precision::plain);
  return true;
}

void CudaBackend::product(const Operand& a, const Operand& b, const Tensor& out, const ProductOptions& options) {
  const Matrices left(a);
  const Matrices right(b);
  const Matrices result(out);
  if (kernels::try_tiny_products(queue_, left, right, result, options)) return;
  // cuBLAS is the faster on large matrices, and on batches that fill the GPU with no sum cut into parts.
  const Index side = std::min(result.rows, result.columns);
  const Index size = result.rows * result.columns;
  const bool may_sum_whole = left.columns <= 512 || options.precision != Precision::wide;  // parts would round less
  const bool large =
      (side > 128 && size >= 1 << 20) ||
      (result.count >= 8 && (is_complex(result.dtype) || side >= 32) && result.count * size >= 1 << 18) ||
      (side > 96 && left.columns > 96 && size * left.columns >= 1 << 22 && may_sum_whole);
  if (large && (try_real_form(left, right, result, options) || try_cublas(left, right, result, options))) return;
  kernels::product(queue_, left, right, result, options);
}

Traits CudaBackend::traits() const {
  return {.native_noise = 24 * epsilon(DType::float32),
          .native_gram_is_faster = false,
          .svd_is_fast = false,
          .batches_small_contractions = true,
          .flops_per_operation = 3e8,
          .streamed_flops_per_byte = 512,
          .on_chip_bytes = Index{queue_.multiprocessors} * queue_.shared_memory / 2};
}

}  // namespace tenfold::cuda
