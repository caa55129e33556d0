#include "linalg/passes.hpp"

#include <algorithm>
#include <numeric>

#include "linalg/products.hpp"

namespace tenfold::linalg {
namespace {

/// A pass in blocks narrow enough that a wide temporary of `height` rows beside each stays small.
void pass_in_pieces(Call& call, Source& source, Index height, const Source::Visitor& visit) {
  constexpr Index temporary_bytes = Index{128} << 20U;
  const Index width = round_up(1 + temporary_bytes / (source.slabs() * height * size_of(widened(source.dtype()))), 64);
  source.pass(call, [&](const Tensor& block, Range range) {
    for (Index done = 0; done < range.count; done += width) {
      const Index count = std::min(width, range.count - done);
      visit(block.sliced(2, {done, count}), {range.start + done, count});
    }
  });
}

/// A pass over A - U B.
void pass_over_residual(Call& call, Source& source, const Tensor& basis, const Tensor& projection,
                        const Source::Visitor& visit) {
  pass_in_pieces(call, source, source.rows(), [&](const Tensor& block, Range range) {
    const Tensor difference = call.copy(block, basis.dtype());
    call->product(basis, projection.sliced(2, range), difference, {.scale = -1, .accumulate = true});
    visit(difference, range);
  });
}

Tensor zero_sums(Call& call, const Source& source, Index rows, Index columns) {
  return call.zeros({source.batch(), rows, columns}, widened(source.dtype()));
}

void add_energies(Call& call, const Tensor& slabs, std::vector<double>& sums) {
  const Tensor dense = slabs.is_contiguous() ? slabs : call.copy(slabs, slabs.dtype());
  const auto part = call.read(call->reduce(dense.reshaped({std::ssize(sums), -1}), Reduction::energy));
  std::ranges::transform(sums, part, sums.begin(), std::plus{});
}

}  // namespace

Tensor gram(Call& call, Source& source, Precision precision) {
  Tensor sum = call->allocate({source.batch(), source.rows(), source.rows()}, widened(source.dtype()));
  source.pass(call, [&](const Tensor& block, Range range) {
    call->product(block, adjoint(block), sum,
                  {.accumulate = range.start > 0, .hermitian = true, .precision = precision});
  });
  return sum;
}

Tensor rotated_gram(Call& call, Source& source, const Tensor& rotation) {
  Tensor sum = zero_sums(call, source, source.rows(), source.rows());
  pass_in_pieces(call, source, source.rows(), [&](const Tensor& block, Range) {
    const Tensor rotated = multiply(call, adjoint(rotation), block);
    call->product(rotated, adjoint(rotated), sum, {.accumulate = true, .hermitian = true});
  });
  return sum;
}

Tensor apply_gram(Call& call, Source& source, const Tensor& vectors, Precision precision) {
  Tensor sum = zero_sums(call, source, source.rows(), vectors.extent(2));
  const DType dtype = precision == Precision::native ? source.dtype() : vectors.dtype();
  const Tensor left = call.copy(vectors, dtype);
  pass_in_pieces(call, source, vectors.extent(2), [&](const Tensor& block, Range range) {
    const Tensor inner = call->allocate({source.slabs(), vectors.extent(2), range.count}, dtype);
    call->product(adjoint(left), block, inner, {.precision = precision});
    call->product(block, adjoint(inner), sum, {.accumulate = true, .precision = precision});
  });
  return sum;
}

Tensor random_range(Call& call, Source& source, Index count) {
  Tensor sum = zero_sums(call, source, source.rows(), count);
  pass_in_pieces(call, source, count, [&](const Tensor& block, Range range) {
    const Tensor mixing = random_matrices(call, {source.slabs(), range.count, count}, sum.dtype());
    call->product(block, mixing, sum, {.accumulate = true});
  });
  return sum;
}

std::vector<double> energies(Call& call, Source& source) {
  std::vector<double> sums(source.batch());
  source.pass(call, [&](const Tensor& block, Range) {
    add_energies(call, transposed(block).is_contiguous() ? transposed(block) : block, sums);
  });
  return sums;
}

Measured sketch(Call& call, Source& source, Index width) {
  const std::uint64_t seed = call.next_seed();
  const Tensor energy = call.zeros({source.batch()}, DType::float64);
  Tensor sum = call->allocate({source.batch(), source.rows(), width}, source.dtype());
  source.pass(call, [&](const Tensor& block, Range range) {
    if (range.start == 0 && block.stride(2) != 1) sum = transposed(sum.reshaped({-1, width, source.rows()}));
    call->sketch(block, sum, energy, {.seed = seed, .first_column = range.start * (source.slabs() / source.batch())});
  });
  return {sum, call.read(energy)};
}

Measured project(Call& call, Source& source, const Tensor& basis, const ProjectionOptions& options) {
  const Tensor out = call->allocate({source.slabs(), basis.extent(2), source.slab_columns()}, options.dtype);
  const Tensor energy = options.measure ? call.zeros({source.batch()}, DType::float64) : Tensor{};
  const Tensor left = options.precision == Precision::native ? call.copy(basis, source.dtype()) : basis;
  source.pass(call, [&](const Tensor& block, Range range) {
    call->product(adjoint(left), block, out.sliced(2, range),
                  {.precision = options.precision, .energy = options.measure ? &energy : nullptr});
  });
  return {out, options.measure ? call.read(energy) : std::vector<double>{}};
}

std::vector<double> residual(Call& call, Source& source, const Tensor& basis, const Tensor& projection) {
  std::vector<double> sums(source.batch());
  pass_over_residual(call, source, basis, projection,
                     [&](const Tensor& difference, Range) { add_energies(call, difference, sums); });
  return sums;
}

void refine_projection(Call& call, Source& source, const Tensor& basis, const Tensor& projection) {
  pass_over_residual(call, source, basis, projection, [&](const Tensor& difference, Range range) {
    call->product(adjoint(basis), difference, projection.sliced(2, range), {.accumulate = true});
  });
}

}  // namespace tenfold::linalg
