#pragma once

#include <optional>
#include <vector>

#include "layers/plan.hpp"
#include "linalg/contraction_queue.hpp"

namespace tenfold::nn {

/// Follows a plan for some of the members. Every tensor's first label is the members, and its second the batch if it
/// has one.
class Evaluation {
 public:
  using Labelled = linalg::Labelled;

  /// Merges the cores.
  Evaluation(Call& call, const Diagram& diagram, const Plan& plan, Precision precision, std::vector<Labelled> cores);

  void forward(const Labelled& x, const std::optional<Labelled>& bias, const Labelled& y);

  /// Where to write gradients.
  struct Wanted {
    std::optional<Labelled> input;
    std::vector<Labelled> cores;
    std::optional<Labelled> bias;
  };

  void backward(const Labelled& x, const Labelled& dy, Wanted wanted);

 private:
  /// Each writes the gradients of the factors, if there are any to write.
  void backward_in_turn(const Labelled& x, const Labelled& dy, const std::optional<Labelled>& dx,
                        const std::vector<Labelled>& factors);
  void backward_fused(const Labelled& x, const Labelled& dy, const std::optional<Labelled>& dx,
                      const std::vector<Labelled>& factors);

  /// Operands are read fastest along their terms: the ranks in the next step, and the outputs in a factor's gradient.
  enum class Fastest : std::uint8_t { ranks, outputs };

  /// The layout of what factor k makes of its input. What is left of that stays slowest.
  Shape labels_after(const Labelled& input, std::size_t k, Fastest fastest) const;

  /// The input and what the factors make of it, up to the last factor.
  std::vector<Labelled> intermediates(const Labelled& x, Fastest fastest);

  /// Room for the gradient of what factor k made of its input, in that result's memory unless the members shared it.
  Labelled gradient_in_place_of(const Labelled& result, const Labelled& input, std::size_t k);

  /// Views for `Backend::sandwiches`, of a factor and of rows whose features are these digits.
  Tensor stack_of_factor(const Labelled& factor) const;
  Tensor stack_of_rows(const Labelled& rows, const linalg::LabelSet& digits) const;

  /// The rows from `first` on that are taken at once.
  Labelled piece(const Labelled& rows, Index first);

  /// If `shared`, all members have one copy.
  Labelled allocate(Shape labels, bool shared = false);

  void enqueue(const Labelled& a, const Labelled& b, const Labelled& out);
  void contract(const Labelled& a, const Labelled& b, const Labelled& out);
  const Labelled& factor(std::size_t index) const { return values_[plan_.factors[index]]; }

  Call& call_;
  const Diagram& diagram_;
  const Plan& plan_;
  Precision precision_;
  DType dtype_;
  Shape extents_;
  std::vector<Labelled> values_;
  linalg::ContractionQueue queue_;
};

}  // namespace tenfold::nn
