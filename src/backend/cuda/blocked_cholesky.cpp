// Cholesky factors of matrices too large for one block, a band of rows at a time. cuSOLVER would take a batch one by
// one, and is slow to invert a triangle.

#include "backend/blocks/operations.hpp"
#include "backend/conventions.hpp"
#include "backend/cuda/cuda_backend.hpp"

namespace tenfold::cuda {
namespace {

Matrices part(const Tensor& stack, Range rows, Range columns) {
  return Matrices(stack.sliced(1, rows).sliced(2, columns));
}

}  // namespace

Tensor CudaBackend::blocked_cholesky(const Tensor& gram, Triangle triangle, double shift) {
  const Index batch = gram.extent(0);
  const Index n = gram.extent(1);
  constexpr Index side = 64;
  const auto operations = block_operations();
  const Tensor shifted = shift > 0 ? allocate(gram.shape(), gram.dtype()) : gram;
  const Tensor r = allocate(gram.shape(), gram.dtype());
  const Tensor band = allocate({batch, side, n}, gram.dtype());
  const Tensor column = allocate({batch, triangle == Triangle::factor ? 0 : n, side}, gram.dtype());
  Tensor result = triangle == Triangle::factor ? r : allocate(gram.shape(), gram.dtype());
  if (shift > 0) kernels::shift_diagonal(queue_, gram, shifted, shift, false);
  zero(result);

  // Part of the Gram matrix, less what the rows of R above it account for.
  const auto reduced = [&](const Matrices& out, Range rows, Range columns) {
    const Range above{0, rows.start};
    blocks::Sum sum{out, {{1, part(shifted, rows, columns)}}};
    if (above.count > 0) sum.terms.push_back({-1, part(r, above, rows).adjoint(), part(r, above, columns)});
    return sum;
  };
  blocks::Stage finishing;
  Tensor inverse;
  Tensor diagonal;
  for (Index first = 0; first < n; first += side) {
    const Range before{0, first};
    const Range own{first, std::min(side, n - first)};
    const Range after{first + own.count, n - first - own.count};
    const Range within{0, own.count};
    const bool inverts = triangle != Triangle::factor && first > 0;
    const Tensor corner = allocate({batch, own.count, own.count}, gram.dtype());
    blocks::Stage reducing{reduced(Matrices(corner), own, own)};
    if (after.count > 0) reducing.push_back(reduced(part(band, within, after), own, after));
    if (inverts)
      reducing.push_back({part(column, before, within), {{1, part(result, before, before), part(r, before, own)}}});
    operations->run({finishing, reducing});

    inverse = kernels::cholesky(queue_, corner, Triangle::inverse, 0, part(gram, own, own));
    diagonal =
        triangle != Triangle::factor ? inverse : kernels::cholesky(queue_, corner, triangle, 0, part(gram, own, own));
    finishing = {{part(result, own, own), {{1, Matrices(diagonal)}}}};
    if (after.count > 0)
      finishing.push_back({part(r, own, after), {{1, Matrices(inverse).adjoint(), part(band, within, after)}}});
    if (inverts)
      finishing.push_back({part(result, before, own), {{-1, part(column, before, within), Matrices(inverse)}}});
  }
  operations->run({finishing});
  // A breakdown leaves NaN in every later corner.
  if (triangle == Triangle::unchecked_inverse || all_finite(diagonal)) return result;
  if (next_cholesky_shift(shift) > 1) throw Error("a Gram matrix has no Cholesky factor");
  return blocked_cholesky(gram, triangle, next_cholesky_shift(shift));
}

}  // namespace tenfold::cuda
