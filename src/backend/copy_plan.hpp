#pragma once

#include <type_traits>

#include "core/integer.hpp"
#include "tenfold/raw_tensor.hpp"

namespace tenfold {

/// Every mode of a plan has an extent of 2 or more, and no device holds 2^48 elements.
constexpr int max_plan_modes = 48;

struct CopyOffsets {
  Index from;
  Index to;
};

/// One mode of a copy, with its stride on each side.
struct CopyMode {
  Divisor extent{};
  Index from = 0;
  Index to = 0;
};

/// A strided copy in its simplest form: unit modes are dropped, and modes that are adjacent on both sides are merged.
struct CopyPlan {
  /// Between tensors of one element size, the plan counts in the widest words that the layouts allow.
  CopyPlan(const RawTensor& source, const RawTensor& target);

  /// Where word number `index` lies, leaving out the modes before `first`.
  TENFOLD_HOST_DEVICE CopyOffsets offsets(Index index, int first = 0) const {
    CopyOffsets result{};
    for (int mode = first; mode < order; ++mode) {
      const Index digit = mode + 1 < order ? modes[mode].extent.split(index) : index;
      result.from += digit * modes[mode].from;
      result.to += digit * modes[mode].to;
    }
    return result;
  }

  /// Whether the source is densest along another mode than the target.
  bool transposes() const;

  /// Whether the modes lie in the same order on both sides.
  bool is_in_order() const;

  const void* from;
  void* to;

  /// The bytes of a word of the source, and the number of words.
  int word;
  Index count;

  /// Densest in the target first. There is always one.
  int order = 0;
  CopyMode modes[max_plan_modes];

 private:
  bool try_doubling_words();
};

/// Calls `body` with the bytes of a word as a constant.
template <int Bytes = 1, typename Body>
void with_word(int bytes, const Body& body) {
  if constexpr (Bytes < 16) {
    if (bytes != Bytes) return with_word<2 * Bytes>(bytes, body);
  }
  body(std::integral_constant<int, Bytes>{});
}

}  // namespace tenfold
