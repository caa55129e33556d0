#pragma once

// Linear layers, y = x Wᵀ + bias, whose weight is a tensor train or a hierarchical Tucker tensor. Each call writes into
// the caller's row-major tensors, which must overlap no input. On a GPU the work is only queued on the stream, as a
// kernel is, so the memory must stay valid until the stream has run it.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tenfold/tensor.hpp"

namespace tenfold::nn {

constexpr Index max_modes = 16;

/// Input and output features are each split into d digits, the first the slowest.
enum class Format : std::uint8_t {
  /// d cores of shape (rank, out, in, next rank), with outer ranks of 1.
  tt,

  /// The 2d - 1 cores of `ht::Tree::balanced(d)`: (out, in, rank) at a leaf, and (left rank, right rank, rank)
  /// elsewhere. The root's rank is 1.
  ht
};

/// The input is (batch, in_features). If it is (members, batch, in_features), every other tensor has that leading
/// mode too, and each member is a layer of its own. A stride of 0 there shares an input or a parameter.
struct Layer {
  Format format;
  std::vector<Tensor> cores;
  std::optional<Tensor> bias{};
};

struct Options {
  /// Lets a GPU round float32 factors to 11 bits, as TF32 does.
  bool reduced_precision = false;

  /// A `cudaStream_t`.
  void* stream = nullptr;
};

/// What to compute of the derivatives of Σ output_gradient · y. Complex numbers are not conjugated.
struct Gradients {
  std::optional<Tensor> input{};

  /// One for each core, or none.
  std::vector<Tensor> cores{};
  std::optional<Tensor> bias{};
};

void queue_forward(const Layer& layer, const Tensor& x, const Tensor& y, const Options& options = {});

/// Needs nothing from the forward pass: what it would have kept is computed again.
void queue_backward(const Layer& layer, const Tensor& x, const Tensor& output_gradient, const Gradients& gradients,
                    const Options& options = {});

/// The order of contractions for this input, such as "x (0 1) (2 3)": x meets the merged cores 0 and 1, and then 2 and
/// 3. Brackets enclose steps that are fused.
std::string describe_plan(const Layer& layer, const Tensor& x, const Options& options = {});

}  // namespace tenfold::nn
