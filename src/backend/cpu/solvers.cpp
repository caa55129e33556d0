// LAPACK reads a row-major matrix as its transpose, which for a Hermitian matrix is its conjugate.

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "backend/conventions.hpp"
#include "backend/cpu/blas.hpp"
#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/lapack.hpp"

namespace tenfold::cpu {
namespace {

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

/// Up to this side, LAPACK's calls and locks take longer than its arithmetic.
constexpr int plainly_inverted = 16;

/// Gauss-Jordan elimination in place, with rows exchanged as it goes and columns at the end.
template <typename T>
TENFOLD_VECTORISED void invert_plainly(T* a, int n) {
  const auto size = [](T value) { return std::abs(std::real(value)) + std::abs(std::imag(value)); };
  int pivots[plainly_inverted];
  T pivot_row[plainly_inverted];
  for (int k = 0; k < n; ++k) {
    int best = k;
    for (int row = k + 1; row < n; ++row) best = size(a[row * n + k]) > size(a[best * n + k]) ? row : best;
    pivots[k] = best;
    const Wide<T> pivot = std::exchange(a[best * n + k], 1);
    const auto inverse = static_cast<T>(conjugated(pivot) / std::norm(pivot));
    for (int j = 0; j < n; ++j) pivot_row[j] = times(inverse, a[best * n + j]);
    if (best != k) std::copy_n(a + k * n, n, a + best * n);
    for (int row = 0; row < n; ++row) {
      const T factor = std::exchange(a[row * n + k], 0);
      for (int j = 0; j < n; ++j) a[row * n + j] -= times(factor, pivot_row[j]);
    }
    std::copy_n(pivot_row, n, a + k * n);
  }
  for (int k = n - 1; k >= 0; --k) {
    for (int row = 0; row < n; ++row) std::swap(a[row * n + k], a[row * n + pivots[k]]);
  }
}

/// The LU factors of the transpose, in place. Returns no pivots if it is singular.
template <typename T>
std::vector<int> eliminate(T* a, int n) {
  std::vector<int> pivots(n);
  const auto factorize = TENFOLD_NATIVE_LAPACK(T, sgetrf_work, dgetrf_work, cgetrf_work, zgetrf_work);
  if (factorize(LAPACK_COL_MAJOR, n, n, a, n, pivots.data()) != 0) pivots.clear();
  return pivots;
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
      check(invert(LAPACK_COL_MAJOR, 'L', 'N', n, r, n), "trtri");
    });
  });
  return result;
}

void CpuBackend::divide(const Tensor& y, const Tensor& triangle) {
  const Index rows = y.extent(1);
  const auto n = static_cast<int>(y.extent(2));
  const Index height = std::clamp<Index>(ceil_div(rows, thread_count()), 64, 512);
  with_wide_type(y.dtype(), [&]<typename T>(T) {
    const Index pieces = ceil_div(rows, height);
    parallel_for(monitor(), y.extent(0) * pieces, static_cast<double>(y.size()) * n / 8, [&](Index task) {
      const Index entry = task / pieces;
      const Index first = task % pieces * height;
      const T one = 1;
      TENFOLD_CBLAS(T, strsm, dtrsm, ctrsm, ztrsm)
      (CblasRowMajor, CblasRight, CblasUpper, CblasNoTrans, CblasNonUnit,
       static_cast<int>(std::min(height, rows - first)), n, blas_scalar(one), triangle.data<T>() + entry * n * n, n,
       y.data<T>() + (entry * rows + first) * n, n);
    });
  });
}

Eigenpairs CpuBackend::eigh(const Tensor& gram) {
  const auto n = static_cast<int>(gram.extent(1));
  Eigenpairs result{allocate({gram.extent(0), n}, DType::float64), allocate(gram.shape(), gram.dtype())};
  const auto lapacks = claim(3 * gram.bytes() / gram.extent(0) * std::min<Index>(gram.extent(0), thread_count()));
  with_wide_type(gram.dtype(), [&]<typename T>(T) {
    for_each_matrix(monitor(), gram, 384, [&](Index entry) {
      const T* g = gram.data<T>() + entry * n * n;
      std::vector<T> work(g, g + Index{n} * n);
      double* values = result.values.data<double>() + entry * n;
      const auto solve = TENFOLD_LAPACK(T, dsyevd, zheevd);
      check(solve(LAPACK_COL_MAJOR, 'V', 'L', n, work.data(), n, values), "eigensolver", gram.bytes() / gram.extent(0));
      std::reverse(values, values + n);
      T* vectors = result.vectors.data<T>() + entry * n * n;
      for (Index i = 0; i < n; ++i) {
        for (Index j = 0; j < n; ++j) vectors[i * n + j] = conjugated(work[(n - 1 - j) * n + i]);
      }
    });
  });
  return result;
}

