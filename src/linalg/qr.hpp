#pragma once

#include "backend/call.hpp"

namespace tenfold::linalg {

/// The thin QR of a contiguous stack of a safe scale, at any condition number. The factors may be strided or widened.
QrFactors thin_qr(Call& call, const Tensor& matrices);

}  // namespace tenfold::linalg
