#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "backend/backend.hpp"

namespace tenfold {

/// A stack of matrices as plain numbers, cheap to copy into loops and kernels.
struct Matrices {
  Matrices() = default;

  /// A stack of one matrix gets a stride of 0, so that it serves every index.
  explicit Matrices(const Operand& operand)
      : data(static_cast<std::byte*>(operand.matrices.data())),
        dtype(operand.matrices.dtype()),
        conjugate(operand.conjugate && is_complex(dtype)),
        count(operand.matrices.extent(0)),
        rows(operand.matrices.extent(1)),
        columns(operand.matrices.extent(2)),
        stride(count == 1 ? 0 : operand.matrices.stride(0)),
        row_stride(operand.matrices.stride(1)),
        column_stride(operand.matrices.stride(2)) {
    // The stride of a unit extent is arbitrary; make it what BLAS expects.
    if (columns == 1) column_stride = row_stride == 1 ? rows : 1;
    if (rows == 1) row_stride = column_stride == 1 ? columns : 1;
  }

  /// One row-major matrix.
  template <typename T>
  Matrices(T* first, Index height, Index width, Index pitch)
      : data(reinterpret_cast<std::byte*>(first)),
        dtype(dtype_of<T>()),
        count(1),
        rows(height),
        columns(width),
        row_stride(pitch),
        column_stride(1) {}

  bool row_major() const { return column_stride == 1 && row_stride >= columns; }

  /// BLAS's leading dimension.
  Index pitch() const { return row_major() ? row_stride : column_stride; }

  /// Whether every contiguous line starts at a multiple of `bytes`.
  bool aligned_to(Index bytes) const {
    return (reinterpret_cast<std::uintptr_t>(data) | (pitch() | stride) * size_of(dtype)) % bytes == 0;
  }

  Matrices transposed() const {
    Matrices result = *this;
    std::swap(result.rows, result.columns);
    std::swap(result.row_stride, result.column_stride);
    return result;
  }

  Matrices adjoint() const {
    Matrices result = transposed();
    result.conjugate = !conjugate && is_complex(dtype);
    return result;
  }

  Matrices at(Index index) const { return block(index, 0, 0, rows, columns); }

  /// Some matrices of the stack.
  Matrices part(Index first, Index many) const {
    Matrices result = at(first);
    result.count = many;
    result.stride = many == 1 ? 0 : stride;
    return result;
  }

  /// Part of one matrix, cut off at its edges.
  Matrices block(Index index, Index row, Index column, Index height, Index width) const {
    Matrices result = *this;
    result.data += (index * stride + row * row_stride + column * column_stride) * size_of(dtype);
    result.count = 1;
    result.stride = 0;
    result.rows = std::min(height, rows - row);
    result.columns = std::min(width, columns - column);
    return result;
  }

  std::byte* data = nullptr;
  DType dtype = DType::float32;
  bool conjugate = false;
  Index count = 0;
  Index rows = 0;
  Index columns = 0;
  Index stride = 0;
  Index row_stride = 0;
  Index column_stride = 0;
};

}  // namespace tenfold
