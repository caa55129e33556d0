// Householder QR of column-major matrices. With the compact WY form, a large one's panels and Q are all matrix
// products. A small one takes less time in plain loops than LAPACK takes to call BLAS.

#include <algorithm>
#include <climits>
#include <vector>

#include "backend/cpu/blas.hpp"
#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/lapack.hpp"

namespace tenfold::cpu {
namespace {

/// x ← x - factor · v (vᴴ x) for `Count` columns x, `pitch` parts apart. Complex columns are taken as real ones: with
/// `turned` = i v, the parts of vᴴ x are dot products with v and with `turned`, so no loop needs a shuffle.
template <int Count, typename T, typename R = Real<T>>
inline void reflect_some(const R* v, const R* turned, Index length, T factor, R* x, Index pitch) {
  using V __attribute__((vector_size(32), aligned(sizeof(R)), may_alias)) = R;
  constexpr Index lanes = sizeof(V) / sizeof(R);
  const Index whole = length / lanes * lanes;
  V sums[Count][2] = {};
  for (Index i = 0; i < whole; i += lanes) {
    for (int c = 0; c < Count; ++c) {
      const V part = *reinterpret_cast<const V*>(x + c * pitch + i);
      sums[c][0] += part * *reinterpret_cast<const V*>(v + i);
      if constexpr (complex_type<T>) sums[c][1] += part * *reinterpret_cast<const V*>(turned + i);
    }
  }
  T steps[Count];
  for (int c = 0; c < Count; ++c) {
    R parts[2] = {};
    for (int k = 0; k < parts_of<T>; ++k) {
      for (Index lane = 0; whole > 0 && lane < lanes; ++lane) parts[k] += sums[c][k][lane];
      for (Index i = whole; i < length; ++i) parts[k] += x[c * pitch + i] * (k == 0 ? v : turned)[i];
    }
    T overlap = parts[0];
    if constexpr (complex_type<T>) overlap.imag(parts[1]);
    steps[c] = times(factor, overlap);
  }
  for (Index i = 0; i < whole; i += lanes) {
    const V own = *reinterpret_cast<const V*>(v + i);
    const V other = *reinterpret_cast<const V*>(turned + i);
    for (int c = 0; c < Count; ++c) {
      V part = *reinterpret_cast<const V*>(x + c * pitch + i) - std::real(steps[c]) * own;
      if constexpr (complex_type<T>) part -= std::imag(steps[c]) * other;
      *reinterpret_cast<V*>(x + c * pitch + i) = part;
    }
  }
  for (Index i = whole; i < length; ++i) {
    for (int c = 0; c < Count; ++c) x[c * pitch + i] -= std::real(steps[c]) * v[i] + std::imag(steps[c]) * turned[i];
  }
}

/// The same for any number of columns. `v` starts with a 1 that is not stored, and `work` holds two such vectors.
template <typename T>
TENFOLD_VECTORISED __attribute__((flatten)) void reflect(const T* v, Index length, T factor, T* columns, Index count,
                                                         Index pitch, T* work) {
  std::copy_n(v, length, work);
  *work = 1;
  T* turned = complex_type<T> ? work + length : work;
  if constexpr (complex_type<T>) {
    for (Index i = 0; i < length; ++i) turned[i] = {-work[i].imag(), work[i].real()};
  }
  const auto parts = [](T* entries) { return reinterpret_cast<Real<T>*>(entries); };
  const auto reflect_in = [&]<int Count>(std::integral_constant<int, Count>) {
    for (; count >= Count; count -= Count, columns += Count * pitch)
      reflect_some<Count>(parts(work), parts(turned), length * parts_of<T>, factor, parts(columns),
                          pitch * parts_of<T>);
  };
  reflect_in(std::integral_constant<int, 4>{});
  reflect_in(std::integral_constant<int, 1>{});
}

/// As LAPACK's larfg, which is slow for the care that only a column of extreme size needs. Returns τ.
template <typename T>
T make_reflection(T* x, Index length) {
  const double below = energy_of(x + 1, length - 1);
  T factor = 0;
  if (!(below > 1e-30 && below < 1e30)) {
    TENFOLD_NATIVE_LAPACK(T, slarfg_work, dlarfg_work, clarfg_work, zlarfg_work)(static_cast<int>(length), x, x + 1, 1,
                                                                                 &factor);
    return factor;
  }
  const Wide<T> first = *x;
  const double image = -std::copysign(std::sqrt(std::norm(first) + below), std::real(first));
  const auto scale = static_cast<T>(conjugated(first - image) / std::norm(first - image));
  for (Index i = 1; i < length; ++i) x[i] = times(scale, x[i]);
  *x = static_cast<Real<T>>(image);
  return static_cast<T>((image - first) / image);
}

/// The reflections H = I - τ v vᴴ of one matrix, in LAPACK's form, a `panel` of them at a time.
template <typename T>
class Reflections {
 public:
  /// Leaves R on and above the diagonal of `a`.
  Reflections(T* a, int m, int n)
      : m_(m),
        rank_(std::min(m, n)),
        panel_(suits_loops(m, n) ? 1 : std::min(rank_, rank_ > 256 ? 64 : 32)),
        factors_(Index{panel_} * rank_),
        work_(panel_ == 1 ? Index{2} * m : Index{panel_} * n) {
    if (panel_ > 1) {
      check(TENFOLD_NATIVE_LAPACK(T, sgeqrt_work, dgeqrt_work, cgeqrt_work, zgeqrt_work)(
                LAPACK_COL_MAJOR, m, n, panel_, a, m, factors_.data(), panel_, work_.data()),
            "QR");
    }
    for (Index k = 0; panel_ == 1 && k < rank_; ++k) {
      T* v = a + k * m + k;
      factors_[k] = make_reflection(v, m - k);
      reflect(v, m - k, conjugated(factors_[k]), v + m, n - k - 1, m, work_.data());
    }
    vectors_.assign(a, a + Index{m} * rank_);
  }

