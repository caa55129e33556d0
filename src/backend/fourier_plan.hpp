#pragma once

// The arithmetic of a Stockham FFT, for both back ends. V is one real number on a GPU, and a vector over several tubes
// on a CPU. Only the forward transform is here: the inverse conjugates before and after it.

#include <numbers>

#include "core/integer.hpp"
#include "tenfold/tensor.hpp"

namespace tenfold {

template <typename V>
struct alignas(2 * sizeof(V)) Pair {
  V re;
  V im;

  TENFOLD_HOST_DEVICE Pair operator+(const Pair& other) const { return {re + other.re, im + other.im}; }
  TENFOLD_HOST_DEVICE Pair operator-(const Pair& other) const { return {re - other.re, im - other.im}; }
  TENFOLD_HOST_DEVICE Pair conjugated() const { return {re, -im}; }
  TENFOLD_HOST_DEVICE Pair times_minus_i() const { return {im, -re}; }

  template <typename R>
  TENFOLD_HOST_DEVICE Pair times(R factor) const {
    return {re * factor, im * factor};
  }

  template <typename R>
  TENFOLD_HOST_DEVICE Pair turned(const Pair<R>& root) const {
    return {re * root.re - im * root.im, re * root.im + im * root.re};
  }
};

/// The DFT of N values that lie `Apart` apart, for N = 1, 2, 4 or 8.
template <int N, int Apart, typename R, typename V>
TENFOLD_HOST_DEVICE inline void small_dft(const Pair<V>* in, Pair<V>* out) {
  if constexpr (N == 1) {
    *out = *in;
  } else {
    small_dft<N / 2, 2 * Apart, R>(in, out);
    small_dft<N / 2, 2 * Apart, R>(in + Apart, out + N / 2);
    for (int j = 0; j < N / 2; ++j) {
      const int eighths = 8 * j / N;
      Pair<V> odd = eighths >= 2 ? out[N / 2 + j].times_minus_i() : out[N / 2 + j];
      if (eighths % 2 == 1) odd = (odd + odd.times_minus_i()).times(static_cast<R>(std::numbers::sqrt2 / 2));
      out[N / 2 + j] = out[j] - odd;
      out[j] = out[j] + odd;
    }
  }
}

template <int N, typename V, typename R>
TENFOLD_HOST_DEVICE inline void butterfly(const Pair<V>* from, int apart, Pair<V>* to, int step, const Pair<R>* roots,
                                          int root, bool turns) {
  Pair<V> in[N];
  Pair<V> out[N];
  for (int i = 0; i < N; ++i) in[i] = from[i * apart];
  if (turns) {
    for (int i = 1; i < N; ++i) in[i] = in[i].turned(roots[i * root]);
  }
  small_dft<N, 1, R>(in, out);
  for (int i = 0; i < N; ++i) to[i * step] = out[i];
}

/// `roots` below are exp(-2πi j / length), for j under `length`.
struct FourierPlan {
  /// One pass, which joins `radix` transforms of length `done`.
  struct Stage {
    int radix;
    int done;

    /// `size` / `radix`, and how far apart the roots of order `done` · `radix` are.
    int stride;
    int root_step;

    /// ⌊2^20 / done⌋ + 1, which divides by `done` any number under `longest_on_chip`.
    int reciprocal;

    /// Radices 2, 4 and 8 compute whole butterflies, and the others one or two outputs at a time.
    TENFOLD_HOST_DEVICE int items() const { return stride * (radix % 2 == 0 ? 1 : done == 1 ? radix / 2 + 1 : radix); }
  };

  /// The longest tube that a back end transforms, and the longest that `run` takes.
  static constexpr Index longest = Index{1} << 28U;
  static constexpr Index longest_on_chip = 1024;

  FourierPlan(Index tube_length, DType dtype)
      : length(static_cast<int>(tube_length)),
        real(!is_complex(dtype)),
        halved(real && length % 2 == 0),
        size(halved ? length / 2 : length),
        frequencies(real ? length / 2 + 1 : length) {
    for (int done = 1; done < size;) {
      const int rest = size / done;
      int radix = largest_prime_factor(rest);
      if (radix == 2) radix = rest % 8 == 0 && rest != 16 ? 8 : rest % 4 == 0 ? 4 : 2;
      stages[stage_count++] = {radix, done, size / radix, length / (done * radix), (1 << 20) / done + 1};
      done *= radix;
    }
  }

  static int largest_prime_factor(int number) {
    int factor = 2;
    while (number >= factor * factor) {
      if (number % factor == 0) {
        number /= factor;
      } else {
        ++factor;
      }
    }
    return number;
  }

