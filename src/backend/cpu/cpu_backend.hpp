#pragma once

#include "backend/backend.hpp"

namespace tenfold::cpu {

/// OpenMP over tiles and batches, with OpenBLAS and LAPACK inside each.
class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(Monitor& monitor) : Backend(Device::cpu(), monitor) {}

  Index capacity() const override;
  Index available() const override;
  std::unique_ptr<blocks::Operations> block_operations() override;
  std::unique_ptr<sparse::Operations> sparse_operations() override;
  void synchronize() override {}
  void upload(const RawTensor& host, const RawTensor& to, const Arrival& arrived) override;
  void stream(Index blocks, Index bytes, const Fill& fill, const Use& use) override;
  void download(const RawTensor& from, const RawTensor& host) override { copy_raw(from, host); }
  void copy_raw(const RawTensor& from, const RawTensor& to) override;
  TileMemory tile_memory(Overlap overlap) const override;
  Index tiles_held(const TilePlan& plan, Index scratch_bytes) override;
  void move_tiles(const TilePlan& plan, const RawTensor& scratch) override;
  void move_vectors(const CyclePlan& plan) override;
  void zero(const RawTensor& tensor) override;
  void add_noise(const Tensor& tensor, double amplitude, std::uint64_t seed) override;
  void scale(const Tensor& stack, const Tensor& factors) override;
  Tensor raise(const Tensor& values, Power power, double floor) override;
  Tensor reduce(const Tensor& tensor, Reduction reduction) override;
  Tensor reduce_each(const std::vector<Tensor>& tensors, Reduction reduction) override;
  void product(const Operand& a, const Operand& b, const Tensor& out, const ProductOptions& options) override;
  void contract(const ContractionPlan& plan, Precision precision) override;
  void sandwiches(const std::vector<Sandwich>& sums, Precision precision) override;
  double sandwich_seconds(const SandwichShape& shape, DType dtype, Precision precision) const override;
  Tensor look_up(const Tensor& core, const Tensor& indices, const Tensor& weights) override;
  Tensor leading_exponents(const ScaledCore& core) override;
  Tensor rescale(const ScaledCore& core, const Tensor& exponents) override;
  std::optional<QrFactors> householder_qr(const Tensor& matrices, QrTask task) override;
  void add(const Tensor& from, const Tensor& to, double factor) override;
  void add_to_rows(const Tensor& offsets, const Tensor& rows) override;
  Tensor one(DType dtype) const override;
  Tensor observe(const Tensor& model, const Tensor& data, const Observation& observation) override;
  void fourier(const Tensor& tubes, const Tensor& slices, Direction direction, const Tensor& factors) override;
  Tensor invert(const Tensor& matrices) override;
  bool solves_faster(Index side, Index right_sides) const override;
  void solve(const Tensor& matrices, const Tensor& rows) override;
  Traits traits() const override;
  Rates rates(DType dtype, Precision precision) const override;
  void sketch(const Tensor& block, const Tensor& out, const Tensor& energy, const SketchOptions& options) override;
  Tensor amplification(const Tensor& gram, const Tensor& inverse) override;
  Tensor cholesky(const Tensor& gram, Triangle triangle, double shift) override;
  void divide(const Tensor& y, const Tensor& triangle) override;
  Eigenpairs eigh(const Tensor& gram) override;
  Index jacobi_limit(DType /*dtype*/) const override { return 0; }
  SingularTriplets svd(const Tensor& matrices) override;

 private:
  void require_possible(Index bytes) const;
  std::shared_ptr<void> allocate_pooled(Index bytes) override;
  std::shared_ptr<void> allocate_exactly(Index bytes) override;
  Index footprint(Index bytes) const override;
  void convert(const Tensor& from, const Tensor& to) override;
};

}  // namespace tenfold::cpu
