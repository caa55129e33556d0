#pragma once

// The arithmetic of a Stockham FFT, for both back ends. V is one real number on a GPU, and a vector over several tubes
// on a CPU. Only the forward transform is here: the inverse conjugates before and after it.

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

/// `roots` below are exp(-2πi j / length), for j under `length`.
struct FourierPlan {
  /// One pass, which joins `radix` transforms of length `done`.
  struct Stage {
    int radix;
    int done;

    /// `size` / `radix`, and how far apart the roots of order `done` · `radix` are.
    int stride;
    int root_step;

    /// ⌊2^20 / done⌋ + 1, which divides by `done` any number under 2^10.
    int reciprocal;

    /// Radices 2 and 4 compute whole butterflies, and the others one output at a time.
    TENFOLD_HOST_DEVICE int items() const { return radix % 2 == 0 ? stride : stride * radix; }
  };

  /// The longest tube that a back end transforms.
  static constexpr Index longest = 1024;

  FourierPlan(Index tube_length, DType dtype)
      : length(static_cast<int>(tube_length)),
        real(!is_complex(dtype)),
        halved(real && length % 2 == 0),
        size(halved ? length / 2 : length),
        frequencies(real ? length / 2 + 1 : length) {
    for (int done = 1; done < size;) {
      int radix = size / done % 4 == 0 ? 4 : 2;
      while (size / done % radix != 0) ++radix;
      stages[stage_count++] = {radix, done, size / radix, length / (done * radix), (1 << 20) / done + 1};
      done *= radix;
    }
  }

  /// One item of a stage, on values that lie `pitch` apart.
  template <typename V, typename R>
  TENFOLD_HOST_DEVICE void run(const Stage& stage, int item, const Pair<V>* from, Pair<V>* to, int pitch,
                               const Pair<R>* roots) const {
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
    const int root = place * stage.root_step;
    const int step = stage.done * pitch;
    from += item * pitch;
    to += (run * stage.done * stage.radix + place) * pitch;
    const Pair<V> a = *from;
    const Pair<V> b = from[apart].turned(roots[root]);
    if (stage.radix == 2) {
      to[0] = a + b;
      to[step] = a - b;
      return;
    }
    const Pair<V> c = from[2 * apart].turned(roots[2 * root]);
    const Pair<V> d = from[3 * apart].turned(roots[3 * root]);
    to[0] = (a + c) + (b + d);
    to[step] = (a - c) + (b - d).times_minus_i();
    to[2 * step] = (a + c) - (b + d);
    to[3 * step] = (a - c) - (b - d).times_minus_i();
  }

  /// A frequency of the tube, from the finished transform.
  template <typename V, typename R>
  TENFOLD_HOST_DEVICE Pair<V> frequency(int f, const Pair<V>* values, int pitch, const Pair<R>* roots) const {
    if (!halved) return values[f * pitch];
    const Pair<V> own = values[(f == size ? 0 : f) * pitch];
    const Pair<V> mirror = values[(f == 0 ? 0 : size - f) * pitch].conjugated();
    return ((own + mirror) + (own - mirror).times_minus_i().turned(roots[f])).times(R{0.5});
  }

  /// Entry j of what to transform for the inverse, from the frequencies. Those that must be real are taken to be.
  template <typename V, typename R>
  TENFOLD_HOST_DEVICE Pair<V> inverse_input(int j, const Pair<V>* spectrum, int pitch, const Pair<R>* roots) const {
    const int f = j < frequencies ? j : length - j;
    const Pair<V> own{spectrum[f * pitch].re, real && j == 0 ? V{} : spectrum[f * pitch].im};
    if (!halved) return f == j ? own.conjugated() : own;
    const Pair<V> mirror{spectrum[(size - j) * pitch].re, j == 0 ? V{} : spectrum[(size - j) * pitch].im};
    return (own.conjugated() + mirror) + (own.conjugated() - mirror).times_minus_i().turned(roots[j]);
  }

  int length;
  bool real;

  /// A real tube of even length is read as half as many complex numbers.
  bool halved;

  /// Of the complex transform that is run.
  int size;

  int frequencies;
  int stage_count = 0;
  Stage stages[7]{};
};

}  // namespace tenfold
