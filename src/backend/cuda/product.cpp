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
  explicit Scalar(double value) : narrow(static_cast<float>(value)), wide(value) {}
  const void* as(DType dtype) const { return is_wide(dtype) ? static_cast<const void*>(&wide) : &narrow; }

  alignas(8) std::complex<float> narrow;
  alignas(16) std::complex<double> wide;
};

}  // namespace

bool CudaBackend::try_cublas(const Matrices& a, const Matrices& b, const Matrices& out, const ProductOptions& options) {
  if (!out.row_major()) return try_cublas(b.transposed(), a.transposed(), out.transposed(), options);
  const DType dtype = out.dtype;
  const bool expressible = a.dtype == dtype && b.dtype == dtype &&
                           (is_wide(dtype) || options.precision != Precision::wide) && options.energy == nullptr &&
                           out.count == std::max(a.count, b.count) && !(a.conjugate && a.row_major()) &&
                           !(b.conjugate && b.row_major());
  if (!expressible || options.hermitian) return false;
  // cuBLAS is column-major, so it computes outᵀ = bᵀ aᵀ.
  const cudaDataType type = data_type(dtype);
  check(cublasGemmStridedBatchedEx_64(toolbox_->blas(stream_), operation(b), operation(a), out.columns, out.rows,
                                      a.columns, Scalar(options.scale).as(dtype), b.data, type, b.pitch(), b.stride,
                                      a.data, type, a.pitch(), a.stride, Scalar(options.accumulate ? 1 : 0).as(dtype),
                                      out.data, type, out.pitch(), out.stride, out.count,
                                      is_wide(dtype) ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
        "multiply");
  return true;
}

void CudaBackend::product(const Operand& a, const Operand& b, const Tensor& out, const ProductOptions& options) {
  const Matrices left(a);
  const Matrices right(b);
  const Matrices result(out);
  const bool large = std::min(result.rows, result.columns) > 128 && result.rows * result.columns >= 1 << 20;
  if (!large || !try_cublas(left, right, result, options)) kernels::product(queue_, left, right, result, options);
}

Traits CudaBackend::traits() const {
  return {.native_noise = 24 * epsilon(DType::float32), .native_gram_is_faster = false, .flops_per_operation = 3e8};
}

}  // namespace tenfold::cuda
