#include "tubal/stored_slices.hpp"

#include <cmath>

#include "linalg/products.hpp"
#include "linalg/scaling.hpp"

namespace tenfold::tubal {
namespace {

using stream::Box;
using stream::Store;

/// Blocks that hold all of one mode. They are half the usual size, as a transform takes several copies.
stream::Tiling whole_along(Call& call, const Store& store, Index mode) {
  Shape unit(3, 1);
  unit[mode] = store.shape()[mode];
  return {stream::whole_box(store.shape()), store.memory_order(), unit,
          call->block_bytes() / 2 / size_of(store.dtype())};
}

Tensor divided(Call& call, const Tensor& block, int exponent) {
  if (exponent == 0) return block;
  Tensor copy = call.copy(block, block.dtype());
  linalg::multiply_by(call, copy, std::ldexp(1.0, -exponent));
  return copy;
}

}  // namespace

StoredSlices::StoredSlices(const Scaled& scaled)
    : frequencies_(frequencies_of(scaled.spectrum)),
      store_(scaled.spectrum.slices),
      streamed_(false),
      exponent_(scaled.exponent),
      energy_(scaled.summary.sum) {}

StoredSlices::StoredSlices(Call& call, const Spectrum& x) : StoredSlices(frequencies_of(x), Store(x.slices), true) {
  call.prepare_to_stream();
}

StoredSlices::StoredSlices(Call& call, const Store& tubes, int exponent)
    : frequencies_{tubes.shape()[2], !is_complex(tubes.dtype())}, streamed_(true), exponent_(exponent) {
  call.prepare_to_stream();
  const Range all{0, frequencies_.count()};
  store_ = Store::allocate(call, {all.count, tubes.shape()[0], tubes.shape()[1]}, complex_of(tubes.dtype()));
  const Store source = element_count(tubes.chunk()) > 1 ? tubes.copied(call) : tubes;
  call->monitor().begin_stage(0.25, 1);
  call->monitor().begin_pass(1);
  source.read(call, whole_along(call, source, 2), [&](const Box& box, const Tensor& block) {
    const Tensor slices = enter(call, divided(call, block, exponent)).slices;
    store_.part({all, box[0], box[1]}).write(call, slices);
    energy_ += linalg::squared_norm(call, slices);
  });
}

std::optional<int> StoredSlices::safe_exponent(Call& call, std::string_view caller, const Store& x) const {
  if (linalg::is_safe(energy_, dtype())) return std::nullopt;
  return linalg::exponent_of(caller, x.largest(call)) & ~1;
}

StoredSlices StoredSlices::scaled(Call& call, std::string_view caller, const Store& x) {
  StoredSlices plain(call, x, 0);
  const std::optional<int> exponent = plain.safe_exponent(call, caller, x);
  if (!exponent) return plain;
  plain.store_ = {};
  return {call, x, *exponent};
}

StoredSlices StoredSlices::scaled(Call& call, std::string_view caller, const Spectrum& x) {
  StoredSlices result(call, x);
  const Store given = result.store_;
  given.read(call, given.tiling(call),
             [&](const Box&, const Tensor& block) { result.energy_ += linalg::squared_norm(call, call.take(block)); });
  const std::optional<int> exponent = result.safe_exponent(call, caller, given);
  if (!exponent) return result;
  result = {result.frequencies_, Store::allocate(call, given.shape(), given.dtype()), true};
  result.exponent_ = *exponent;
  given.read(call, given.tiling(call), [&](const Box& box, const Tensor& block) {
    const Tensor slices = call.take(divided(call, block, *exponent));
    result.store_.part(box).write(call, slices);
    result.energy_ += linalg::squared_norm(call, slices);
  });
  return result;
}

template <Domain T>
StoredSlices StoredSlices::alike(Call& call, Index m, Index n) const {
  const Shape shape{frequencies_.count(), m, n};
  if (!streamed_) return {frequencies_, Store(call->allocate(shape, dtype())), false};
  return {
      frequencies_,
      std::same_as<T, Spectrum> ? Store(call.allocate_result(shape, dtype())) : Store::allocate(call, shape, dtype()),
      true};
}

std::vector<Range> StoredSlices::groups(Call& call, Range frequencies, Index bytes) const {
  const Index most = streamed_ ? std::max<Index>(1, call.spare_bytes() / bytes) : frequencies.count;
  std::vector<Range> all;
  for (Index done = 0; done < frequencies.count; done += most)
    all.push_back(
        {frequencies.start + done * frequencies.step, std::min(most, frequencies.count - done), frequencies.step});
  return all;
}

std::vector<Range> StoredSlices::groups_to_factorize(Call& call) const {
  // Half of the room is left for the factors' own stores.
  const Index side = std::min(rows(), columns());
  const Index bytes = 2 * (6 * rows() * columns() + 12 * side * side) * size_of(DType::complex128);
  std::vector<Range> all = groups(call, frequencies_.real_ones(), bytes);
  std::ranges::copy(groups(call, frequencies_.complex_ones(), bytes), std::back_inserter(all));
  return all;
}

Tensor StoredSlices::read(Call& call, Range group) const { return call.take(part(group).read(call)); }

Tensor StoredSlices::matrices(Call& call, Range group) const {
  if (!frequencies_.is_real(group.start)) return read(call, group);
  return call.copy(linalg::real_parts(part(group).read(call)), real_part(dtype()));
}

void StoredSlices::write(Call& call, Range group, const Tensor& stack) const {
  if (stack.dtype() == dtype()) return part(group).write(call, stack);
  part(group).write(call, is_complex(stack.dtype()) ? call.copy(stack, dtype()) : complex_copy(call, stack, dtype()));
}

template <Domain T>
T StoredSlices::leave(Call& call) const {
  if (!streamed_) return tubal::leave<T>(call, frequencies_.with(*store_.memory()), dtype());
  if constexpr (std::same_as<T, Spectrum>) {
    return frequencies_.with(call.deliver(*store_.memory(), dtype()));
  } else {
    const DType own = frequencies_.real ? real_part(dtype()) : dtype();
    const Tensor result = call.allocate_result({rows(), columns(), frequencies_.length}, own);
    store_.read(call, whole_along(call, store_, 0), [&](const Box& box, const Tensor& block) {
      Store(result)
          .part({box[1], box[2], {0, frequencies_.length}})
          .write(call, to_tubes(call, frequencies_.with(block)));
    });
    return call.deliver(result, own);
  }
}

template StoredSlices StoredSlices::alike<Tensor>(Call&, Index, Index) const;
template StoredSlices StoredSlices::alike<Spectrum>(Call&, Index, Index) const;
template Tensor StoredSlices::leave(Call&) const;
template Spectrum StoredSlices::leave(Call&) const;

}  // namespace tenfold::tubal
