#pragma once

#include <cstdint>

#include "core/integer.hpp"
#include "tenfold/tensor.hpp"

namespace tenfold {

/// A contraction of two tensors as a batch of matrix products, whose every index may run over several modes.
/// The operands are swapped if need be, so that there are no more columns than rows.
struct ContractionPlan {
  /// One number for each tensor, in elements.
  struct Offsets {
    Index a = 0;
    Index b = 0;
    Index out = 0;
  };

  using Member = Index Offsets::*;

  struct Mode {
    Divisor extent{};
    Offsets strides{};
  };

  /// The modes of one index, fastest first.
  struct Group {
    int first = 0;
    int count = 0;
    Index size = 1;

    /// The strides of the last mode, whose digit needs no division.
    Offsets slowest{};
  };

  /// Every mode has an extent of 2 or more, and a tensor has at most 2^58 entries.
  static constexpr int max_modes = 58;

  /// The views share one shape, and each has a stride of 0 along the modes that its tensor lacks. Those that the result
  /// lacks are summed. Its memory has no gaps, and its strides are not negative.
  ContractionPlan(const Tensor& left, const Tensor& right, const Tensor& result);

  TENFOLD_HOST_DEVICE Offsets offsets(const Group& group, Index index) const {
    Offsets sum;
    const auto add = [&](const Offsets& strides, Index digit) {
      sum = {sum.a + digit * strides.a, sum.b + digit * strides.b, sum.out + digit * strides.out};
    };
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int i = group.first; i < group.first + group.count - 1; ++i)
      add(modes[i].strides, modes[i].extent.split(index));
    add(group.slowest, index);
    return sum;
  }

  TENFOLD_HOST_DEVICE Mode fastest(const Group& group) const { return group.count == 0 ? Mode{} : modes[group.first]; }

  /// About how many cache lines of one tensor 32 consecutive indices touch.
  Index cache_lines(const Group& group, Member tensor) const;

  /// Whether an entrywise contraction reads `a` more densely along its terms than along its entries.
  bool runs_along_terms() const { return cache_lines(terms, &Offsets::a) < cache_lines(batch, &Offsets::a); }

  /// Whether the group's modes are one mode of this tensor.
  bool is_strided(const Group& group, Member tensor) const;

  /// Whether runs of `length` consecutive indices are contiguous in one tensor, and aligned to their size.
  bool has_runs(const Group& group, Member tensor, Index length) const;

  const void* a;
  const void* b;
  void* out;
  DType dtype;
  bool swapped = false;

  /// The matrices would be too small or too thin to tile, or nothing is summed, so all the result's modes are in
  /// `batch`.
  bool entrywise = false;

  Group batch, rows, columns, terms;
  Mode modes[max_modes];
};

}  // namespace tenfold
