#include "backend/cuda/kernels/output.cuh"

namespace tenfold::cuda::kernels {
namespace {

/// `Ways` threads share each element.
template <typename T, int Ways>
__global__ void add_in_order(const T* partial, unsigned parts, Output out, bool hermitian) {
  const Index size = out.to.rows * out.to.columns;
  const Index element = thread_index() / Ways;
  const Index matrix = element / size;
  const Index row = element % size / out.to.columns;
  const Index column = element % out.to.columns;
  const bool computed = matrix < out.to.count && (!hermitian || column <= row);
  T sum{};
  if (computed) {
#pragma unroll 16
    for (unsigned part = threadIdx.x % Ways; part < parts; part += Ways) {
      sum = sum + partial[(matrix * parts + part) * size + element % size];
    }
  }
  sum = group_sum<Ways>(sum);
  if (!computed || threadIdx.x % Ways != 0) return;
  out.store(matrix, row, column, hermitian && row == column ? convert<T>(real(sum)) : sum);
  if (hermitian && column < row) out.store(matrix, column, row, conjugated(sum));
}

}  // namespace

void add_parts(const Queue& queue, const Tensor& partial, const Matrices& out, const ProductOptions& options) {
  const auto parts = static_cast<unsigned>(partial.extent(0) / out.count);
  with_wide_type(out.dtype, [&](auto element) {
    using T = decltype(element);
    const int ways = parts >= 512 ? 32 : parts >= 32 ? 8 : 1;
    const auto kernel = ways == 32 ? add_in_order<T, 32> : ways == 8 ? add_in_order<T, 8> : add_in_order<T, 1>;
    launch(queue, kernel, {ceil_div(out.count * out.rows * out.columns * ways, 256)},
           static_cast<const T*>(partial.data()), parts, Output(out, options), options.hermitian);
  });
}

}  // namespace tenfold::cuda::kernels
