#pragma once

// The way in of states.

#include <string_view>
#include <vector>

#include "backend/call.hpp"
#include "tenfold/tt.hpp"

namespace tenfold::physics {

/// Throws unless the state, which `noun` names, has one mode for each site, of the site's extent.
void require_state_of(std::string_view caller, std::string_view noun, const tt::TensorTrain& state,
                      const Shape& extents);

/// A contiguous copy on the working device in a wide dtype, which may make a real tensor complex.
Tensor promoted(Call& call, const Tensor& tensor, DType dtype);

/// The cores (before, d, after) of the state divided by its norm, all with orthonormal columns.
std::vector<Tensor> canonical_cores(Call& call, std::string_view caller, const tt::TensorTrain& state, DType dtype);

}  // namespace tenfold::physics
