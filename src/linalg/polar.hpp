#pragma once

#include "backend/call.hpp"

namespace tenfold::linalg {

/// Writes the U Vᴴ of the SVD of a tall, wide stack whose condition numbers are under about 1e13. Where the device's
/// eigensolver is Jacobi's, it never waits for the device.
void polar_factor(Call& call, const Tensor& matrices, const Tensor& out);

}  // namespace tenfold::linalg
