#pragma once

#include "linalg/source.hpp"
#include "stream/store.hpp"

namespace tenfold::linalg {

/// The unfolding of a store along any of its modes, as one matrix that arrives a block of columns at a time.
/// The columns come as they lie in memory, which changes neither A Aᴴ nor what a projection does to each.
class StoredSource final : public Source {
 public:
  /// `rows` is the product of the `row_modes`' extents, unless the store is empty. Entries are multiplied by `factor`.
  StoredSource(stream::Store store, Shape row_modes, Index rows, double factor);

  /// From the slowest.
  const Shape& column_modes() const { return column_modes_; }

  /// Whether its blocks would cut across the store's chunks, and so read each several times.
  bool splits_chunks(Call& call) const;

 private:
  void read(Call& call, const Visitor& visit) override;

  stream::Tiling tiling(Call& call) const;

  /// The block as a matrix whose lines are contiguous, if its strides allow that.
  std::optional<Tensor> as_matrix(const Tensor& block) const;
  Tensor copied_matrix(Call& call, const Tensor& block) const;

  stream::Store store_;
  Shape row_modes_;
  Shape column_modes_;
  double factor_;

  /// Whether the fastest mode is among the rows.
  bool column_major_ = false;
};

}  // namespace tenfold::linalg
