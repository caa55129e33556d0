#include "sparse/small_matrix.hpp"

#include <algorithm>
#include <cmath>

namespace tenfold::sparse {

SmallMatrix SmallMatrix::read(Call& call, const Tensor& matrix) {
  const std::vector<double> values = call.read(matrix);
  const Index columns = matrix.shape().back();
  return {matrix.size() / columns, columns, [&](Index i, Index j) { return values[i * columns + j]; }};
}

Tensor SmallMatrix::write(Call& call, DType dtype) const {
  const Tensor wide = call.write(values_).reshaped({1, rows_, columns_});
  return dtype == DType::float64 ? wide : call.copy(wide, dtype);
}

SmallMatrix SmallMatrix::transposed() const {
  return {columns_, rows_, [&](Index i, Index j) { return (*this)(j, i); }};
}

SmallMatrix SmallMatrix::operator*(const SmallMatrix& other) const {
  SmallMatrix result(rows_, other.columns_, [](Index, Index) { return 0.0; });
  for (Index i = 0; i < rows_; ++i) {
    for (Index k = 0; k < columns_; ++k) {
      const double factor = (*this)(i, k);
      for (Index j = 0; j < other.columns_; ++j) result.values_[i * other.columns_ + j] += factor * other(k, j);
    }
  }
  return result;
}

SmallMatrix SmallMatrix::scaled_columns(const std::vector<double>& values, double power) const {
  const SmallMatrix factors(1, columns_, [&](Index, Index j) { return std::pow(values[j], power); });
  return {rows_, columns_, [&](Index i, Index j) { return (*this)(i, j) * factors(0, j); }};
}

SmallMatrix SmallMatrix::trailing(Index first) const {
  return {rows_ - first, columns_ - first, [&](Index i, Index j) { return (*this)(first + i, first + j); }};
}

SmallMatrix SmallMatrix::leading_columns(Index count) const { return {rows_, count, *this}; }

SmallMatrix SmallMatrix::above(const SmallMatrix& other) const {
  return {rows_ + other.rows_, columns_,
          [&](Index i, Index j) { return i < rows_ ? (*this)(i, j) : other(i - rows_, j); }};
}

SmallEigenpairs::SmallEigenpairs(const SmallMatrix& matrix) {
  const Context context;
  Call host(context, Device::cpu());
  const Eigenpairs pairs = host->eigh(matrix.write(host));
  values = host.read(pairs.values);
  vectors = SmallMatrix::read(host, pairs.vectors);
  const double least = std::max(1e-14 * values[0], 1e-30);
  for (double& value : values) value = std::max(value, least);
}

JointBasis::JointBasis(const SmallMatrix& whitened, const SmallMatrix& diagonalized) {
  const SmallEigenpairs outer(whitened);
  const SmallMatrix root = outer.vectors.scaled_columns(outer.values, 0.5);
  const SmallEigenpairs inner(root.transposed() * diagonalized * root);
  values = inner.values;
  vectors = root * inner.vectors;
  inverse = (outer.vectors.scaled_columns(outer.values, -0.5) * inner.vectors).transposed();
}

}  // namespace tenfold::sparse
