#pragma once

#include <optional>
#include <string_view>

#include "tenfold/accuracy.hpp"

namespace tenfold::linalg {

/// What one truncation must respect. Here and in the engine, a "share" is a squared norm relative to the matrix's.
struct Limits {
  Index max_rank;

  /// The share that may be discarded.
  std::optional<double> share;

  /// Of the caller's dtype: errors of a few of these need not be told from zero.
  double epsilon;

  /// Above 1, unconverged vectors may use only that fraction of the contract's 1%, leaving the rest to a sketch.
  double slack_weight = 1;

  /// Whether the loss will be measured afterwards. A rank that `share` decides then needs only a bound on it.
  bool measured_later = false;

  /// Whether a matrix of this shape keeps every row, whatever it holds.
  bool keeps_all(Index rows, Index columns) const {
    return rows == 1 || (!share && rows <= max_rank && rows <= columns);
  }
};

/// The share that a truncation discards, and a bound on it that allows for how it was measured.
struct Loss {
  double estimate = 0;
  double bound = 0;
};

/// Divides `tol` among a known number of truncations, and passes on what each leaves unused.
/// The losses of nested projections are orthogonal, so their squares add.
class Budget {
 public:
  /// Checks the options; `caller` names the public function in errors.
  Budget(std::string_view caller, const TruncationOptions& options, DType dtype, Index truncations);

  Limits next() const;

  /// Records the next `truncations`, whose loss is a share of what the earlier ones kept.
  void spend(Loss loss, Index truncations = 1);

  Accuracy accuracy() const;

 private:
  TruncationOptions options_;
  double epsilon_;
  Index truncations_;
  Index remaining_;
  double allowed_ = 0;
  Loss lost_;
};

/// For the functions that make no sense without a limit.
void require_limit(std::string_view caller, const TruncationOptions& options);

}  // namespace tenfold::linalg
