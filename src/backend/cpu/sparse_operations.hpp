#pragma once

#include "backend/backend.hpp"
#include "backend/sparse/operations.hpp"

namespace tenfold::cpu {

class SparseOperations final : public sparse::Operations {
 public:
  explicit SparseOperations(Backend& backend) : backend_(backend) {}

  void for_each(Index count, const sparse::Map& map) override;
  double sum(Index count, const sparse::Terms& terms) override;
  void prefix_sums(const RawTensor& numbers) override;
  void sort(RawTensor& keys, RawTensor& numbers, int bits) override;
  void solve_rows(const sparse::Sweep& sweep, const sparse::Penalty& penalty) override;
  int gradient_copies(Index table_bytes, Index entries, Index most_in_a_row) const override;
  void add_gradients(const sparse::Sweep& sweep, const sparse::Gradients& gradients, int batch, int batches) override;

 private:
  Backend& backend_;
};

}  // namespace tenfold::cpu
