#pragma once

#include <vector>

#include "sparse/entries.hpp"

namespace tenfold::sparse {

/// The order of the records by their rows in some modes.
struct Sorted {
  Sorted(Session& session, const Entries& entries, const Shape& modes);

  RawTensor numbers;

  /// For each row of the first mode, and one more, the number of records before it.
  std::vector<int> slice_starts;
};

/// The entries as balanced compressed sparse fibres (B-CSF), built on the working device.
class FibreIndex {
 public:
  struct Options {
    /// A slice with more entries is split evenly.
    Index longest_piece;

    /// Whether entries that differ only in the leaf make one fibre.
    bool joins_fibres = true;
  };

  /// Below the root, shorter modes come first, which makes fibres long.
  FibreIndex(Session& session, const Entries& entries, Index root, const Options& options);

  /// The mode of each level.
  const Shape& modes() const { return modes_; }

  const std::vector<int>& slice_starts() const { return slice_starts_; }

  /// `tables` are by mode.
  Sweep sweep(const std::vector<Tensor>& tables, int rank, bool skips_held_out) const;

  /// Over the last sweep.
  double squared_residuals(Session& session) const;

 private:
  void compress(Session& session, const Entries& entries, RawTensor numbers, bool joins_fibres);
  void balance(Session& session, Index longest_piece);

  template <typename T>
  T* keep(const RawTensor& memory) {
    return first_of<T>(memory_.emplace_back(memory));
  }

  Shape modes_;
  std::vector<int> slice_starts_;
  Sweep sweep_{};
  Tensor residual_norms_;
  std::vector<RawTensor> memory_;
};

}  // namespace tenfold::sparse
