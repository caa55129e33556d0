// Each lane of a vector follows one tube, so every length is vectorised alike, and the change of layout is free.

#include <algorithm>
#include <vector>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/elements.hpp"
#include "backend/cpu/threads.hpp"
#include "backend/fourier_plan.hpp"
#include "core/roots.hpp"

namespace tenfold::cpu {
namespace {

using Floats = float __attribute__((vector_size(32)));
using Doubles = double __attribute__((vector_size(32)));

template <typename R>
struct Transform {
  static constexpr int lanes = 32 / sizeof(R);
  using V = std::conditional_t<std::is_same_v<R, float>, Floats, Doubles>;

  /// Returns the buffer that holds the result.
  Pair<V>* run_stages(Pair<V>* from, Pair<V>* to) const {
    for (int s = 0; s < plan.stage_count; ++s, std::swap(from, to)) {
      const FourierPlan::Stage stage = plan.stages[s];
      for (int item = 0; item < stage.items(); ++item) plan.run(stage, item, from, to, 1, roots);
    }
    return from;
  }

  void forward(Index first, int width, Pair<V>* a, Pair<V>* b) const {
    for (int lane = 0; lane < lanes; ++lane) {
      const R* tube = tubes + (first + std::min(lane, width - 1)) * plan.size * parts;
      for (int j = 0; j < plan.size; ++j) {
        a[j].re[lane] = tube[j * parts];
        a[j].im[lane] = parts == 2 ? tube[2 * j + 1] : 0;
      }
    }
    const Pair<V>* values = run_stages(a, b);
    for (int f = 0; f < plan.frequencies; ++f) {
      const Pair<V> value = plan.frequency(f, values, 1, roots);
      R* out = slices + 2 * (f * count + first);
      for (int lane = 0; lane < width; ++lane) {
        out[2 * lane] = value.re[lane];
        out[2 * lane + 1] = value.im[lane];
      }
      __builtin_prefetch(out + 8 * lanes, 1);
    }
  }

  void inverse(Index first, int width, Pair<V>* a, Pair<V>* b) const {
    for (int f = 0; f < plan.frequencies; ++f) {
      const R* in = slices + 2 * (f * count + first);
      Pair<V> value{};
      for (int lane = 0; lane < width; ++lane) {
        value.re[lane] = in[2 * lane];
        value.im[lane] = in[2 * lane + 1];
      }
      b[f] = value;
      __builtin_prefetch(in + 8 * lanes);
    }
    for (int j = 0; j < plan.size; ++j) a[j] = plan.inverse_input(j, b, 1, roots, weights);
    const Pair<V>* values = run_stages(a, b);
    for (int lane = 0; lane < width; ++lane) {
      R* tube = tubes + (first + lane) * plan.size * parts;
      for (int j = 0; j < plan.size; ++j) {
        tube[j * parts] = values[j].re[lane];
        if (parts == 2) tube[2 * j + 1] = -values[j].im[lane];
      }
    }
  }

  FourierPlan plan;
  R* tubes;
  R* slices;
  Index count;
  const Pair<R>* roots;
  const R* weights;
  int parts = plan.real && !plan.halved ? 1 : 2;
};

template <typename R>
TENFOLD_VECTORISED __attribute__((flatten)) void transform_tubes(const Transform<R> transform, Direction direction,
                                                                 Index begin, Index end) {
  constexpr int lanes = Transform<R>::lanes;
  std::vector<Pair<typename Transform<R>::V>> buffers(2 * (transform.plan.size + 1));
  auto* second = buffers.data() + transform.plan.size + 1;
  const auto run = [&](Index first, int width) {
    direction == Direction::forward ? transform.forward(first, width, buffers.data(), second)
                                    : transform.inverse(first, width, buffers.data(), second);
  };
  for (; begin + lanes <= end; begin += lanes) run(begin, lanes);
  if (begin < end) run(begin, static_cast<int>(end - begin));
}

}  // namespace

void CpuBackend::fourier(const Tensor& tubes, const Tensor& slices, Direction direction, const Tensor& factors) {
  const Index count = tubes.extent(0);
  const Index length = tubes.extent(1);
  with_precision<double>(tubes.dtype(), [&]<typename R>(R) {
    std::vector<Pair<R>> roots(length);
    std::vector<R> weights(length);
    for (Index j = 0; j < length; ++j) {
      weights[j] = static_cast<R>((factors.data() != nullptr && j < factors.size() ? factors.data<double>()[j] : 1) /
                                  static_cast<double>(length));
      const std::complex<double> root = root_of_unity(j, length);
      roots[j] = {static_cast<R>(root.real()), static_cast<R>(root.imag())};
    }
    const Transform<R> transform{FourierPlan(length, tubes.dtype()),
                                 static_cast<R*>(tubes.data()),
                                 static_cast<R*>(slices.data()),
                                 count,
                                 roots.data(),
                                 weights.data()};
    const Index piece = round_up(ceil_div(1 << 16, length), 64);
    parallel_for(monitor(), ceil_div(count, piece), 4.0 * static_cast<double>(tubes.size()), [&](Index task) {
      transform_tubes(transform, direction, task * piece, std::min(count, (task + 1) * piece));
    });
  });
}

}  // namespace tenfold::cpu
