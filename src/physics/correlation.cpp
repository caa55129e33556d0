// With orthonormal columns in every core, the sites before an operator drop out. Those after it are a density matrix.

#include <algorithm>
#include <map>

#include "backend/blocks/operations.hpp"
#include "core/text.hpp"
#include "linalg/products.hpp"
#include "network/operands.hpp"
#include "physics/local_operator.hpp"
#include "physics/state.hpp"
#include "tenfold/measure.hpp"

namespace tenfold::physics {
namespace {

using linalg::multiply;

/// A canonical state and its density matrices.
class Chain {
 public:
  Chain(Call& call, std::string_view caller, const tt::TensorTrain& state, bool complex)
      : call_(call),
        cores_(canonical_cores(call, caller, state, complex ? DType::complex128 : widened(state.dtype()))) {
    for (Tensor& core : cores_) core = call.take(core.permuted({1, 0, 2}));
    densities_.assign(cores_.size() + 1, linalg::identities(call, 1, 1, cores_.front().dtype()));
    for (Index site = std::ssize(cores_) - 1; site > 0; --site) densities_[site] = closing(site, cores_[site]);
  }

  /// The core, (d, before, after), with an operator applied.
  Tensor applied(Index site, const SmallMatrix& matrix) {
    const Tensor& core = cores_[site];
    const Tensor entries = Tensor::view(matrix.data(), {1, core.extent(0), core.extent(0)});
    const Tensor local = call_.take(is_complex(core.dtype()) ? entries : linalg::real_parts(entries));
    return multiply(call_, local, core.reshaped({1, core.extent(0), -1})).reshaped(core.shape());
  }

  /// The operator in the basis after its site, [bra, ket].
  Tensor opening(Index site, const Tensor& applied) {
    const Shape columns{1, -1, applied.extent(2)};
    return multiply(call_, adjoint(cores_[site].reshaped(columns)), applied.reshaped(columns));
  }

  /// C such that an operator O before the site, times this one on it, has the expectation Σ O ∘ C.
  Tensor closing(Index site, const Tensor& applied) {
    Tensor result = call_->allocate({1, applied.extent(1), applied.extent(1)}, applied.dtype());
    call_->product({cores_[site], true}, multiply(call_, densities_[site + 1], transposed(applied)), result, {});
    return result;
  }

  /// Carries a stack of operators over a site, into the first matrices of `to`.
  void carry(Index site, const Tensor& open, const Tensor& to) {
    const Matrices core(cores_[site]);
    const Tensor images = call_->allocate({open.extent(0), core.count * core.rows, core.columns}, open.dtype());
    blocks::Program program(2);
    for (Index state = 0; state < core.count; ++state)
      program[0].push_back(
          {Matrices(images.sliced(1, {state * core.rows, core.rows})), {{1, Matrices(open), core.at(state)}}});
    program[1].push_back({Matrices(to.sliced(0, {0, open.extent(0)})),
                          {{1, blocks::matrix_of(cores_[site]).adjoint(), Matrices(images)}}});
    call_.blocks().run(program);
  }

  /// Σ O ∘ C for each O of a stack.
  std::vector<Number> values(const Tensor& open, const Tensor& closing) {
    const Tensor sums = multiply(call_, open.reshaped({1, open.extent(0), -1}), closing.reshaped({1, -1, 1}));
    const std::vector<double> real = call_.read(sums);
    const std::vector<double> imaginary =
        is_complex(sums.dtype()) ? call_.read(linalg::imaginary_parts(sums)) : std::vector<double>(real.size());
    std::vector<Number> numbers(real.size());
    std::ranges::transform(real, imaginary, numbers.begin(), [](double re, double im) { return Number(re, im); });
    return numbers;
  }

  Number expectation(Index site, const SmallMatrix& matrix) {
    return values(opening(site, applied(site, matrix)), densities_[site + 1]).front();
  }

  const Tensor& core(Index site) const { return cores_[site]; }

 private:
  Call& call_;
  std::vector<Tensor> cores_;

