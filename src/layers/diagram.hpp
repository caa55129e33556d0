#pragma once

#include <string_view>
#include <vector>

#include "linalg/contract.hpp"
#include "linalg/contraction_order.hpp"
#include "tenfold/layers.hpp"

namespace tenfold::nn {

/// A layer and its input as a tensor network. Labels rise in the order: members, batch, ranks, output digits, input
/// digits. Each rank joins two cores and each input digit a core and the input, so a contraction keeps the labels that
/// occur once.
class Diagram {
 public:
  static constexpr Index members_label = 0;
  static constexpr Index batch_label = 1;

  /// Checks the cores and the input.
  Diagram(std::string_view caller, const Layer& layer, const Tensor& x);

  std::size_t core_count() const { return cores_.size(); }
  const Shape& extents() const { return extents_; }
  Index members() const { return extents_[members_label]; }
  Index batch() const { return extents_[batch_label]; }
  Shape output_shape() const;
  Shape bias_shape() const;

  /// Sets of labels, which never hold the members.
  const linalg::LabelSet& of_core(std::size_t core) const { return core_sets_[core]; }
  const linalg::LabelSet& inputs() const { return inputs_; }
  const linalg::LabelSet& outputs() const { return outputs_; }
  Shape sorted(const linalg::LabelSet& labels) const;
  double volume(const linalg::LabelSet& labels) const;

  /// Tensors shaped as a core, as contiguous rows of inputs or outputs, or as a contiguous bias, whose first label is
  /// the members.
  linalg::Labelled core(std::size_t index, const Tensor& tensor) const;
  linalg::Labelled rows(const Tensor& tensor, const linalg::LabelSet& digits) const;
  linalg::Labelled bias(const Tensor& tensor) const;

 private:
  linalg::Labelled digits_of(const Tensor& tensor, linalg::LabelSet set) const;

  bool has_members_;
  Shape extents_;

  /// A label for each mode of each core, or -1 for an outer rank.
  std::vector<Shape> cores_;
  std::vector<linalg::LabelSet> core_sets_;
  linalg::LabelSet inputs_, outputs_;
};

}  // namespace tenfold::nn
