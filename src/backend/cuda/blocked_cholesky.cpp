// Cholesky factors of a batch of matrices too large for one block. cuSOLVER would take them one at a time.

#include "backend/conventions.hpp"
#include "backend/cuda/cuda_backend.hpp"

namespace tenfold::cuda {

Tensor CudaBackend::blocked_cholesky(const Tensor& gram, Triangle triangle, double shift) {
  constexpr Index side = 64;
  const Index batch = gram.extent(0);
  const Index n = gram.extent(1);
  const auto part = [](const Tensor& stack, Range rows, Range columns) {
    return stack.sliced(1, rows).sliced(2, columns);
  };
  const auto copied = [&](const Tensor& view) {
    Tensor result = allocate(view.shape(), gram.dtype());
    copy(view, result);
    return result;
  };
  // R takes the place of the Gram matrix's upper triangle, row by row.
  const Tensor r = allocate(gram.shape(), gram.dtype());
  Tensor result = allocate(gram.shape(), gram.dtype());
  for (; shift <= 1; shift = next_cholesky_shift(shift)) {
    kernels::shift_diagonal(queue_, gram, r, shift, false);
    zero(result);
    for (Index first = 0; first < n; first += side) {
      const Range before{0, first};
      const Range own{first, std::min(side, n - first)};
      const Range after{first + own.count, n - first - own.count};
      const Tensor corner = copied(part(r, own, own));
      const Tensor inverse = kernels::cholesky(queue_, corner, Triangle::inverse, 0);
      copy(triangle == Triangle::inverse ? inverse : kernels::cholesky(queue_, corner, triangle, 0),
           part(result, own, own));
      if (after.count > 0) {
        product(adjoint(inverse), copied(part(r, own, after)), part(r, own, after), {});
        product(adjoint(part(r, own, after)), part(r, own, after), part(r, after, after),
                {.scale = -1, .accumulate = true});
        if (triangle == Triangle::factor) copy(part(r, own, after), part(result, own, after));
      }
      if (triangle == Triangle::inverse && first > 0) {
        const Tensor column = allocate({batch, first, own.count}, gram.dtype());
        product(part(r, before, own), inverse, column, {});
        product(part(result, before, before), column, part(result, before, own), {.scale = -1});
      }
    }
    if (all_finite(result)) return result;
  }
  throw Error("a Gram matrix has no Cholesky factor");
}

}  // namespace tenfold::cuda
