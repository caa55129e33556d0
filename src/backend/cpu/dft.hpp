#pragma once

// The complex transform at the heart of a `FourierPlan`, for any size. V is a vector of R, with one lane for each tube.

#include <bit>
#include <complex>
#include <numbers>
#include <vector>

#include "backend/fourier_plan.hpp"

namespace tenfold::cpu {

/// exp(-2πi power / order), exact on the axes.
inline Pair<double> root_of_unity(Index power, Index order) {
  const Index quarters = 4 * power;
  const double angle = std::numbers::pi / 2 * static_cast<double>(quarters % order) / static_cast<double>(order);
  Pair<double> root{std::cos(angle), -std::sin(angle)};
  for (Index turn = 0; turn < quarters / order; ++turn) root = root.times_minus_i();
  return root;
}

/// All of them. Past the first 1,024 they are products, which are far faster than a sine and a cosine.
template <typename R>
std::vector<Pair<R>> roots_of_unity(Index order) {
  std::vector<Pair<double>> fine(std::min<Index>(order, 1024));
  for (Index power = 0; power < std::ssize(fine); ++power) fine[power] = root_of_unity(power, order);
  std::vector<Pair<R>> roots(order);
  for (Index first = 0; first < order; first += std::ssize(fine)) {
    const Pair<double> coarse = root_of_unity(first, order);
    for (Index j = 0; j < std::min(std::ssize(fine), order - first); ++j) {
      const Pair<double> root = fine[j].turned(coarse);
      roots[first + j] = {static_cast<R>(root.re), static_cast<R>(root.im)};
    }
  }
  return roots;
}

/// Stockham stages, each a butterfly or plain sums.
template <typename R>
class Stages {
 public:
  explicit Stages(const FourierPlan& plan) : plan_(plan), roots_(roots_of_unity<R>(plan.length)) {}

  const FourierPlan& plan() const { return plan_; }
  const Pair<R>* roots() const { return roots_.data(); }

  /// Returns the buffer that holds the result. `join_odd(stage, from, to)` transforms turned inputs of an odd radix.
  template <typename V, typename JoinOdd>
  Pair<V>* run(Pair<V>* from, Pair<V>* to, const JoinOdd& join_odd) const {
    for (int s = 0; s < plan_.stage_count; ++s, std::swap(from, to)) {
      const FourierPlan::Stage stage = plan_.stages[s];
      for (int first = 0; first < stage.stride; first += stage.done) {
        for (int place = 0; place < stage.done; ++place) {
          Pair<V>* in = from + first + place;
          Pair<V>* out = to + first * stage.radix + place;
          const int root = place * stage.root_step;
          if (stage.radix % 2 == 0) {
            FourierPlan::join_even(stage, root, in, out, 1, roots());
            continue;
          }
          for (int i = 1; root > 0 && i < stage.radix; ++i)
            in[i * stage.stride] = in[i * stage.stride].turned(roots_[i * root]);
          join_odd(s, in, out);
        }
      }
    }
    return from;
  }

  template <typename V>
  Pair<V>* run(Pair<V>* from, Pair<V>* to) const {
    return run(from, to, [&](int stage, const Pair<V>* in, Pair<V>* out) { sum(stage, in, out); });
  }

  template <typename V>
  void sum(int stage, const Pair<V>* from, Pair<V>* to) const {
    for (int j = 0; 2 * j < plan_.stages[stage].radix; ++j)
      plan_.join_mirrored(plan_.stages[stage], j, from, to, 1, roots());
  }

 private:
  FourierPlan plan_;
  std::vector<Pair<R>> roots_;
};

/// A transform of prime size, as a convolution with a chirp (Bluestein 1970).
template <typename R>
class Chirp {
 public:
  explicit Chirp(Index size)
      : padded_({round_up(2 * size, static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(2 * size))) / 8),
                 DType::complex128}) {
    const Index length = padded_.plan().size;
    const std::vector<Pair<double>> roots = roots_of_unity<double>(2 * size);
    std::vector<Pair<double>> kernel(2 * length);
    for (Index j = 0; j < size; ++j) {
      const Pair<double> root = roots[j * j % (2 * size)];
      chirp_.push_back({static_cast<R>(root.re), static_cast<R>(root.im)});
      kernel[j] = kernel[(length - j) % length] = root.conjugated().times(1.0 / static_cast<double>(length));
    }
    const Pair<double>* filter = Stages<double>(padded_.plan()).run(kernel.data(), kernel.data() + length);
    for (Index j = 0; j < length; ++j) filter_.push_back({static_cast<R>(filter[j].re), static_cast<R>(filter[j].im)});
  }

  Index buffer_size() const { return std::ssize(filter_); }

  /// The buffers `a` and `b` may be `from` and `to`, if there is no other stage.
  template <typename V>
  void run(const FourierPlan::Stage& stage, const Pair<V>* from, Pair<V>* to, Pair<V>* a, Pair<V>* b) const {
    for (int j = 0; j < std::ssize(filter_); ++j)
      a[j] = j < stage.radix ? from[j * stage.stride].turned(chirp_[j]) : Pair<V>{};
    Pair<V>* values = padded_.run(a, b);
    for (int j = 0; j < std::ssize(filter_); ++j) values[j] = values[j].turned(filter_[j]).conjugated();
    values = padded_.run(values, values == a ? b : a);
    for (int j = 0; j < stage.radix; ++j) to[j * stage.done] = values[j].conjugated().turned(chirp_[j]);
  }

 private:
  Stages<R> padded_;
  std::vector<Pair<R>> chirp_, filter_;
};

/// The stages, with a chirp for each large prime radix. Those come first.
template <typename R>
class Dft {
 public:
  explicit Dft(const FourierPlan& plan) : stages_(plan), spare_(plan.stage_count > 1 ? plan.size + 1 : 0) {
    for (int s = 0; s < plan.stage_count && plan.stages[s].radix >= 128; ++s)
      chirps_.emplace_back(plan.stages[s].radix);
  }

  const Pair<R>* roots() const { return stages_.roots(); }

  /// The entries of each of the two buffers.
  Index buffer_size() const { return chirps_.empty() ? stages_.plan().size + 1 : spare_ + chirps_[0].buffer_size(); }

  /// Transforms `a`, and returns the buffer that holds the result.
  template <typename V>
  Pair<V>* run(Pair<V>* a, Pair<V>* b) const {
    return stages_.run(a, b, [&](int stage, const Pair<V>* from, Pair<V>* to) {
      if (stage >= std::ssize(chirps_)) return stages_.sum(stage, from, to);
      chirps_[stage].run(stages_.plan().stages[stage], from, to, a + spare_, b + spare_);
    });
  }

 private:
  Stages<R> stages_;
  std::vector<Chirp<R>> chirps_;

  /// Where the chirps' part of a buffer starts.
  Index spare_;
};

}  // namespace tenfold::cpu