  /// Multiplies a diagonal matrix by Q, from the last panel back, where each touches only its own corner.
  void apply(T* diagonal) {
    for (int first = (rank_ - 1) / panel_ * panel_; first >= 0; first -= panel_) {
      const Index corner = Index{first} * m_ + first;
      const int count = std::min(panel_, rank_ - first);
      if (panel_ == 1) {
        reflect(&vectors_[corner], m_ - first, factors_[first], diagonal + corner, rank_ - first, m_, work_.data());
        continue;
      }
      check(TENFOLD_NATIVE_LAPACK(T, sgemqrt_work, dgemqrt_work, cgemqrt_work, zgemqrt_work)(
                LAPACK_COL_MAJOR, 'L', 'N', m_ - first, rank_ - first, count, count, &vectors_[corner], m_,
                &factors_[Index{first} * panel_], panel_, diagonal + corner, m_, work_.data()),
            "QR");
    }
  }

 private:
  /// Plain loops need the matrix in cache, and columns that fill their vectors but whose sums round little.
  static bool suits_loops(Index m, Index n) {
    return std::min(m, n) <= 96 && m <= 4096 && m * n * Index{sizeof(T)} <= (m < 16 ? 1 << 15 : 1 << 20);
  }

  int m_, rank_, panel_;
  std::vector<T> factors_, work_, vectors_;
};

}  // namespace

std::optional<QrFactors> CpuBackend::householder_qr(const Tensor& matrices, QrTask task) {
  const Index batch = matrices.extent(0);
  const Index m = matrices.extent(1);
  const Index n = matrices.extent(2);
  // Cholesky QR is all large products, which threads can share, but it needs double precision.
  const bool faster = batch > 1 || !is_wide(matrices.dtype()) || m <= 4 * n ||
                      matrices.bytes() <= Index{task.rounds > 2 ? 1024 : 256} << 10U;
  if (!faster || m > INT_MAX / 64) return std::nullopt;
  const Index rank = std::min(m, n);
  const Tensor columns = allocate({batch, n, m}, matrices.dtype());
  copy(transposed(matrices), columns);
  const Tensor r = allocate({batch, rank, n}, matrices.dtype());
  with_type(matrices.dtype(), [&]<typename T>(T) {
    for_each_matrix(monitor(), r, 384, [&](Index entry) {
      T* a = columns.data<T>() + entry * m * n;
      Reflections<T> reflections(a, static_cast<int>(m), static_cast<int>(n));
      T* triangle = r.data<T>() + entry * rank * n;
      std::vector<Real<T>> signs(rank);
      for (Index i = 0; i < rank; ++i) {
        signs[i] = std::real(a[i * m + i]) < 0 ? -1 : 1;
        for (Index j = 0; j < n; ++j) triangle[i * n + j] = j < i ? T{} : signs[i] * a[j * m + i];
      }
      if (!task.with_q) return;
      std::fill_n(a, m * rank, T{});
      for (Index i = 0; i < rank; ++i) a[i * m + i] = signs[i];
      reflections.apply(a);
    });
  });
  return QrFactors{transposed(columns.sliced(1, {.count = rank})), r};
}

}  // namespace tenfold::cpu
