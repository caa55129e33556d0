// LAPACK reads a row-major matrix as its transpose, which for a Hermitian matrix is its conjugate.

#include <algorithm>
#include <vector>

#include "backend/conventions.hpp"
#include "backend/cpu/blas.hpp"
#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/threads.hpp"
#include "core/text.hpp"

namespace tenfold::cpu {
namespace {

/// Workspaces of about 4n² elements must be counted in LAPACK's 32-bit integers.
constexpr Index largest_solve = 20000;

/// Spreads a batch over OpenMP's threads, or hands a few matrices of a `large` side to OpenBLAS's.
void for_each_matrix(Monitor& monitor, const Tensor& stack, Index large, const std::function<void(Index)>& solve) {
  const Index batch = stack.extent(0);
  const Index n = stack.extent(1);
  require(n <= largest_solve, "a dense factorisation on the CPU is limited to ", largest_solve, " vectors, got ", n,
          "; ask for a lower rank or a looser tol");
  if (n < large || batch >= thread_count()) {
    return parallel_for(monitor, batch, static_cast<double>(stack.size()) * static_cast<double>(n), solve);
  }
  for (Index entry = 0; entry < batch; ++entry) {
    monitor.poll();
    solve(entry);
  }
}

void check(int info, const char* routine, const Tensor& stack) {
  if (info == LAPACK_WORK_MEMORY_ERROR) throw OutOfMemory("cpu", 4 * stack.bytes() / stack.extent(0));
  if (info != 0) throw Error(text("LAPACK's ", routine, " failed with code ", info));
}

/// Fills `r` with the factor; false if it breaks down.
template <typename T>
bool try_cholesky(const T* gram, T* r, int n, double shift) {
  for (Index i = 0; i < n; ++i) {
    std::fill_n(r + i * n, i, T{});
    std::copy_n(gram + i * n + i, n - i, r + i * n + i);
    r[i * n + i] = std::real(r[i * n + i]) * (1 + shift) + cholesky_floor;
  }
  return TENFOLD_LAPACK(T, dpotrf, zpotrf)(LAPACK_COL_MAJOR, 'L', n, r, n) == 0;
}

}  // namespace

Tensor CpuBackend::cholesky(const Tensor& gram, Triangle triangle, double shift) {
  const auto n = static_cast<int>(gram.extent(1));
  Tensor result = allocate(gram.shape(), gram.dtype());
  with_wide_type(gram.dtype(), [&]<typename T>(T) {
    for_each_matrix(monitor(), gram, 1500, [&](Index entry) {
      T* r = result.data<T>() + entry * n * n;
      for (double tried = shift; !try_cholesky(gram.data<T>() + entry * n * n, r, n, tried);) {
        tried = next_cholesky_shift(tried);
        if (tried > 1) throw Error("a Gram matrix has no Cholesky factor");
      }
      if (triangle == Triangle::factor) return;
      const auto invert = TENFOLD_LAPACK(T, dtrtri, ztrtri);
      check(invert(LAPACK_COL_MAJOR, 'L', 'N', n, r, n), "trtri", gram);
    });
  });
  return result;
}

void CpuBackend::divide(const Tensor& y, const Tensor& triangle) {
  const Index rows = y.extent(1);
  const auto n = static_cast<int>(y.extent(2));
  const Index height = std::clamp<Index>(ceil_div(rows, thread_count()), 64, 512);
  with_wide_type(y.dtype(), [&]<typename T>(T) {
    parallel_for(monitor(), ceil_div(rows, height), static_cast<double>(y.size()) * n / 8, [&](Index task) {
      const T one = 1;
      TENFOLD_CBLAS(T, strsm, dtrsm, ctrsm, ztrsm)
      (CblasRowMajor, CblasRight, CblasUpper, CblasNoTrans, CblasNonUnit,
       static_cast<int>(std::min(height, rows - task * height)), n, blas_scalar(one), triangle.data<T>(), n,
       y.data<T>() + task * height * n, n);
    });
  });
}

Eigenpairs CpuBackend::eigh(const Tensor& gram) {
  const auto n = static_cast<int>(gram.extent(1));
  Eigenpairs result{allocate({gram.extent(0), n}, DType::float64), allocate(gram.shape(), gram.dtype())};
  with_wide_type(gram.dtype(), [&]<typename T>(T) {
    for_each_matrix(monitor(), gram, 384, [&](Index entry) {
      const T* g = gram.data<T>() + entry * n * n;
      std::vector<T> work(g, g + Index{n} * n);
      double* values = result.values.data<double>() + entry * n;
      const auto solve = TENFOLD_LAPACK(T, dsyevd, zheevd);
      check(solve(LAPACK_COL_MAJOR, 'V', 'L', n, work.data(), n, values), "eigensolver", gram);
      std::reverse(values, values + n);
      T* vectors = result.vectors.data<T>() + entry * n * n;
      for (Index i = 0; i < n; ++i) {
        for (Index j = 0; j < n; ++j) vectors[i * n + j] = conjugated(work[(n - 1 - j) * n + i]);
      }
    });
  });
  return result;
}

SingularTriplets CpuBackend::svd(const Tensor& matrices) {
  const Index batch = matrices.extent(0);
  const auto m = static_cast<int>(matrices.extent(1));
  const auto n = static_cast<int>(matrices.extent(2));
  SingularTriplets result{allocate({batch, m, m}, matrices.dtype()), allocate({batch, m}, DType::float64),
                          allocate(matrices.shape(), matrices.dtype())};
  with_wide_type(matrices.dtype(), [&]<typename T>(T) {
    for_each_matrix(monitor(), matrices, 384, [&](Index entry) {
      const T* a = matrices.data<T>() + entry * m * n;
      T* u = result.u.data<T>() + entry * m * m;
      double* s = result.s.data<double>() + entry * m;
      T* vh = result.vh.data<T>() + entry * m * n;
      std::vector<T> work(a, a + Index{m} * n);
      int info = TENFOLD_LAPACK(T, dgesdd, zgesdd)(LAPACK_COL_MAJOR, 'S', n, m, work.data(), n, s, vh, n, u, m);
      if (info > 0) {  // divide and conquer can fail to converge where QR iteration does not
        std::copy_n(a, work.size(), work.begin());
        std::vector<double> unconverged(m);
        info = TENFOLD_LAPACK(T, dgesvd, zgesvd)(LAPACK_COL_MAJOR, 'S', 'S', n, m, work.data(), n, s, vh, n, u, m,
                                                 unconverged.data());
      }
      check(info, "SVD", matrices);
    });
  });
  return result;
}

}  // namespace tenfold::cpu
