#pragma once

#include <vector>

#include "backend/call.hpp"

namespace tenfold::physics {

/// Where a sweep is: on a site, and going toward higher numbers (+1) or lower ones (-1). Bond b is before site b.
struct Position {
  Index site;
  Index direction;

  Index behind() const { return direction > 0 ? site : site + 1; }
  Index ahead() const { return behind() + direction; }

  /// The next site, as seen from its far side.
  Position facing() const { return {site + direction, -direction}; }
};

/// Another state, followed in the bases of the one being swept.
class Overlap {
 public:
  /// Its cores are (before, d, after).
  Overlap(Call& call, std::vector<Tensor> cores);

  /// Its part in the space of one site or two, as a matrix like θ.
  Tensor local(Call& call, Position at, int sites) const;

  /// Moves on, with a new basis at the bond ahead.
  void advance(Call& call, Position at, const Tensor& basis);

 private:
  Tensor with_site(Call& call, Position at) const;

  std::vector<Tensor> cores_;

  /// At each bond, ⟨the swept basis | its own⟩ on the side away from the sweep.
  std::vector<Tensor> bonds_;
};

}  // namespace tenfold::physics