  /// Outputs j and radix - j of an odd radix, which share their products with cosines and with sines. The inputs must
  /// have been turned, unless the stage is the first.
  template <typename V, typename R>
  TENFOLD_HOST_DEVICE void join_mirrored(const Stage& stage, int j, const Pair<V>* from, Pair<V>* to, int pitch,
                                         const Pair<R>* roots) const {
    const int apart = stage.stride * pitch;
    const int step = j * stage.root_step * stage.done;
    Pair<V> even = *from;
    Pair<V> odd{};
    for (int i = 1, root = step; 2 * i < stage.radix; ++i, root += step - (root + step >= length ? length : 0)) {
      const Pair<V> first = from[i * apart];
      const Pair<V> last = from[(stage.radix - i) * apart];
      const Pair<R> turn = roots[root];
      even = even + (first + last).times(turn.re);
      odd = odd + (first - last).times(turn.im);
    }
    to[j * stage.done * pitch] = even - odd.times_minus_i();
    if (j > 0) to[(stage.radix - j) * stage.done * pitch] = even + odd.times_minus_i();
  }

  /// All outputs of an even radix, whose input i is turned by roots[i · root].
  template <typename V, typename R>
  TENFOLD_HOST_DEVICE static void join_even(const Stage& stage, int root, const Pair<V>* from, Pair<V>* to, int pitch,
                                            const Pair<R>* roots) {
    const int apart = stage.stride * pitch;
    const int step = stage.done * pitch;
    if (stage.radix == 8) return butterfly<8>(from, apart, to, step, roots, root, stage.done > 1);
    if (stage.radix == 4) return butterfly<4>(from, apart, to, step, roots, root, stage.done > 1);
    butterfly<2>(from, apart, to, step, roots, root, stage.done > 1);
  }

  /// One item of a stage, on values that lie `pitch` apart.
  template <typename V, typename R>
  TENFOLD_HOST_DEVICE void run(const Stage& stage, int item, const Pair<V>* from, Pair<V>* to, int pitch,
                               const Pair<R>* roots) const {
    if (stage.radix % 2 != 0 && stage.done == 1) {
      const int j = item / stage.stride;
      const int group = item - j * stage.stride;
      return join_mirrored(stage, j, from + group * pitch, to + group * stage.radix * pitch, pitch, roots);
    }
    const int run = (item * stage.reciprocal) >> 20;
    const int place = item - run * stage.done;
    const int apart = stage.stride * pitch;
    if (stage.radix % 2 != 0) {
      const int group = run / stage.radix;
      const int step = (item - group * stage.radix * stage.done) * stage.root_step;
      from += (group * stage.done + place) * pitch;
      Pair<V> sum = *from;
      for (int i = 1, root = step; i < stage.radix; ++i, root += step - (root + step >= length ? length : 0)) {
        sum = sum + from[i * apart].turned(roots[root]);
      }
      to[item * pitch] = sum;
      return;
    }
    join_even(stage, place * stage.root_step, from + item * pitch,
              to + (run * stage.done * stage.radix + place) * pitch, pitch, roots);
  }

  /// Whether the frequency has no imaginary part, beyond rounding.
  TENFOLD_HOST_DEVICE bool is_real(int f) const { return real && (f == 0 || 2 * f == length); }

  /// A frequency of the tube, from the finished transform.
  template <typename V, typename Roots>
  TENFOLD_HOST_DEVICE Pair<V> frequency(int f, const Pair<V>* values, int pitch, const Roots& roots) const {
    if (!halved) return values[f * pitch];
    const Pair<V> own = values[(f == size ? 0 : f) * pitch];
    const Pair<V> mirror = values[(f == 0 ? 0 : size - f) * pitch].conjugated();
    return ((own + mirror) + (own - mirror).times_minus_i().turned(roots[f])).times(decltype(roots[f].re){0.5});
  }

  /// Entry j of what to transform for the inverse, from the weighted frequencies. Those that must be real are taken to
  /// be.
  template <typename V, typename Pitch, typename Roots, typename Weights>
  TENFOLD_HOST_DEVICE Pair<V> inverse_input(int j, const Pair<V>* spectrum, Pitch pitch, const Roots& roots,
                                            const Weights& weights) const {
    const auto weighted = [&](int f) {
      const Pair<V> value = spectrum[f * pitch].times(weights[f]);
      return Pair<V>{value.re, real && j == 0 ? V{} : value.im};
    };
    if (!halved) return j < frequencies ? weighted(j).conjugated() : weighted(length - j);
    const Pair<V> own = weighted(j).conjugated();
    const Pair<V> mirror = weighted(size - j);
    return (own + mirror) + (own - mirror).times_minus_i().turned(roots[j]);
  }

  int length;
  bool real;

  /// A real tube of even length is read as half as many complex numbers.
  bool halved;

  /// Of the complex transform that is run.
  int size;

  int frequencies;
  int stage_count = 0;
  Stage stages[18]{};
};

}  // namespace tenfold
