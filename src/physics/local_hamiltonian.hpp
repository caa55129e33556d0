#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "physics/environment.hpp"

namespace tenfold::physics {

/// The whole operator on θ, (1, d · behind, d' · ahead): the sum of P θ Qᵀ over the channels of the bond in its middle.
///
/// Where P or Q is simple, a pair of their blocks is one product, which goes straight to the result. Between nearest
/// neighbours that is always so. Other channels take two stages.
class LocalHamiltonian {
 public:
  /// Adds sums to a stage, which must run after those that form both sides, and before the operator is used.
  LocalHamiltonian(Call& call, const Enlarged& behind, const Enlarged& ahead, const Tensor& theta,
                   blocks::Stage& merging);

  const blocks::Operator& op() const { return h_; }

 private:
  enum class Side : std::uint8_t { neither, left, right };

  Matrices columns(const Matrices& x, Index state) const {
    return x.block(0, 0, state * ahead_.rank(), x.rows, ahead_.rank());
  }
  Index number(Index row, Index column) const { return row * ahead_.extent() + column; }
  Matrices block(const Matrices& x, Index number) const;

  void add_directly(const Enlarged::Channel& left, const Enlarged::Channel& right);
  void add_in_two_stages(const Enlarged::Channel& left, const Enlarged::Channel& right);
  void merge_direct_terms(blocks::Stage& merging);

  Matrices scratch(const Shape& shape) {
    return Matrices(scratch_.emplace_back(call_->allocate(shape, h_.in.dtype())));
  }

  Call& call_;
  const Enlarged& behind_;
  const Enlarged& ahead_;
  blocks::Operator h_;
  std::vector<Tensor> scratch_;

  /// The matrices that take one block of θ to one of the result, from one side.
  std::map<std::tuple<Index, Index, Side>, std::vector<blocks::Term>> direct_;
};

}  // namespace tenfold::physics
