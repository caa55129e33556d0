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

/// Multiplies a contiguous tensor in place.
inline void multiply_by(Call& call, const Tensor& tensor, double factor) {
  call->scale(tensor.reshaped({1, 1, -1}), call.write({factor}));
}

/// Of a contiguous tensor.
inline double squared_norm(Call& call, const Tensor& tensor) {
  return call.read(call->reduce(tensor.reshaped({1, -1}), Reduction::energy)).front();
}

/// A view of shape (stack, n).
inline Tensor diagonal(const Tensor& squares) {
  return squares.restrided({squares.extent(0), squares.extent(1)},
                           {squares.stride(0), squares.stride(1) + squares.stride(2)});
}

inline Tensor leading_columns(const Tensor& matrices, Index count) { return matrices.sliced(2, {.count = count}); }

/// A view of a complex tensor's real parts, or with `part` = 1 its imaginary ones.
inline Tensor real_parts(const Tensor& tensor, Index part = 0) {
  Shape strides = tensor.strides();
  for (Index& stride : strides) stride *= 2;
  const DType dtype = real_part(tensor.dtype());
  return {static_cast<std::byte*>(tensor.data()) + part * size_of(dtype),
          dtype,
          tensor.shape(),
          strides,
          tensor.device(),
          std::make_shared<Tensor>(tensor)};
}

inline Tensor imaginary_parts(const Tensor& tensor) { return real_parts(tensor, 1); }

/// A contiguous real vector's pairs, as complex numbers.
inline Tensor as_complex(const Tensor& parts) {
  return {parts.data(),   complex_of(parts.dtype()),      {parts.size() / 2}, {},
          parts.device(), std::make_shared<Tensor>(parts)};
}

/// Conjugates a contiguous tensor in place, and returns it.
inline Tensor conjugated(Call& call, Tensor tensor) {
  if (is_complex(tensor.dtype()))
    call->scale(real_parts(tensor).restrided({tensor.size(), 2, 1}, {}), call.write({1, -1}));
  return tensor;
}

inline Tensor identities(Call& call, Index count, Index size, DType dtype) {
  Tensor stack = call.zeros({count, size, size}, dtype);
  call->copy(call.write({1}).restrided({count, size}, {0, 0}), diagonal(is_complex(dtype) ? real_parts(stack) : stack));
  return stack;
}

inline Tensor random_matrices(Call& call, const Shape& shape, DType dtype) {
  Tensor result = call.zeros(shape, dtype);
  call->add_noise(result, 1, call.next_seed());
  return result;
}

}  // namespace tenfold::linalg
