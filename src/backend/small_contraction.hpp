#pragma once

#include <cstdint>

namespace tenfold {

/// A float32 contraction that takes less time than starting an operation does, in a form that is quick to fill in.
struct SmallContraction {
  static constexpr int max_modes = 8;
  static constexpr std::int64_t max_products = 1 << 21;
  static constexpr std::int64_t max_terms = 1 << 12;

  /// How many one operation takes.
  static constexpr int max_count = 16;

  /// An extent of 2 or more, and its stride in each tensor.
  struct Mode {
    int extent, a, b, out;
  };

  const float* a;
  const float* b;
  float* out;

  /// It may read the results of earlier stages.
  int stage;

  /// The first `kept` modes are the result's, and the rest are summed. Of each kind, the fastest is first.
  int kept, order;
  Mode modes[max_modes];
};

}  // namespace tenfold
