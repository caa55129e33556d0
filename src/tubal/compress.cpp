#include <cmath>
#include <utility>

#include "core/text.hpp"
#include "linalg/products.hpp"
#include "stream/choice.hpp"
#include "tubal/truncation.hpp"

namespace tenfold::tubal {
namespace {

Index terms_in(const Shape& ranks, Range frequencies) {
  Index sum = 0;
  for (Index entry = 0; entry < frequencies.count; ++entry) sum += ranks[frequencies.start + entry * frequencies.step];
  return sum;
}

/// The kept terms of a group, one after another.
Tensor terms_of(Call& call, const LowRankSlices& group, DType dtype) {
  const Index m = group.left.extent(1);
  const Index most = group.left.extent(2);
  const Index n = group.right.extent(2);
  const Tensor padded = call->allocate({group.frequencies.count, most, m + n}, dtype);
  call->copy(transposed(group.left), padded.sliced(2, {0, m}));
  call->copy(group.right, padded.sliced(2, {m, n}));
  if (std::ranges::min(group.ranks) == most) return padded.reshaped({group.frequencies.count * most, m + n});
  std::vector<double> kept;
  for (Index entry = 0; entry < group.frequencies.count; ++entry) {
    for (Index term = 0; term < group.ranks[entry]; ++term) kept.push_back(static_cast<double>(entry * most + term));
  }
  if (kept.empty()) return call->allocate({0, m + n}, dtype);
  return call.copy(call->look_up(padded.reshaped({1, -1, m + n}), call.write(kept), {}), dtype);
}

/// Adds up the terms of some frequencies, a few at a time so that padding to one rank wastes little.
void rebuild(Call& call, const Tensor& terms, const Shape& ranks, Range frequencies, Index m, const Tensor& slices) {
  const Index width = terms.extent(1);
  const auto rank_of = [&](Index entry) { return ranks[frequencies.start + entry * frequencies.step]; };
  const auto multiply = [&](const Tensor& stack, Range part) {
    call->product(transposed(stack.sliced(2, {0, m})), stack.sliced(2, {m, width - m}), slices.sliced(0, part),
                  {.precision = Precision::plain});
  };
  Index alike = 0;
  while (alike < frequencies.count && rank_of(alike) == rank_of(0)) ++alike;
  if (alike == frequencies.count && terms.size() > 0) return multiply(terms.reshaped({alike, -1, width}), {0, alike});

  const Tensor with_zero = call.zeros({1, terms.extent(0) + 1, width}, terms.dtype());
  call->copy(terms.reshaped({1, terms.extent(0), width}), with_zero.sliced(1, {1, terms.extent(0)}));
  const Index together =
      ceil_div(std::max<Index>(1 << 18, static_cast<Index>(call->traits().flops_per_operation / 64)), m * (width - m));
  for (Index first = 0, passed = 0; first < frequencies.count; first += together) {
    const Index count = std::min(together, frequencies.count - first);
    Index most = 1;
    for (Index entry = first; entry < first + count; ++entry) most = std::max(most, rank_of(entry));
    std::vector<double> rows(count * most);
    for (Index entry = 0; entry < count; ++entry) {
      for (Index term = 0; term < rank_of(first + entry); ++term)
        rows[entry * most + term] = static_cast<double>(++passed);
    }
    const Tensor padded = call.copy(call->look_up(with_zero, call.write(rows), {}), terms.dtype());
    multiply(padded.reshaped({count, most, width}), {first, count});
  }
}

Tensor part_of(Call& call, const Compressed& x, const std::vector<Range>& ranges) {
  const Frequencies frequencies{x.shape()[2], !is_complex(x.dtype())};
  const Shape shape = stream::shape_of(ranges);
  const Spectrum spectrum =
      frequencies.with(call->allocate({frequencies.count(), shape[0], shape[1]}, complex_of(x.dtype())));
  const auto selected = [&](const Tensor& terms) {
    const auto is_whole = [&](Index mode) { return shape[mode] == x.shape()[mode] && ranges[mode].step == 1; };
    if (is_whole(0) && is_whole(1) && terms.size() > 0) return call.take(terms);
    Tensor part = call->allocate({terms.extent(0), shape[0] + shape[1]}, terms.dtype());
    if (part.size() == 0) return part;
    call->copy(call.resident(terms.sliced(1, {0, x.shape()[0]}).sliced(1, ranges[0])), part.sliced(1, {0, shape[0]}));
    call->copy(call.resident(terms.sliced(1, {x.shape()[0], x.shape()[1]}).sliced(1, ranges[1])),
               part.sliced(1, {shape[0], shape[1]}));
    return part;
  };
  std::vector<Tensor> terms{selected(x.real_terms()), selected(x.complex_terms())};
  const auto summed = [&] {
    rebuild(call, terms[1], x.ranks(), frequencies.complex_ones(), shape[0],
            spectrum.slices.sliced(0, frequencies.complex_ones()));
    if (frequencies.real) {
      const Tensor stack = call->allocate({frequencies.real_ones().count, shape[0], shape[1]}, x.dtype());
      rebuild(call, terms[0], x.ranks(), frequencies.real_ones(), shape[0], stack);
      store_real_slices(call, stack, spectrum);
    }
    return to_tubes(call, spectrum);
  };
  Tensor tubes = summed();

  // Slices are up to k times the tensor's entries, so terms near the dtype's limits are summed again, scaled down.
  const double largest = std::ranges::max(call.read(call->reduce_each(terms, Reduction::largest)));
  if (largest > (is_wide(x.dtype()) ? 1e100 : 1e18) && std::isfinite(largest)) {
    constexpr int exponent = 16;
    for (Tensor& own : terms) multiply_by_power_of_two(call, own = call.copy(own, own.dtype()), -exponent);
    tubes = {};
    tubes = summed();
    multiply_by_power_of_two(call, tubes, 2 * exponent);
  }
  return tubes.sliced(2, ranges[2]);
}

/// Collects the groups' terms, times 2^exponent, into the caller's result.
class Packer {
 public:
  Packer(Call& call, const Shape& shape, DType dtype, int exponent, const Shape& most_ranks)
      : call_(call), shape_(shape), dtype_(dtype), exponent_(exponent) {
    const Frequencies frequencies{shape[2], !is_complex(dtype)};
    terms_[0] =
        call.allocate_result({terms_in(most_ranks, frequencies.real_ones()), shape[0] + shape[1]}, real_part(dtype));
    terms_[1] = call.allocate_result({terms_in(most_ranks, frequencies.complex_ones()), shape[0] + shape[1]},
                                     complex_of(dtype));
  }

