#pragma once

#include "tenfold/context.hpp"
#include "tenfold/tensor.hpp"

namespace tenfold {

/// The axes of a permutation of `order` modes, with negative ones counted from the end. Throws if they are not one.
Shape normalized_axes(Index order, const Shape& axes);

/// A new row-major tensor whose mode `i` is mode `axes[i]` of `x`, which may have any strides.
RawTensor permute(const RawTensor& x, const Shape& axes, const Context& context = {});

/// The same into the caller's `out`, which must not overlap `x`. On a GPU the work is only queued on the
/// `cudaStream_t`, as a kernel is, so the memory must stay valid until the stream has run it.
void queue_permutation(const RawTensor& x, const Shape& axes, const RawTensor& out, void* stream = nullptr);

/// The same in the memory of `x`, which must be dense, in any order of modes. Older views of it keep their layout, and
/// so no longer hold `x`. A refusal, lack of memory or cancellation comes before the first write, or not at all.
RawTensor permute_inplace(const RawTensor& x, const Shape& axes, const Context& context = {});

inline Tensor permute(const Tensor& x, const Shape& axes, const Context& context = {}) {
  return {permute(x.raw(), axes, context), x.dtype()};
}

inline Tensor permute_inplace(const Tensor& x, const Shape& axes, const Context& context = {}) {
  return {permute_inplace(x.raw(), axes, context), x.dtype()};
}

}  // namespace tenfold
