#pragma once

#include "backend/call.hpp"

namespace tenfold::tubal {

/// `Backend::fourier` for tubes of any length.
void fourier(Call& call, const Tensor& tubes, const Tensor& slices, Direction direction,
             const std::vector<double>& factors = {});

}  // namespace tenfold::tubal
