// Times the back end's operations at the shapes that the engine gives them: bench_operations [cpu|cuda]

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <string>

#include "core/text.hpp"
#include "linalg/products.hpp"

namespace {

using namespace tenfold;

void report(Call& call, const std::string& label, double bytes, double flops, const std::function<void()>& run) {
  const int repeats = bytes > 1e8 ? 2 : 20;
  double best = 1e30;
  for (int trial = 0; trial < 4; ++trial) {
    call->synchronize();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < repeats; ++i) run();
    call->synchronize();
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / repeats);
  }
  std::printf("%-44s %10.1f us %8.0f GB/s %8.0f GFLOP/s\n", label.c_str(), best * 1e6, bytes / best / 1e9,
              flops / best / 1e9);
}

Tensor random(Call& call, Index rows, Index columns, DType dtype) {
  return call.copy(linalg::random_matrices(call, {1, rows, columns}, widened(dtype)), dtype);
}

void time_passes(Call& call, Index rows, Index columns, Index rank, DType dtype) {
  const Tensor a = random(call, rows, columns, dtype);
  const Tensor basis = random(call, rows, rank, widened(dtype));
  const Tensor energy = call.zeros({1}, DType::float64);
  const std::string shape = text(name(dtype), " ", rows, "x", columns);
  const auto bytes = static_cast<double>(a.bytes());
  const auto entries = static_cast<double>(a.size()) * (is_complex(dtype) ? 4 : 1);

  const Tensor out = call->allocate({1, rank, columns}, dtype);
  std::vector<Precision> precisions{Precision::wide};
  if (!is_wide(dtype)) precisions.push_back(Precision::native);
  for (const Precision precision : precisions) {
    const Tensor left = call.copy(basis, precision == Precision::wide ? basis.dtype() : dtype);
    report(call, text("project ", shape, " to ", rank, precision == Precision::wide ? "" : " native"),
           bytes + static_cast<double>(out.bytes()), 2 * entries * static_cast<double>(rank),
           [&] { call->product(adjoint(left), a, out, {.precision = precision, .energy = &energy}); });
  }
  if (rows > 64) {
    const Tensor by_columns = transposed(a.reshaped({1, columns, rows}));
    const Tensor left = call.copy(basis, dtype);
    report(call, "the same, stored by columns", bytes + static_cast<double>(out.bytes()),
           2 * entries * static_cast<double>(rank),
           [&] { call->product(adjoint(left), by_columns, out, {.precision = Precision::native}); });
  }
  const Tensor sketch = call.zeros({1, rows, 192 * rank + 2048}, dtype);
  const Tensor& squared = rows > 64 ? sketch : a;
  if (rows > 64) report(call, "sketch " + shape, bytes, 0, [&] { call->sketch(a, sketch, energy, {}); });
  const Tensor gram = call->allocate({1, rows, rows}, widened(dtype));
  report(call, text("gram ", name(dtype), " ", rows, "x", squared.extent(2)), static_cast<double>(squared.bytes()),
         static_cast<double>(rows * squared.size()) * (is_complex(dtype) ? 4 : 1),
         [&] { call->product(squared, adjoint(squared), gram, {.hermitian = true}); });
}

void time_small_solves(Call& call, Index n) {
  const Tensor y = random(call, 1024, n, DType::float64);
  std::vector<double> weights(n);
  for (Index i = 0; i < n; ++i) weights[i] = 1 / static_cast<double>(i + 1);
  call->scale(y.reshaped({1024, n, 1}), call.write(weights));
  const Tensor gram = linalg::column_gram(call, y);
  const Tensor square = random(call, 1024, 1024, DType::float64);
  report(call, text("eigh ", n), 0, 0, [&] { call->eigh(gram); });
  report(call, text("inverse cholesky ", n), 0, 0, [&] { call->cholesky(gram, Triangle::inverse, 0); });
  report(call, text("gram of 1024x", n), 0, 0, [&] { linalg::column_gram(call, y); });
  report(call, text("1024x", n, " by square"), 0, 0, [&] { linalg::multiply(call, y, gram); });
  report(call, text("square by 1024x", n), 0, 0, [&] { linalg::multiply(call, square, y); });
}

}  // namespace

int main(int argc, char** argv) try {
  const Context context{.device = Device::parse(argc > 1 ? argv[1] : "cuda")};
  Call call(context, Device::cpu());
  const Index size = Index{1} << (call->device().is_cpu() ? 26U : 30U);
  time_passes(call, 1024, size / 1024, 64, DType::float32);
  time_passes(call, 1024, size / 1024, 32, DType::float32);
  time_passes(call, 1021, size / 1024 + 1, 50, DType::float32);
  time_passes(call, 32, size / 32, 8, DType::float32);
  time_passes(call, 3, size / 4, 2, DType::float32);
  time_passes(call, 512, size / 4096, 64, DType::float64);
  time_passes(call, 64, size / 256, 16, DType::float64);
  time_passes(call, 512, size / 4096, 64, DType::complex64);
  for (const Index n : {16, 32, 64, 96, 128, 192}) time_small_solves(call, n);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