Tensor CpuBackend::invert(const Tensor& matrices) {
  const auto n = static_cast<int>(matrices.extent(1));
  Tensor result = allocate(matrices.shape(), matrices.dtype());
  copy(matrices, result);
  with_type(matrices.dtype(), [&]<typename T>(T) {
    for_each_matrix(monitor(), matrices, 384, [&](Index entry) {
      T* a = result.data<T>() + entry * n * n;
      if (n <= plainly_inverted) return invert_plainly(a, n);
      const std::vector<int> pivots = eliminate(a, n);
      std::vector<T> work(Index{n} * std::min(n, 64));
      const auto invert = TENFOLD_NATIVE_LAPACK(T, sgetri_work, dgetri_work, cgetri_work, zgetri_work);
      if (pivots.empty() ||
          invert(LAPACK_COL_MAJOR, n, a, n, pivots.data(), work.data(), static_cast<int>(work.size())) != 0)
        *a = std::numeric_limits<Real<T>>::infinity();
    });
  });
  return result;
}

bool CpuBackend::solves_faster(Index side, Index right_sides) const {
  return side > plainly_inverted && right_sides < 2 * side;
}

void CpuBackend::solve(const Tensor& matrices, const Tensor& rows) {
  const auto n = static_cast<int>(matrices.extent(1));
  const auto count = static_cast<int>(rows.extent(1));
  const auto copies =
      claim(matrices.bytes() / matrices.extent(0) * std::min<Index>(matrices.extent(0), thread_count()));
  with_type(matrices.dtype(), [&]<typename T>(T) {
    for_each_matrix(monitor(), matrices, 384, [&](Index entry) {
      std::vector<T> a(matrices.data<T>() + entry * n * n, matrices.data<T>() + (entry + 1) * n * n);
      T* b = rows.data<T>() + entry * count * n;
      const std::vector<int> pivots = eliminate(a.data(), n);
      if (pivots.empty()) return static_cast<void>(std::fill_n(b, Index{count} * n, HUGE_VALF));
      const auto substitute = TENFOLD_NATIVE_LAPACK(T, sgetrs_work, dgetrs_work, cgetrs_work, zgetrs_work);
      check(substitute(LAPACK_COL_MAJOR, 'T', n, count, a.data(), n, pivots.data(), b, n), "getrs");
    });
  });
}

SingularTriplets CpuBackend::svd(const Tensor& matrices) {
  const Index batch = matrices.extent(0);
  const auto m = static_cast<int>(matrices.extent(1));
  const auto n = static_cast<int>(matrices.extent(2));
  SingularTriplets result{allocate({batch, m, m}, matrices.dtype()), allocate({batch, m}, DType::float64),
                          allocate(matrices.shape(), matrices.dtype())};
  const auto lapacks = claim(6 * matrices.bytes() / batch * std::min<Index>(batch, thread_count()));
  with_type(matrices.dtype(), [&]<typename T>(T) {
    for_each_matrix(monitor(), matrices, 384, [&](Index entry) {
      const T* a = matrices.data<T>() + entry * m * n;
      T* u = result.u.data<T>() + entry * m * m;
      std::vector<Real<T>> values(m);
      Real<T>* s = values.data();
      T* vh = result.vh.data<T>() + entry * m * n;
      std::vector<T> work(a, a + Index{m} * n);
      int info = TENFOLD_NATIVE_LAPACK(T, sgesdd, dgesdd, cgesdd, zgesdd)(LAPACK_COL_MAJOR, 'S', n, m, work.data(), n,
                                                                          s, vh, n, u, m);
      if (info > 0) {  // divide and conquer can fail to converge where QR iteration does not
        std::copy_n(a, work.size(), work.begin());
        std::vector<Real<T>> unconverged(m);
        info = TENFOLD_NATIVE_LAPACK(T, sgesvd, dgesvd, cgesvd, zgesvd)(LAPACK_COL_MAJOR, 'S', 'S', n, m, work.data(),
                                                                        n, s, vh, n, u, m, unconverged.data());
      }
      check(info, "SVD", matrices.bytes() / batch);
      std::ranges::copy(values, result.s.data<double>() + entry * m);
    });
  });
  return result;
}

}  // namespace tenfold::cpu
