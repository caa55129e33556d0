#pragma once

// Spectra that need not fit the working device, which takes a group of frequencies at a time.

#include <string_view>
#include <vector>

#include "stream/store.hpp"
#include "tubal/slices.hpp"

namespace tenfold::tubal {

class StoredSlices {
 public:
  /// A spectrum on the working device, divided by 2^exponent.
  explicit StoredSlices(const Scaled& scaled);

  /// Streams the tubes of a tensor through the transform.
  StoredSlices(Call& call, const Tensor& x) : StoredSlices(call, stream::Store(x), 0) {}
  StoredSlices(Call& call, const Spectrum& x);

  /// The same at a safe scale, as by `enter_scaled`.
  static StoredSlices scaled(Call& call, std::string_view caller, const stream::Store& x);
  static StoredSlices scaled(Call& call, std::string_view caller, const Spectrum& x);

  /// Uninitialised slices of m × n at the same frequencies, from which `leave<T>` will make a result.
  template <Domain T>
  StoredSlices alike(Call& call, Index m, Index n) const;

  Frequencies frequencies() const { return frequencies_; }
  Index rows() const { return store_.shape()[1]; }
  Index columns() const { return store_.shape()[2]; }
  DType dtype() const { return store_.dtype(); }
  bool is_streamed() const { return streamed_; }

  /// Of scaled ones.
  int exponent() const { return exponent_; }
  bool all_zero() const { return energy_ == 0; }

  /// The frequencies in groups that have room, if each takes this many bytes.
  std::vector<Range> groups(Call& call, Range frequencies, Index bytes) const;

  /// Groups that have room to be factorised: those of the real slices, and then of the complex ones.
  std::vector<Range> groups_to_factorize(Call& call) const;

  /// Contiguous if the step is 1.
  Tensor read(Call& call, Range group) const;

  /// The same, but a real stack for a group of real slices.
  Tensor matrices(Call& call, Range group) const;

  /// From a real or complex stack in either precision.
  void write(Call& call, Range group, const Tensor& stack) const;

  template <Domain T>
  T leave(Call& call) const;

 private:
  StoredSlices(Frequencies frequencies, stream::Store store, bool streamed)
      : frequencies_(frequencies), store_(std::move(store)), streamed_(streamed) {}

  StoredSlices(Call& call, const stream::Store& tubes, int exponent);

  /// The even exponent that brings the largest entry near 1, if `energy_` shows that one is needed.
  std::optional<int> safe_exponent(Call& call, std::string_view caller, const stream::Store& x) const;

  stream::Store part(Range group) const { return store_.part({group, {0, rows()}, {0, columns()}}); }

  Frequencies frequencies_;
  stream::Store store_;
  bool streamed_;
  int exponent_ = 0;
  double energy_ = 0;
};

}  // namespace tenfold::tubal
