#include "layers/diagram.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "tenfold/ht.hpp"

namespace tenfold::nn {
namespace {

constexpr Index outer = -1;
constexpr Index first_rank = 2;

/// The labels of each core's modes. Ranks are numbered as the cores that they leave.
std::vector<Shape> core_labels(Format format, Index count, Index modes) {
  const Index first_output = first_rank + count - 1;
  const auto rank = [&](Index core) { return core < 0 || core == count - 1 ? outer : first_rank + core; };
  std::vector<Shape> labels;
  labels.reserve(count);
  if (format == Format::tt) {
    for (Index k = 0; k < count; ++k)
      labels.push_back({rank(k - 1), first_output + k, first_output + modes + k, rank(k)});
    return labels;
  }
  const ht::Tree tree = ht::Tree::balanced(modes);
  for (const Node& node : tree.nodes()) {
    const Index own = rank(std::ssize(labels));
    labels.push_back(node.mode == Node::none ? Shape{rank(node.left), rank(node.right), own}
                                             : Shape{first_output + node.mode, first_output + modes + node.mode, own});
  }
  return labels;
}

}  // namespace

Diagram::Diagram(std::string_view caller, const Layer& layer, const Tensor& x) : has_members_(x.order() == 3) {
  const Index count = std::ssize(layer.cores);
  const Index modes = layer.format == Format::tt ? count : (count + 1) / 2;
  require(modes >= 1 && modes <= max_modes, caller, ": a layer needs 1 to ", max_modes, " modes, got ", modes);
  require(layer.format == Format::tt || count % 2 == 1, caller, ": a tree has an odd number of cores, got ", count);
  require(x.order() == 2 || has_members_, caller, ": the input must have 2 or 3 modes, got shape ", x.shape());
  require_alike(caller, "core", layer.cores);
  require(x.dtype() == layer.cores.front().dtype(), caller, ": the input is ", name(x.dtype()), " but the cores are ",
          name(layer.cores.front().dtype()));
  require(x.device() == layer.cores.front().device(), caller, ": the input is on ", x.device().name(),
          " but the cores are on ", layer.cores.front().device().name());

  const Index skipped = has_members_ ? 1 : 0;
  cores_ = core_labels(layer.format, count, modes);
  core_sets_.resize(count);
  extents_.resize(first_rank + count - 1 + 2 * modes);
  extents_[members_label] = has_members_ ? x.extent(0) : 1;
  extents_[batch_label] = x.extent(skipped);
  for (Index k = 0; k < count; ++k) {
    const Shape& shape = layer.cores[k].shape();
    require(shape.size() == cores_[k].size() + skipped, caller, ": core ", k, " must have ", cores_[k].size() + skipped,
            " modes, got shape ", shape);
    require(!has_members_ || shape.front() == members(), caller, ": the input has ", members(), " members but core ", k,
            " has shape ", shape);
    for (std::size_t mode = 0; mode < cores_[k].size(); ++mode) {
      const Index label = cores_[k][mode];
      const Index extent = shape[mode + skipped];
      const Index needed = label == outer ? 1 : extents_[label];
      require(extent >= 1, caller, ": core ", k, " is empty, with shape ", shape);
      require(needed == 0 || extent == needed, caller, ": core ", k, " needs a rank of ", needed, " in mode ",
              mode + skipped, ", got shape ", shape);
      if (label == outer) continue;
      extents_[label] = extent;
      core_sets_[k].set(label);
    }
  }
  for (Index mode = 0; mode < modes; ++mode) {
    outputs_.set(extents_.size() - 2 * modes + mode);
    inputs_.set(extents_.size() - modes + mode);
  }
  const Index features = element_count({extents_.end() - modes, extents_.end()});
  require(x.shape().back() == features, caller, ": the layer takes ", features, " features, got ", x.shape().back());
}

Shape Diagram::bias_shape() const {
  const auto features = static_cast<Index>(std::min(volume(outputs_), 0x1p62));
  return has_members_ ? Shape{members(), features} : Shape{features};
}

Shape Diagram::output_shape() const {
  Shape shape = bias_shape();
  shape.insert(shape.end() - 1, batch());
  return shape;
}

Shape Diagram::sorted(const linalg::LabelSet& labels) const {
  Shape list;
  list.reserve(labels.count() + 2);
  for (Index label = 0; label < std::ssize(extents_); ++label) {
    if (labels[label]) list.push_back(label);
  }
  return list;
}

double Diagram::volume(const linalg::LabelSet& labels) const { return linalg::volume(labels, extents_); }

linalg::Labelled Diagram::core(std::size_t index, const Tensor& tensor) const {
  Shape labels{members_label};
  Shape shape{members()};
  Shape strides{has_members_ ? tensor.stride(0) : 0};
  Index mode = has_members_ ? 1 : 0;
  for (const Index label : cores_[index]) {
    if (label != outer) {
      labels.push_back(label);
      shape.push_back(tensor.extent(mode));
      strides.push_back(tensor.stride(mode));
    }
    ++mode;
  }
  return {tensor.restrided(std::move(shape), std::move(strides)), std::move(labels)};
}

linalg::Labelled Diagram::rows(const Tensor& tensor, const linalg::LabelSet& digits) const {
  return digits_of(tensor, digits | linalg::LabelSet().set(batch_label));
}

linalg::Labelled Diagram::bias(const Tensor& tensor) const { return digits_of(tensor, outputs_); }

linalg::Labelled Diagram::digits_of(const Tensor& tensor, linalg::LabelSet set) const {
  Shape labels = sorted(set.set(members_label));
  Shape shape(labels.size());
  Shape strides(labels.size());
  for (Index mode = std::ssize(labels) - 1, stride = 1; mode >= 0; stride *= shape[mode--]) {
    shape[mode] = extents_[labels[mode]];
    strides[mode] = stride;
  }
  if (has_members_) strides.front() = tensor.stride(0);
  return {tensor.restrided(std::move(shape), std::move(strides)), std::move(labels)};
}

}  // namespace tenfold::nn
