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

/// One step of that, for labels that are indices into `extents`, and occur at most once in each tensor.
void contract_pair(Call& call, const Shape& extents, const Labelled& a, const Labelled& b, const Labelled& out,
                   Precision precision);

/// Between tensors that have such labels in different orders.
void copy(Call& call, const Shape& extents, const Labelled& from, const Labelled& to);

}  // namespace tenfold::linalg
