#pragma once

#include <atomic>
#include <memory>

#include "backend/backend.hpp"
#include "backend/cuda/gpu.hpp"
#include "backend/cuda/kernels/kernels.hpp"

namespace tenfold::cuda {

/// Our kernels for skinny products and small solves; cuBLAS, cuSOLVER and cuFFT for large ones.
class CudaBackend final : public Backend {
 public:
  CudaBackend(Device device, void* stream, Monitor& monitor);
  ~CudaBackend() override;

  Index capacity() const override { return gpu_.total_memory(); }
  Index available() const override;
  std::unique_ptr<blocks::Operations> block_operations() override;
  std::unique_ptr<sparse::Operations> sparse_operations() override;
  RawTensor allocate_tightly(Index bytes) override;
  void synchronize() override;
  void leave_running() override;
  void upload(const RawTensor& host, const RawTensor& to, const Arrival& arrived) override;
  void stream(Index blocks, Index bytes, const Fill& fill, const Use& use) override;
  void download(const RawTensor& from, const RawTensor& host) override;
  void copy_raw(const RawTensor& from, const RawTensor& to) override;
  void copy_each(const std::vector<Tensor>& from, const std::vector<Tensor>& to) override;
  TileMemory tile_memory(Overlap overlap) const override;
  Index tiles_held(const TilePlan& plan, Index scratch_bytes) override;
  void move_tiles(const TilePlan& plan, const RawTensor& scratch) override;
  void move_vectors(const CyclePlan& plan) override;
  void prepare(const CyclePlan& plan) override;
  void zero(const RawTensor& tensor) override;
  void add_noise(const Tensor& tensor, double amplitude, std::uint64_t seed) override;
  void scale(const Tensor& stack, const Tensor& factors) override;
  Tensor raise(const Tensor& values, Power power, double floor) override;
  Tensor reduce(const Tensor& tensor, Reduction reduction) override;
  Tensor reduce_each(const std::vector<Tensor>& tensors, Reduction reduction) override;
  void product(const Operand& a, const Operand& b, const Tensor& out, const ProductOptions& options) override;
  void contract(const ContractionPlan& plan, Precision precision) override;
  void contract_small(const std::vector<SmallContraction>& contractions) override;
  void sandwiches(const std::vector<Sandwich>& sums, Precision precision) override;
  double sandwich_seconds(const SandwichShape& shape, DType dtype, Precision precision) const override;
  Tensor look_up(const Tensor& core, const Tensor& indices, const Tensor& weights) override;
  Tensor leading_exponents(const ScaledCore& core) override;
  Tensor rescale(const ScaledCore& core, const Tensor& exponents) override;
  void add(const Tensor& from, const Tensor& to, double factor) override;
  void add_to_rows(const Tensor& offsets, const Tensor& rows) override;
  Tensor one(DType dtype) const override;
  Tensor observe(const Tensor& model, const Tensor& data, const Observation& observation) override;
  void fourier(const Tensor& tubes, const Tensor& slices, Direction direction, const Tensor& factors) override;
  Tensor invert(const Tensor& matrices) override;
  Traits traits() const override;
  Rates rates(DType dtype, Precision precision) const override;
  void sketch(const Tensor& block, const Tensor& out, const Tensor& energy, const SketchOptions& options) override;
  Tensor amplification(const Tensor& gram, const Tensor& inverse) override;
  Tensor cholesky(const Tensor& gram, Triangle triangle, double shift) override;
  void divide(const Tensor& y, const Tensor& triangle) override;
  std::optional<QrFactors> householder_qr(const Tensor& matrices, QrTask task) override;
  Eigenpairs eigh(const Tensor& gram) override;
  Index jacobi_limit(DType dtype) const override;
  SingularTriplets svd(const Tensor& matrices) override;

 private:
  class BlockOperations;

  std::shared_ptr<void> allocate_pooled(Index bytes) override;
  std::shared_ptr<void> allocate_exactly(Index bytes) override;
  Index footprint(Index bytes) const override;
  void convert(const Tensor& from, const Tensor& to) override;

  /// The toolbox's ring, with buffers of at least `block_bytes` and of `bytes`.
  Staging& staging(Index bytes = 0);

  /// Of one dtype, with a row-major `out` and no conjugate that is not also transposed.
  void cublas_product(const Matrices& a, const Matrices& b, const Matrices& out, std::complex<double> scale,
                      bool accumulate);

  /// Runs the product through cuBLAS if that can do it.
  bool try_cublas(const Matrices& a, const Matrices& b, const Matrices& out, const ProductOptions& options);
  bool try_cublas(const ContractionPlan& plan);

  bool multiplies_halves(DType dtype, Precision precision) const;

  /// Runs a cuSOLVER routine as query(&device_bytes, &host_bytes), then run(device, bytes, host, bytes, info).
  /// Returns whether all `count` infos are zero.
  template <typename Query, typename Run>
  bool run_solver(const char* action, Index count, const Query& query, const Run& run);

  /// The SVD of one matrix.
  void qr_svd(const Tensor& matrix, const SingularTriplets& to);

  /// Runs a large complex64 product as a real one of twice the size, which can be split.
  bool try_real_form(const Matrices& a, const Matrices& b, const Matrices& out, const ProductOptions& options);

  void dense_fourier(const Tensor& tubes, const Tensor& slices, Direction direction, const Tensor& factors);
  void library_fourier(const Tensor& tubes, const Tensor& slices, Direction direction, const Tensor& factors);

  Tensor blocked_cholesky(const Tensor& gram, Triangle triangle, double shift);
  void library_cholesky(const Tensor& gram, const Tensor& factor, double shift);
  bool all_finite(const Tensor& tensor);

  CurrentDevice current_;
  Gpu& gpu_;
  cudaStream_t stream_;
  std::unique_ptr<Toolbox> toolbox_;
  kernels::Queue queue_;
  std::shared_ptr<void> staging_claim_;
  Index staging_bytes_ = 0;

  /// A buffer of the ring that a download can take without waiting for the next block of a stream.
  Index idle_slot_ = 0;

  bool waits_ = true;
  bool drew_from_pool_ = false;

  /// Whether the stream is being recorded into a graph, which must own its memory and cannot wait for other work.
  bool recorded_;

  /// Whether the call is still running, and so whether its stream still orders every use of its memory.
  std::shared_ptr<std::atomic<bool>> running_ = std::make_shared<std::atomic<bool>>(true);
};

}  // namespace tenfold::cuda
