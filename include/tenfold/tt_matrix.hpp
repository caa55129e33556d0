#pragma once

#include "tenfold/tt.hpp"

namespace tenfold::tt {

/// A matrix whose row and column indices are each split into d digits, the first the slowest. Mode k of its train runs
/// over the pairs of digits k, so a core of shape (r, rows · columns, r') is also one of (r, rows, columns, r').
class Matrix {
 public:
  Matrix(TensorTrain train, Shape row_shape, Shape col_shape);

  /// Sums, norms and rounding are those of the train.
  const TensorTrain& train() const { return train_; }

  const Shape& row_shape() const { return row_shape_; }
  const Shape& col_shape() const { return col_shape_; }

 private:
  TensorTrain train_;
  Shape row_shape_;
  Shape col_shape_;
};

/// Decomposes a matrix whose sides are the products of `row_shape` and `col_shape`.
Matrix decompose_matrix(const Tensor& w, const Shape& row_shape, const Shape& col_shape,
                        const TruncationOptions& options, const Context& context = {});

Tensor full(const Matrix& matrix, const Context& context = {});
Matrix transpose(const Matrix& matrix, const Context& context = {});
Matrix adjoint(const Matrix& matrix, const Context& context = {});

/// Exact products, whose ranks are those of the operands multiplied.
Matrix product(const Matrix& a, const Matrix& b, const Context& context = {});
TensorTrain product(const Matrix& a, const TensorTrain& x, const Context& context = {});

/// The product with a dense vector, or with the columns of a dense matrix.
Tensor product(const Matrix& a, const Tensor& x, const Context& context = {});

}  // namespace tenfold::tt
