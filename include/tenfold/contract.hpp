#pragma once

#include <string_view>
#include <vector>

#include "tenfold/context.hpp"
#include "tenfold/tensor.hpp"

namespace tenfold {

/// An einsum, such as "abc,cd->abd", of operands of one dtype and device and of any strides. The result is row-major.
Tensor contract(std::string_view equation, const std::vector<Tensor>& operands, const Context& context = {});

/// The shape of that result.
Shape contraction_shape(std::string_view equation, const std::vector<Tensor>& operands);

/// The same into the caller's row-major `out`, which must overlap no operand. On a GPU the work is only queued on the
/// `cudaStream_t`, as a kernel is, so the memory must stay valid until the stream has run it.
void queue_contraction(std::string_view equation, const std::vector<Tensor>& operands, const Tensor& out,
                       void* stream = nullptr);

/// A new matrix whose rows run over `modes`, in that order, and whose columns run over the other modes, in theirs.
Tensor unfold(const Tensor& x, const Shape& modes, const Context& context = {});

/// The tensor of the given shape whose unfolding over `modes` is the matrix.
Tensor fold(const Tensor& matrix, const Shape& modes, const Shape& shape, const Context& context = {});

}  // namespace tenfold
