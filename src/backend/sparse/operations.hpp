#pragma once

#include <variant>

#include "backend/sparse/index_maps.hpp"
#include "backend/sparse/row_solve.hpp"
#include "backend/sparse/table_maps.hpp"

namespace tenfold::sparse {

using Map = std::variant<Record, PackKey, FindSlice, Arrange, FindFibres, CompressFibres, StartTable, Descend,
                         Predict<float>, Predict<double>, Expand>;
using Terms = std::variant<Moment, Survey, SquaredError>;

/// A back end's operations on sparse tensors.
class Operations {
 public:
  Operations() = default;
  Operations(const Operations&) = delete;
  Operations& operator=(const Operations&) = delete;
  virtual ~Operations() = default;

  virtual void for_each(Index count, const Map& map) = 0;

  /// In a fixed order.
  virtual double sum(Index count, const Terms& terms) = 0;

  /// Replaces each of a vector of 32-bit integers by the sum of those before it.
  virtual void prefix_sums(const RawTensor& numbers) = 0;

  /// A stable sort of 32-bit keys by their low `bits`, with a number each. Either may be left in new memory.
  virtual void sort(RawTensor& keys, RawTensor& numbers, int bits) = 0;

  /// Solves for each row of the root's table, with the other tables fixed.
  virtual void solve_rows(const Sweep& sweep, const Penalty& penalty) = 0;

  /// How many copies of a level's gradients to keep, for a level below the root.
  virtual int gradient_copies(Index table_bytes, Index entries, Index most_in_a_row) const = 0;

  /// Adds Σ z e to the gradients of all levels, over the pieces whose number is `batch` modulo `batches`.
  virtual void add_gradients(const Sweep& sweep, const Gradients& gradients, int batch, int batches) = 0;
};

}  // namespace tenfold::sparse
