// A tube too long for the back end is split into short transforms (Cooley and Tukey 1965), or if its length has no
// small factor is convolved with a chirp (Bluestein 1970). Both work in complex128.

#include "tubal/long_fourier.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "backend/fourier_plan.hpp"
#include "core/roots.hpp"
#include "linalg/contract.hpp"
#include "linalg/products.hpp"

namespace tenfold::tubal {
namespace {

constexpr DType wide = DType::complex128;
using Numbers = std::vector<std::complex<double>>;

/// Roots of unity as products from two short tables, which is far faster than a sine and a cosine for each.
class Roots {
 public:
  explicit Roots(Index order) {
    for (Index power = 0; power < fine; ++power) fine_.push_back(root_of_unity(power, order));
    for (Index power = 0; power < order; power += fine) coarse_.push_back(root_of_unity(power, order));
  }

  std::complex<double> operator[](Index power) const { return coarse_[power / fine] * fine_[power % fine]; }

 private:
  static constexpr Index fine = 512;
  Numbers fine_, coarse_;
};

/// Keeps the tables of each length that it meets.
class LongTransform {
 public:
  explicit LongTransform(Call& call) : call_(call) {}

  /// From contiguous (count, length) to (length, count).
  Tensor operator()(const Tensor& tubes) {
    const Index count = tubes.extent(0);
    const Index length = tubes.extent(1);
    if (length <= FourierPlan::longest) {
      Tensor slices = call_->allocate({length, count}, wide);
      call_->fourier(tubes, slices, Direction::forward, {});
      return slices;
    }
    Index inner = 256;
    while (length % inner != 0) --inner;
    if (inner == 1) return by_chirp(tubes);
    const Index outer = length / inner;
    const Tensor half = (*this)(call_.take(transposed(tubes.reshaped({count, inner, outer}))).reshaped({-1, inner}))
                            .reshaped({inner, count, outer});
    if (!tables_.contains(length)) {
      const Roots roots(length);
      Numbers twiddles(length);
      for (Index f = 0; f < inner; ++f) {
        for (Index j = 0; j < outer; ++j) twiddles[f * outer + j] = roots[f * j];
      }
      tables_[length] = {on_device(twiddles).reshaped({inner, outer})};
    }
    linalg::contract(call_, {{half, {0, 1, 2}}, {tables_[length].front(), {0, 2}}}, {0, 1, 2}, half);
    return (*this)(half.reshaped({-1, outer})).reshaped({length, count});
  }

 private:
  Tensor on_device(const Numbers& numbers) {
    return call_.copy(call_.resident(Tensor::view(numbers.data(), {std::ssize(numbers)})), wide);
  }

  Tensor by_chirp(const Tensor& tubes) {
    const Index length = tubes.extent(1);
    const auto padded = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(2 * length)));
    if (!tables_.contains(length)) {
      const Roots roots(2 * length);
      Numbers chirp(length);
      Numbers kernel(padded);  // moved on by one, so that the outputs are a plain range of the reversed transform
      for (Index j = 0, square = 0; j < length; square = (square + 2 * j + 1) % (2 * length), ++j) {
        chirp[j] = roots[square];
        kernel[1 + j] = kernel[(padded + 1 - j) % padded] = std::conj(chirp[j]) / static_cast<double>(padded);
      }
      const Tensor filter = (*this)(on_device(kernel).reshaped({1, padded}));
      tables_[length] = {on_device(chirp), filter.reshaped({padded})};
    }
    const linalg::Labelled chirp{tables_[length][0], {1}};
    const Tensor signal = call_.zeros({tubes.extent(0), padded}, wide);
    call_->copy(linalg::contract(call_, {{tubes, {0, 1}}, chirp}, {0, 1}), signal.sliced(1, {.count = length}));
    const Tensor filtered = linalg::contract(call_, {{(*this)(signal), {1, 0}}, {tables_[length][1], {1}}}, {0, 1});
    return linalg::contract(call_, {{(*this)(filtered).sliced(0, {padded - 1, length, -1}), {1, 0}}, chirp}, {1, 0});
  }

  Call& call_;
  std::map<Index, std::vector<Tensor>> tables_;
};

void transform_piece(Call& call, LongTransform& dft, const Tensor& tubes, const Tensor& slices, Direction direction,
                     const Tensor& weights) {
  const Index length = tubes.extent(1);
  const Range kept{.count = slices.extent(0)};
  const auto like_tubes = [&](const Tensor& work) {
    return is_complex(tubes.dtype()) ? work : linalg::real_parts(work);
  };
  const Tensor work = call.zeros(tubes.shape(), wide);
  if (direction == Direction::forward) {
    call->copy(tubes, like_tubes(work));
    return call->copy(dft(work).sliced(0, kept), slices);
  }
  // The inverse is the forward transform read backwards.
  call->copy(slices.permuted({1, 0}), work.sliced(1, kept));
  call->scale(work.reshaped({-1, length, 1}), weights);
  const Tensor values = like_tubes(dft(work)).permuted({1, 0});
  call->copy(values.sliced(1, {0, 1}), tubes.sliced(1, {0, 1}));
  call->copy(values.sliced(1, {length - 1, length - 1, -1}), tubes.sliced(1, {1, length - 1}));
}

}  // namespace

void fourier(Call& call, const Tensor& tubes, const Tensor& slices, Direction direction,
             const std::vector<double>& factors) {
  const Index count = tubes.extent(0);
  const Index length = tubes.extent(1);
  if (length <= FourierPlan::longest)
    return call->fourier(tubes, slices, direction, factors.empty() ? Tensor{} : call.write(factors));

  const bool real = !is_complex(tubes.dtype());
  std::vector<double> weights(length);
  for (Index f = 0; f < slices.extent(0); ++f) {
    weights[f] =
        (factors.empty() ? 1 : factors[f]) * (real && 2 * f % length != 0 ? 2 : 1) / static_cast<double>(length);
  }
  const Tensor on_hand = direction == Direction::inverse ? call.write(weights) : Tensor{};
  const Index piece = std::max(ceil_div(1 << 20, length), count / 64);  // keeps the workspace small beside the tensor
  LongTransform dft(call);
  for (Index first = 0; first < count; first += piece) {
    const Range part{first, std::min(piece, count - first)};
    transform_piece(call, dft, tubes.sliced(0, part), slices.sliced(1, part), direction, on_hand);
  }
  if (!real || direction == Direction::inverse) return;
  const Tensor must_be_real = slices.sliced(0, {0, 2 - length % 2, length / 2});
  call->copy(call.zeros({1}, real_part(slices.dtype())).restrided(must_be_real.shape(), {0, 0}),
             linalg::imaginary_parts(must_be_real));
}

}  // namespace tenfold::tubal
