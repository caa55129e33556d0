#pragma once

// What the engine's methods need of memory, and of a link that the data must cross for each pass.

#include <algorithm>
#include <cmath>

#include "backend/call.hpp"

namespace tenfold::linalg {

/// The most rows for which there is room for this many Gram matrices, by default one and the work of its eigensolver.
inline Index most_gram_rows(Call& call, DType dtype, Index copies = 7) {
  return static_cast<Index>(std::sqrt(std::max<Index>(0, call.spare_bytes() / copies / size_of(widened(dtype)))));
}

/// The most rows whose Gram matrix is formed as fast as a stream arrives.
inline Index free_gram_rows(Call& call, DType dtype) {
  const auto bytes = static_cast<double>(size_of(dtype));
  return static_cast<Index>(call->traits().streamed_flops_per_byte * bytes / (is_complex(dtype) ? 4 : 1));
}

/// The most rows that small modes are fused into. A tight budget solves on their Gram matrix twice.
inline Index most_fused_rows(Call& call, DType dtype) { return std::min<Index>(2048, most_gram_rows(call, dtype, 16)); }

/// The most columns that a sketch has room for.
inline Index widest_sketch(Call& call, Index rows, DType dtype) {
  return std::max<Index>(32, call.spare_bytes() / 3 / (rows * size_of(dtype)) / 32 * 32);
}

}  // namespace tenfold::linalg
