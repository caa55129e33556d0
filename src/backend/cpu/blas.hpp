#pragma once

// OpenBLAS and LAPACKE by element type. Matrices are row-major for BLAS, and column-major for LAPACK.

#include <complex>
#include <tuple>
#include <vector>

#define lapack_complex_float std::complex<float>
#define lapack_complex_double std::complex<double>
#include <cblas.h>
#include <lapacke.h>

#include "backend/cpu/elements.hpp"
#include "backend/matrices.hpp"

#ifdef TENFOLD_SCIPY_OPENBLAS
#define TENFOLD_BLAS(name) scipy_##name
#else
#define TENFOLD_BLAS(name) name
#endif

/// The routine for element type T, among those for float32, float64, complex64 and complex128.
#define TENFOLD_CBLAS(T, s, d, c, z)                                                                       \
  std::get<static_cast<int>(dtype_of<T>())>(std::tuple{&TENFOLD_BLAS(cblas_##s), &TENFOLD_BLAS(cblas_##d), \
                                                       &TENFOLD_BLAS(cblas_##c), &TENFOLD_BLAS(cblas_##z)})

/// The routine for the wide element type T.
#define TENFOLD_LAPACK(T, d, z) \
  std::get<complex_type<T> ? 1 : 0>(std::tuple{&TENFOLD_BLAS(LAPACKE_##d), &TENFOLD_BLAS(LAPACKE_##z)})

/// The same for any element type.
#define TENFOLD_NATIVE_LAPACK(T, s, d, c, z)                                                                   \
  std::get<static_cast<int>(dtype_of<T>())>(std::tuple{&TENFOLD_BLAS(LAPACKE_##s), &TENFOLD_BLAS(LAPACKE_##d), \
                                                       &TENFOLD_BLAS(LAPACKE_##c), &TENFOLD_BLAS(LAPACKE_##z)})

namespace tenfold::cpu {

/// CBLAS takes real scalars by value and complex ones by address.
template <typename T>
auto blas_scalar(const T& value) {
  if constexpr (complex_type<T>) {
    return &value;
  } else {
    return value;
  }
}

/// A row-major matrix in the buffer, which grows if it must.
template <typename T>
Matrices buffer_like(std::vector<T>& buffer, Index rows, Index columns) {
  if (std::ssize(buffer) < rows * columns) buffer.resize(rows * columns);
  return {buffer.data(), rows, columns, columns};
}

inline CBLAS_TRANSPOSE operation(const Matrices& matrix) {
  if (matrix.row_major()) return matrix.conjugate ? CblasConjNoTrans : CblasNoTrans;
  return matrix.conjugate ? CblasConjTrans : CblasTrans;
}

template <typename T>
void gemm(const Matrices& a, const Matrices& b, T alpha, T beta, const Matrices& c) {
  if (!c.row_major()) return gemm(b.transposed(), a.transposed(), alpha, beta, c.transposed());
  TENFOLD_CBLAS(T, sgemm, dgemm, cgemm, zgemm)
  (CblasRowMajor, operation(a), operation(b), static_cast<int>(a.rows), static_cast<int>(b.columns),
   static_cast<int>(a.columns), blas_scalar(alpha), reinterpret_cast<const T*>(a.data), static_cast<int>(a.pitch()),
   reinterpret_cast<const T*>(b.data), static_cast<int>(b.pitch()), blas_scalar(beta), reinterpret_cast<T*>(c.data),
   static_cast<int>(c.row_stride));
}

}  // namespace tenfold::cpu
