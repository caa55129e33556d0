#pragma once

#include <optional>

#include "tenfold/tensor.hpp"

namespace tenfold {

/// out[m, j] = Σ_s left[m, s] · middle[m, j] · right[m, s]ᵀ, or Σ_s left[m, s]ᵀ · middle[m, j] · right[m, s] if
/// `transposed`: a sum of Kronecker products applied to a batch, or any of its gradients. Each tensor is (members,
/// count, rows, columns), and contiguous apart from an input's members, which may have a stride of 0.
struct Sandwich {
  Tensor left;
  Tensor middle;
  Tensor right;
  Tensor out;
  bool transposed = false;

  /// Added to each matrix of a member, as `Backend::add_to_rows` takes them.
  std::optional<Tensor> offsets{};
};

/// The sides of left and right, when not transposed.
struct SandwichShape {
  Index left_rows;
  Index left_columns;
  Index right_rows;
  Index right_columns;
};

}  // namespace tenfold