  void add(const LowRankSlices& group) {
    const std::size_t kind = is_complex(group.left.dtype()) ? 1 : 0;
    const Tensor own = terms_of(call_, group, terms_[kind].dtype());
    multiply_by_power_of_two(call_, own, exponent_ / 2);  // a term is a product of two of its parts
    stream::Store(terms_[kind].sliced(0, {counts_[kind], own.extent(0)})).write(call_, own);
    counts_[kind] += own.extent(0);
    place(group.ranks, group.frequencies, ranks_);
  }

  Compressed result(Accuracy accuracy) const {
    const auto filled = [&](int kind) {
      return call_.deliver(terms_[kind].sliced(0, {0, counts_[kind]}), terms_[kind].dtype());
    };
    return {shape_, dtype_, ranks_, filled(0), filled(1), accuracy};
  }

 private:
  Call& call_;
  Shape shape_;
  DType dtype_;
  int exponent_;
  Shape ranks_;

  /// Of the real frequencies, and of the complex ones.
  Tensor terms_[2];
  Index counts_[2] = {};
};

Compressed compress_slices(Call& call, const StoredSlices& slices, const stream::Store& a, linalg::Budget budget) {
  call->monitor().begin_stage(1, static_cast<double>(a.bytes()));
  SliceTruncator truncator(call, slices, linalg::Ranks::by_threshold, budget);
  Packer packer(call, a.shape(), a.dtype(), slices.exponent(), truncator.most_ranks());
  truncator.run([&](const LowRankSlices& group) { packer.add(group); });
  return packer.result(budget.accuracy());
}

}  // namespace

Compressed::Compressed(Shape shape, DType dtype, Shape ranks, Tensor real_terms, Tensor complex_terms,
                       Accuracy accuracy)
    : shape_(std::move(shape)),
      dtype_(dtype),
      ranks_(std::move(ranks)),
      real_terms_(std::move(real_terms)),
      complex_terms_(std::move(complex_terms)),
      accuracy_(accuracy) {
  require(shape_.size() == 3 && element_count(shape_) > 0,
          "tubal.Compressed: the shape must be (m, n, k), with no extent of 0, got ", shape_);
  const Frequencies frequencies{shape_[2], !is_complex(dtype)};
  require(std::ssize(ranks_) == frequencies.count() && std::ranges::min(ranks_) >= 0 &&
              std::ranges::max(ranks_) <= std::min(shape_[0], shape_[1]),
          "tubal.Compressed: shape ", shape_, " needs ", frequencies.count(), " ranks from 0 to ",
          std::min(shape_[0], shape_[1]));
  const auto check = [&](const Tensor& terms, Range range, DType wanted) {
    const Shape expected{terms_in(ranks_, range), shape_[0] + shape_[1]};
    require(terms.shape() == expected && terms.dtype() == wanted, "tubal.Compressed: the ranks need ", name(wanted),
            " terms of shape ", expected, ", got ", name(terms.dtype()), " of shape ", terms.shape());
  };
  check(real_terms_, frequencies.real_ones(), real_part(dtype));
  check(complex_terms_, frequencies.complex_ones(), complex_of(dtype));
  require(complex_terms_.device() == device(), "tubal.Compressed: the terms must be on one device");
}

double Compressed::compression() const {
  return static_cast<double>(element_count(shape_) * size_of(dtype_)) /
         static_cast<double>(std::max(real_terms_.bytes() + complex_terms_.bytes(), size_of(dtype_)));
}

Compressed pack(Call& call, const std::vector<LowRankSlices>& groups, const Shape& shape, DType dtype, int exponent,
                Accuracy accuracy) {
  Shape ranks;
  for (const LowRankSlices& group : groups) place(group.ranks, group.frequencies, ranks);
  Packer packer(call, shape, dtype, exponent, ranks);
  for (const LowRankSlices& group : groups) packer.add(group);
  return packer.result(accuracy);
}

Compressed compress(const Input& a, const TruncationOptions& options, const Context& context) {
  constexpr const char* caller = "tubal.compress";
  linalg::require_limit(caller, options);
  const stream::Store input(a);
  checked_shape(caller, input.shape());
  const linalg::Budget budget = budget_for(caller, options, input.dtype());
  Call call(context, input.home(), options.seed);
  std::optional<Compressed> result = stream::try_resident(call, input, 2 * input.bytes(), [&](const Tensor& x) {
    return compress_slices(call, StoredSlices(enter_scaled(call, caller, x)), input, budget);
  });
  if (!result) result = compress_slices(call, StoredSlices::scaled(call, caller, input), input, budget);
  call.finish();
  return *result;
}

Tensor slice(const Compressed& x, const std::vector<Range>& ranges, const Context& context) {
  require(ranges.size() == 3, "slice: a tensor of order 3 needs as many ranges, got ", ranges.size());
  const Shape shape = stream::shape_of(ranges);
  if (element_count(shape) == 0) return Call({.stream = context.stream}, x.device())->allocate(shape, x.dtype());
  Call call(context, x.device());
  Tensor result = stream::rebuilt(call, x.device(), ranges, x.dtype(),
                                  [&](const std::vector<Range>& part) { return part_of(call, x, part); });
  call.finish();
  return result;
}

Tensor full(const Compressed& x, const Context& context) { return slice(x, stream::whole_box(x.shape()), context); }

}  // namespace tenfold::tubal
