#pragma once

#include "backend/cuda/kernels/kernels.hpp"
#include "backend/sparse/operations.hpp"

namespace tenfold::cuda::kernels {

class SparseOperations final : public sparse::Operations {
 public:
  explicit SparseOperations(const Queue& queue) : queue_(queue) {}

  void for_each(Index count, const sparse::Map& map) override;
  double sum(Index count, const sparse::Terms& terms) override;
  void prefix_sums(const RawTensor& numbers) override;
  void sort(RawTensor& keys, RawTensor& numbers, int bits) override;
  void solve_rows(const sparse::Sweep& sweep, const sparse::Penalty& penalty) override;
  int gradient_copies(Index table_bytes, Index entries, Index most_in_a_row) const override;
  void add_gradients(const sparse::Sweep& sweep, const sparse::Gradients& gradients, int batch, int batches) override;

 private:
  const Queue& queue_;
};

}  // namespace tenfold::cuda::kernels
