#pragma once

#include "backend/call.hpp"

namespace tenfold::linalg {

/// Of values that are not negative. If any is NaN, `least` is 0 and the others are infinite.
struct Summary {
  double sum;
  double least;
  double largest;
};

/// Of a contiguous float64 vector, which stays on the device if it is long.
Summary summarize(Call& call, const Tensor& values);

}  // namespace tenfold::linalg
