#include "physics/overlap.hpp"

#include <utility>

#include "linalg/products.hpp"

namespace tenfold::physics {

using linalg::multiply;

Overlap::Overlap(Call& call, std::vector<Tensor> cores)
    : cores_(std::move(cores)), bonds_(cores_.size() + 1, linalg::identities(call, 1, 1, cores_.front().dtype())) {}

Tensor Overlap::with_site(Call& call, Position at) const {
  const Tensor core = cores_[at.site].permuted(at.direction > 0 ? Shape{1, 0, 2} : Shape{1, 2, 0});
  return multiply(call, bonds_[at.behind()], core).reshaped({1, -1, core.extent(2)});
}

Tensor Overlap::local(Call& call, Position at, int sites) const {
  return multiply(call, with_site(call, at),
                  transposed(sites == 2 ? with_site(call, at.facing()) : bonds_[at.ahead()]));
}

void Overlap::advance(Call& call, Position at, const Tensor& basis) {
  bonds_[at.ahead()] = multiply(call, adjoint(basis), with_site(call, at));
}

}  // namespace tenfold::physics
