#pragma once

#include <vector>

#include "backend/call.hpp"

namespace tenfold::linalg {

/// A tensor of the working device, with any strides, and a label for each of its modes. Modes with one label share an
/// index, and have one extent or an extent of 1.
struct Labelled {
  Tensor tensor;
  Shape labels;
};

/// The product of operands of one dtype, summed over the labels that `kept` lacks. It is new and row-major, with the
/// modes of `kept`. No extent may be 0. A contiguous `out` of that shape takes the place of a new one.
Tensor contract(Call& call, std::vector<Labelled> operands, const Shape& kept, Tensor out = {});

}  // namespace tenfold::linalg
