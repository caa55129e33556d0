#pragma once

#include <vector>

#include "backend/call.hpp"

namespace tenfold::sparse {

/// A matrix on the host, about as wide as the rank. Sending such to a GPU would cost more than the arithmetic.
class SmallMatrix {
 public:
  SmallMatrix() = default;

  template <typename Entry>
  SmallMatrix(Index rows, Index columns, const Entry& entry) : rows_(rows), columns_(columns) {
    values_.reserve(rows * columns);
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < columns; ++j) values_.push_back(entry(i, j));
    }
  }

  /// A float64 matrix of the working device.
  static SmallMatrix read(Call& call, const Tensor& matrix);

  /// A stack of one matrix on the working device.
  Tensor write(Call& call, DType dtype = DType::float64) const;

  Index rows() const { return rows_; }
  Index columns() const { return columns_; }
  double operator()(Index i, Index j) const { return values_[i * columns_ + j]; }

  SmallMatrix transposed() const;
  SmallMatrix operator*(const SmallMatrix& other) const;

  /// Multiplies column j by values[j]^power.
  SmallMatrix scaled_columns(const std::vector<double>& values, double power) const;

  /// The square from (first, first) to the end.
  SmallMatrix trailing(Index first) const;
  SmallMatrix leading_columns(Index count) const;

  /// This one's rows, then the other's.
  SmallMatrix above(const SmallMatrix& other) const;

 private:
  Index rows_ = 0;
  Index columns_ = 0;
  std::vector<double> values_;
};

/// Of a positive semidefinite matrix. The values fall, and are raised so that none is lost in rounding or is zero.
struct SmallEigenpairs {
  explicit SmallEigenpairs(const SmallMatrix& matrix);

  std::vector<double> values;
  SmallMatrix vectors;
};

/// A basis V, in columns, with V Vᵀ = `whitened` and Vᵀ `diagonalized` V = diag(values), which fall.
struct JointBasis {
  JointBasis(const SmallMatrix& whitened, const SmallMatrix& diagonalized);

  std::vector<double> values;
  SmallMatrix vectors;
  SmallMatrix inverse;
};

}  // namespace tenfold::sparse
