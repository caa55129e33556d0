#pragma once

#include "backend/call.hpp"

namespace tenfold::linalg {

/// a · b, as a new stack in double precision.
inline Tensor multiply(Call& call, const Operand& a, const Operand& b) {
  const Index count = std::max(a.matrices.extent(0), b.matrices.extent(0));
  Tensor out = call->allocate({count, a.matrices.extent(1), b.matrices.extent(2)}, widened(a.matrices.dtype()));
  call->product(a, b, out, {});
  return out;
}

/// The matrix, of shape (1, m, n), applied to one mode of extent n of a contiguous tensor, in double precision.
inline Tensor mode_product(Call& call, const Tensor& tensor, Index mode, const Operand& matrix) {
  Shape shape = tensor.shape();
  const Index after = element_count({shape.begin() + mode + 1, shape.end()});
  const Tensor slabs = tensor.reshaped({-1, shape[mode], after});
  shape[mode] = matrix.matrices.extent(1);
  if (after > 1) return multiply(call, matrix, slabs).reshaped(shape);
  return multiply(call, slabs.reshaped({1, -1, slabs.extent(1)}), {transposed(matrix.matrices), matrix.conjugate})
      .reshaped(shape);
}

/// yᴴ y, in double precision.
inline Tensor column_gram(Call& call, const Tensor& y) {
  Tensor out = call->allocate({y.extent(0), y.extent(2), y.extent(2)}, widened(y.dtype()));
  call->product(adjoint(y), y, out, {.hermitian = true});
  return out;
}

/// A view of shape (stack, n).
inline Tensor diagonal(const Tensor& squares) {
  return squares.restrided({squares.extent(0), squares.extent(1)},
                           {squares.stride(0), squares.stride(1) + squares.stride(2)});
}

inline Tensor leading_columns(const Tensor& matrices, Index count) { return matrices.sliced(2, {.count = count}); }

inline Tensor identities(Call& call, Index count, Index size, DType dtype) {
  Tensor stack = call.zeros({count, size, size}, dtype);
  const Index parts = is_complex(dtype) ? 2 : 1;
  const Tensor real_diagonals(stack.data(), real_part(dtype), {count, size}, {size * size * parts, (size + 1) * parts},
                              stack.device());
  call->copy(call.write({1}).restrided({count, size}, {0, 0}), real_diagonals);
  return stack;
}

inline Tensor random_matrices(Call& call, const Shape& shape, DType dtype) {
  Tensor result = call.zeros(shape, dtype);
  call->add_noise(result, 1, call.next_seed());
  return result;
}

}  // namespace tenfold::linalg
