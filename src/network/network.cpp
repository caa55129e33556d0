#include "tenfold/network.hpp"

#include <algorithm>
#include <utility>

#include "core/text.hpp"

namespace tenfold {

Network::Network(std::string_view format, std::vector<Node> nodes, std::vector<Tensor> cores, Accuracy accuracy)
    : Factored(format, std::move(cores), accuracy), nodes_(std::move(nodes)) {
  require(this->cores().size() == nodes_.size(), format, ": the tree has ", nodes_.size(), " nodes, got ",
          this->cores().size(), " cores");
  shape_.resize(std::ranges::count(nodes_, Node::none, &Node::right));
  for (const Node& node : nodes_) {
    const std::size_t number = ranks_.size();
    const Tensor& core = this->cores()[number];
    require(core.order() == 3 && core.size() > 0, format, ": core ", number,
            " must have a shape of three extents, none of them 0, got ", core.shape());
    const Index left = node.left == Node::none ? 1 : ranks_[node.left];
    require(core.extent(0) == left, format, ": core ", number, " must have a left rank of ", left, ", got shape ",
            core.shape());
    if (node.right == Node::none) {
      shape_[node.mode] = core.extent(1);
    } else {
      require(core.extent(1) == ranks_[node.right], format, ": core ", number, " must have a middle rank of ",
              ranks_[node.right], ", got shape ", core.shape());
    }
    ranks_.push_back(core.extent(2));
  }
  require(ranks_.back() == 1, format, ": the last core must have a right rank of 1, got shape ",
          this->cores().back().shape());
  ranks_.pop_back();
}

Network Network::with_cores(std::vector<Tensor> cores, Accuracy accuracy) const {
  return {"Network", nodes_, std::move(cores), accuracy};
}

}  // namespace tenfold
