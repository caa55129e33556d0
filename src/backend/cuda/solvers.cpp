// cuSOLVER reads a row-major matrix as its transpose, which for a Hermitian matrix is its conjugate.

#include <algorithm>
#include <climits>
#include <cmath>
#include <vector>

#include "backend/conventions.hpp"
#include "backend/cuda/cuda_backend.hpp"
#include "core/integer.hpp"

namespace tenfold::cuda {
namespace {

Tensor entry_of(const Tensor& stack, Index index) { return stack.sliced(0, {index, 1}); }

}  // namespace

template <typename Query, typename Run>
bool CudaBackend::run_solver(const char* action, Index count, const Query& query, const Run& run) {
  monitor().poll();
  std::size_t device_bytes = 0;
  std::size_t host_bytes = 0;
  check(query(&device_bytes, &host_bytes), action);
  const Tensor device_work = allocate({ceil_div(static_cast<Index>(device_bytes), 8)}, DType::float64);
  std::vector<std::byte> host_work(host_bytes);
  const Tensor device_infos = allocate({count}, DType::float32);  // any four-byte elements
  check(run(device_work.data(), device_bytes, host_work.data(), host_bytes, static_cast<int*>(device_infos.data())),
        action);
  std::vector<int> infos(count);
  download(device_infos, Tensor(infos.data(), DType::float32, {count}));
  return std::ranges::count(infos, 0) == count;
}

bool CudaBackend::all_finite(const Tensor& tensor) {
  double largest = 0;
  download(reduce(tensor.reshaped({1, -1}), Reduction::largest), Tensor::view(&largest, {1}));
  return std::isfinite(largest);
}

Index CudaBackend::jacobi_limit(DType dtype) const { return kernels::jacobi_limit(dtype, queue_); }

void CudaBackend::library_cholesky(const Tensor& gram, const Tensor& factor, double shift) {
  const Index n = gram.extent(1);
  const cudaDataType type = data_type(gram.dtype());
  auto* handle = toolbox_->solver(stream_);
  for (; shift <= 1; shift = next_cholesky_shift(shift)) {
    kernels::shift_diagonal(queue_, gram, factor, shift, true);
    const auto query = [&](auto... sizes) {
      return cusolverDnXpotrf_bufferSize(handle, nullptr, CUBLAS_FILL_MODE_LOWER, n, type, factor.data(), n, type,
                                         sizes...);
    };
    const auto run = [&](auto... work) {
      return cusolverDnXpotrf(handle, nullptr, CUBLAS_FILL_MODE_LOWER, n, type, factor.data(), n, type, work...);
    };
    if (run_solver("factorise", 1, query, run) && all_finite(factor)) return;
  }
  throw Error("a Gram matrix has no Cholesky factor");
}

Tensor CudaBackend::cholesky(const Tensor& gram, Triangle triangle, double shift) {
  const Index n = gram.extent(1);
  if (n <= kernels::cholesky_limit(gram.dtype()))
    return kernels::cholesky(queue_, gram, triangle, shift, Matrices(gram));
  // The bands are divided by way of an inverse, so a lone factor is more accurate from cuSOLVER.
  if (gram.extent(0) > 1 || triangle != Triangle::factor) return blocked_cholesky(gram, triangle, shift);
  Tensor result = allocate(gram.shape(), gram.dtype());
  library_cholesky(gram, result, shift);
  return result;
}

void CudaBackend::divide(const Tensor& y, const Tensor& triangle) {
  const Index batch = y.extent(0);
  const Index n = y.extent(2);
  const auto solve_with = [&]<typename T>(auto alone, auto batched, T one) {
    const auto with_problem = [&](auto routine, auto triangles, auto rows, auto... count) {
      check(routine(toolbox_->blas(stream_), CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_N,
                    CUBLAS_DIAG_NON_UNIT, n, y.extent(1), &one, triangles, n, rows, n, count...),
            "solve with a triangle");
    };
    if (batch == 1) return with_problem(alone, static_cast<const T*>(triangle.data()), static_cast<T*>(y.data()));
    std::vector<T*> places(2 * batch);
    for (Index entry = 0; entry < batch; ++entry) {
      places[entry] = static_cast<T*>(triangle.data()) + entry * n * n;
      places[batch + entry] = static_cast<T*>(y.data()) + entry * y.extent(1) * n;
    }
    const Tensor table = allocate({1, 2 * batch}, DType::float64);  // any eight-byte elements
    upload(Tensor(static_cast<void*>(places.data()), DType::float64, table.shape()), table, {});
    auto* const* first = static_cast<T* const*>(table.data());
    with_problem(batched, first, first + batch, batch);
  };
  is_complex(y.dtype()) ? solve_with(cublasZtrsm_64, cublasZtrsmBatched_64, cuDoubleComplex{1, 0})
                        : solve_with(cublasDtrsm_64, cublasDtrsmBatched_64, 1.0);
}

Tensor CudaBackend::invert(const Tensor& matrices) {
  return kernels::invert(queue_, matrices, [&](const Tensor& a, const Tensor& b, const Tensor& out) {
    product(a, b, out, {.accumulate = true, .precision = Precision::plain});
  });
}

// cuSOLVER takes a batch one by one, and is slow once a panel outgrows shared memory.
std::optional<QrFactors> CudaBackend::householder_qr(const Tensor& matrices, QrTask task) {
  const auto m = static_cast<int>(std::min<Index>(matrices.extent(1), INT_MAX));
  const Index n = matrices.extent(2);
  const bool faster = task.rounds > 2 || (!task.with_q && n > kernels::cholesky_limit(matrices.dtype()));
  if (!faster || matrices.extent(0) > 1 || m > 1024 || m < n || !is_wide(matrices.dtype())) return std::nullopt;

  const Tensor columns = allocate({1, n, m}, matrices.dtype());
  const Tensor r = allocate({1, n, n}, matrices.dtype());
  const Tensor factors = allocate({n}, matrices.dtype());
  const RawTensor info = allocate_raw({1}, sizeof(int));  // which would tell only of a wrong argument
  copy(transposed(matrices), columns);
  const auto run_with = [&]<typename T>(T /*element*/, auto query, auto routine, auto... sizes) {
    auto* handle = toolbox_->solver(stream_);
    auto* a = static_cast<T*>(columns.data());
    auto* tau = static_cast<T*>(factors.data());
    int count = 0;
    if constexpr (sizeof...(sizes) == 2) {
      check(query(handle, sizes..., a, m, &count), "factorise");
    } else {
      check(query(handle, sizes..., a, m, tau, &count), "factorise");
    }
    const Tensor work = allocate({count}, matrices.dtype());
    check(routine(handle, sizes..., a, m, tau, static_cast<T*>(work.data()), count, static_cast<int*>(info.data())),
          "factorise");
  };
  const bool complex = is_complex(matrices.dtype());
  const auto rank = static_cast<int>(n);
  complex ? run_with(cuDoubleComplex{}, cusolverDnZgeqrf_bufferSize, cusolverDnZgeqrf, m, rank)
          : run_with(0.0, cusolverDnDgeqrf_bufferSize, cusolverDnDgeqrf, m, rank);
  kernels::upper_triangle(queue_, Matrices(transposed(columns)), r);
  if (!task.with_q) return QrFactors{{}, r};
  complex ? run_with(cuDoubleComplex{}, cusolverDnZungqr_bufferSize, cusolverDnZungqr, m, rank, rank)
          : run_with(0.0, cusolverDnDorgqr_bufferSize, cusolverDnDorgqr, m, rank, rank);
  return QrFactors{transposed(columns), r};
}

Eigenpairs CudaBackend::eigh(const Tensor& gram) {
  const Index batch = gram.extent(0);
  const Index n = gram.extent(1);
  if (n <= jacobi_limit(gram.dtype())) return kernels::jacobi_eigh(queue_, gram);

  const Tensor work = allocate(gram.shape(), gram.dtype());
  const Tensor rising = allocate({batch, n}, DType::float64);
  copy(transposed(gram), work);
  const cudaDataType type = data_type(gram.dtype());
  auto* handle = toolbox_->solver(stream_);
  // A few large matrices are faster one by one. Otherwise the groups bound the solver's workspace.
  const Index group = batch <= 3 && n > 256 ? 1 : affordable((Index{1} << 25U) / (n * n), 8 * gram.bytes() / batch);
  bool solved = true;
  for (Index first = 0; first < batch && solved; first += group) {
    const Index count = std::min(group, batch - first);
    const auto with_problem = [&](auto routine, auto... rest) {
      return routine(handle, nullptr, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_LOWER, n, type,
                     entry_of(work, first).data(), n, CUDA_R_64F, entry_of(rising, first).data(), type, rest...);
    };
    const auto query = [&](auto... sizes) {
      return count == 1 ? with_problem(cusolverDnXsyevd_bufferSize, sizes...)
                        : with_problem(cusolverDnXsyevBatched_bufferSize, sizes..., count);
    };
    const auto run = [&](auto... space) {
      return count == 1 ? with_problem(cusolverDnXsyevd, space...)
                        : with_problem(cusolverDnXsyevBatched, space..., count);
    };
    solved = run_solver("find eigenvalues", count, query, run);
  }
  if (!solved || !all_finite(work)) {  // of a semidefinite matrix, the SVD is the same thing
    copy(gram, work);
    const SingularTriplets triplets = svd(work);
    return {triplets.s, triplets.u};
  }

  Eigenpairs result{allocate(rising.shape(), DType::float64), allocate(gram.shape(), gram.dtype())};
  const Range reversed{n - 1, n, -1};
  copy(rising.sliced(1, reversed), result.values);
  copy(transposed(work).sliced(2, reversed), result.vectors);
  return result;
}

void CudaBackend::qr_svd(const Tensor& matrix, const SingularTriplets& to) {
  const Index m = matrix.extent(1);
  const Index n = matrix.extent(2);
  const Tensor work = allocate(matrix.shape(), matrix.dtype());
  copy(matrix, work);
  const cudaDataType type = data_type(matrix.dtype());
  auto* handle = toolbox_->solver(stream_);
  const auto with_problem = [&](auto routine, auto... rest) {
    return routine(handle, nullptr, 'S', 'S', n, m, type, work.data(), n, CUDA_R_64F, to.s.data(), type, to.vh.data(),
                   n, type, to.u.data(), m, type, rest...);
  };
  const auto query = [&](auto... sizes) { return with_problem(cusolverDnXgesvd_bufferSize, sizes...); };
  const auto run = [&](auto... space) { return with_problem(cusolverDnXgesvd, space...); };
  if (!run_solver("find singular values", 1, query, run) || !all_finite(to.u) || !all_finite(to.vh)) {
    throw Error("cuSOLVER's SVD did not converge; try device='cpu'");
  }
}

SingularTriplets CudaBackend::svd(const Tensor& matrices) {
  const Index batch = matrices.extent(0);
  const Index m = matrices.extent(1);
  SingularTriplets result{allocate({batch, m, m}, matrices.dtype()), allocate({batch, m}, DType::float64),
                          allocate(matrices.shape(), matrices.dtype())};
  for (Index entry = 0; entry < batch; ++entry) {
    qr_svd(entry_of(matrices, entry),
           {entry_of(result.u, entry), entry_of(result.s, entry), entry_of(result.vh, entry)});
  }
  return result;
}

}  // namespace tenfold::cuda
