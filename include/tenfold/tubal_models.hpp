#pragma once

// Tensors of low tubal rank: compressed from all their entries, or fitted to some.

#include <cstdint>
#include <optional>
#include <vector>

#include "tenfold/input.hpp"
#include "tenfold/tubal.hpp"

namespace tenfold::tubal {

/// Each frequency's slice as a sum of outer products. A term is a row of m + n numbers: its column, then its row.
class Compressed {
 public:
  /// `ranks` count the terms of each stored frequency, whose rows follow each other in one of the two matrices.
  /// `real_terms` are those of the frequencies that are real: of a real tensor, 0 and, if k is even, k / 2.
  Compressed(Shape shape, DType dtype, Shape ranks, Tensor real_terms, Tensor complex_terms, Accuracy accuracy = {});

  const Shape& shape() const { return shape_; }
  const Shape& ranks() const { return ranks_; }
  const Tensor& real_terms() const { return real_terms_; }
  const Tensor& complex_terms() const { return complex_terms_; }
  DType dtype() const { return dtype_; }
  Device device() const { return real_terms_.device(); }
  double error() const { return accuracy_.error; }
  bool tol_met() const { return accuracy_.tol_met; }

  /// Bytes of the full tensor per byte of the terms.
  double compression() const;

 private:
  Shape shape_;
  DType dtype_;
  Shape ranks_;
  Tensor real_terms_;
  Tensor complex_terms_;
  Accuracy accuracy_;
};

/// Under `tol`, every frequency keeps its singular values above one threshold. Needs `tol`, `max_rank` or both.
Compressed compress(const Input& a, const TruncationOptions& options, const Context& context = {});

Tensor full(const Compressed& x, const Context& context = {});

/// A dense part, by one range per mode. It costs the whole length of the tubes that it touches.
Tensor slice(const Compressed& x, const std::vector<Range>& ranges, const Context& context = {});

struct CompletionOptions {
  /// The tubal rank; by default, chosen on held-out entries.
  std::optional<Index> rank{};

  Index max_iterations = 500;
  std::uint64_t seed = 0;
};

struct Completion {
  /// Its `error()` is the relative error on the observed entries.
  Compressed model;

  /// The same error after each iteration.
  std::vector<double> history;

  /// On entries that the fit had not yet seen, which estimates the error on the missing ones. NaN if there were too
  /// few.
  double held_out_error;

  /// False if `max_iterations` ended the fit.
  bool converged;

  /// The horizontal and the lateral slices that have fewer observations than unknowns.
  Shape undetermined_rows;
  Shape undetermined_columns;
};

/// Fits a tensor of low tubal rank to the entries that are not NaN.
Completion complete(const Tensor& a, const CompletionOptions& options = {}, const Context& context = {});

}  // namespace tenfold::tubal
