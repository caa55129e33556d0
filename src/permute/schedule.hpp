#pragma once

#include <variant>
#include <vector>

#include "backend/call.hpp"
#include "permute/plan.hpp"

namespace tenfold::permutation {

/// An in-place reordering of a tensor of the working device, with its memory reserved and its steps laid out.
class Schedule {
 public:
  /// The reordering applies to the bytes from the tensor's first element on. Writes nothing.
  Schedule(Call& call, const RawTensor& memory, const Reordering& reordering, const Limits& limits);

  void run() const;

 private:
  /// Returns false if the device cannot hold the tiles of a slab.
  bool try_lay_out(Reordering whole, const Plan& plan);

  void add_tiles(const RawTensor& from, const RawTensor& to, Overlap overlap);
  RawTensor view(Shape extents, Index unit) const;

  Call& call_;
  RawTensor memory_;

  /// What the remainders leave of the scratch memory. It keeps all of that alive.
  RawTensor work_;

  std::vector<std::variant<TilePlan, CyclePlan>> steps_;
};

}  // namespace tenfold::permutation