  /// At each bond, [bra, ket].
  std::vector<Tensor> densities_;
};

/// An operator's matrix on each of some sites. One that is wholly imaginary is divided by i, to keep the work real.
struct Placement {
  Placement(std::string_view caller, const LocalOperator& what, const Shape& sites, const Shape& extents) {
    for (const Index site : sites) {
      require(site >= 0 && site < std::ssize(extents), caller, ": site ", site, " is outside 0 to ",
              extents.size() - 1);
      try {
        matrices[site] = matrix_of(what, extents[site]);
      } catch (const InvalidArgument& cause) {
        throw InvalidArgument(text(caller, ": on site ", site, ", ", cause.what()));
      }
    }
    if (any([](Number entry) { return entry.real() != 0; })) return;
    phase = {0, 1};
    for (auto& [site, matrix] : matrices)
      std::ranges::transform(matrix, matrix.begin(), [](Number entry) { return entry.imag(); });
  }

  bool any(bool (*holds)(Number)) const {
    return std::ranges::any_of(matrices, [&](const auto& placed) { return std::ranges::any_of(placed.second, holds); });
  }
  bool is_complex() const {
    return any([](Number entry) { return entry.imag() != 0; });
  }

  std::map<Index, SmallMatrix> matrices;
  Number phase = 1;
};

using Pairs = std::map<std::pair<Index, Index>, Number>;

/// ⟨firstᵢ secondⱼ⟩ for all i < j, without their phases.
Pairs ordered_pairs(Call& call, Chain& chain, const Placement& first, const Placement& second) {
  Pairs found;
  if (first.matrices.empty() || second.matrices.empty()) return found;
  Shape opened;
  Tensor open;
  const Index last = second.matrices.rbegin()->first;
  for (Index site = first.matrices.begin()->first; site <= last; ++site) {
    network::begin_node(call, site, last + 1);
    const Index count = std::ssize(opened);
    if (count > 0 && second.matrices.contains(site)) {
      const auto values = chain.values(open, chain.closing(site, chain.applied(site, second.matrices.at(site))));
      for (Index i = 0; i < count; ++i) found[{opened[i], site}] = values[i];
    }
    if (first.matrices.contains(site)) opened.push_back(site);
    const Index rank = chain.core(site).extent(2);
    const Tensor next = call->allocate({std::ssize(opened), rank, rank}, chain.core(site).dtype());
    if (count > 0) chain.carry(site, open, next);
    if (std::ssize(opened) > count)
      call->copy(chain.opening(site, chain.applied(site, first.matrices.at(site))), next.sliced(0, {count, 1}));
    open = next;
  }
  return found;
}

}  // namespace

std::vector<Number> expectation(const tt::TensorTrain& state, const LocalOperator& a, const Shape& sites,
                                const Context& context) {
  const Placement placed("expectation", a, sites, state.shape());
  Call call(context, state.device());
  Chain chain(call, "expectation", state, placed.is_complex());
  std::vector<Number> values;
  for (const Index site : sites) values.push_back(placed.phase * chain.expectation(site, placed.matrices.at(site)));
  call.finish();
  return values;
}

std::vector<Number> correlation(const tt::TensorTrain& state, const LocalOperator& a, const LocalOperator& b,
                                const Shape& rows, const Shape& columns, const Context& context) {
  const Placement left("correlation", a, rows, state.shape());
  const Placement right("correlation", b, columns, state.shape());
  Call call(context, state.device());
  Chain chain(call, "correlation", state, left.is_complex() || right.is_complex());
  const Pairs above = ordered_pairs(call, chain, left, right);
  const Pairs below = left.matrices == right.matrices ? above : ordered_pairs(call, chain, right, left);
  std::vector<Number> values;
  for (const Index i : rows) {
    for (const Index j : columns) {
      const Number value = i < j   ? above.at({i, j})
                           : i > j ? below.at({j, i})
                                   : chain.expectation(i, product_of(left.matrices.at(i), right.matrices.at(i)));
      values.push_back(left.phase * right.phase * value);
    }
  }
  call.finish();
  return values;
}

}  // namespace tenfold::physics
