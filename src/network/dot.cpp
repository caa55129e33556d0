#include "backend/exponents.hpp"
#include "linalg/products.hpp"
#include "network/operands.hpp"
#include "network/sweep.hpp"

namespace tenfold {
namespace {

using namespace network;

/// One operand, with a binary exponent for each index of each rank so that nothing overflows on the way.
class Side {
 public:
  Side(Call& call, const Network& x) : call_(call), x_(x) {}

  /// The next node's core, with entries near 1.
  Tensor next_core() {
    const Node& node = x_.nodes()[exponents_.size()];
    const ScaledCore core{call_.take(x_.cores()[exponents_.size()]), of_child(exponents_, node.left),
                          of_child(exponents_, node.right)};
    return call_->rescale(core, exponents_.emplace_back(call_->leading_exponents(core)));
  }

  /// Takes into the exponents the size of each column of the overlaps, which run over this side's vectors.
  Tensor normalize(const Tensor& overlaps) {
    const ScaledCore columns{.values = call_.take(overlaps), .last = exponents_.back()};
    exponents_.back() = call_->leading_exponents(columns);
    return call_->rescale(columns, exponents_.back());
  }

  double root_exponent() const { return call_.read(exponents_.back()).front(); }

 private:
  Call& call_;
  const Network& x_;
  std::vector<Tensor> exponents_;
};

}  // namespace

std::complex<double> dot(const Network& a, const Network& b, const Context& context) {
  require_compatible("dot", a, b);
  Call call(context, a.device());
  Side bra(call, a);
  Side ket(call, b);
  std::vector<Tensor> overlaps;
  for (const Node& node : a.nodes()) {
    begin_node(call, overlaps.size(), a.nodes().size());
    const Tensor moved = with_children(call, node, ket.next_core(), overlaps);
    Tensor overlap = linalg::multiply(call, adjoint(as_columns(bra.next_core())), as_columns(moved));
    // Sizes drift by a few powers of two a node, so the sides may take turns.
    overlap = overlaps.size() % 2 == 0 ? ket.normalize(overlap) : transposed(bra.normalize(transposed(overlap)));
    overlaps.push_back(overlap);
  }
  const Index count = is_complex(a.dtype()) ? 2 : 1;
  std::vector<double> parts = call.read(Tensor(overlaps.back().data(), DType::float64, {count}, {}, call->device()));
  parts.resize(2);
  const double exponent = bra.root_exponent() + ket.root_exponent();
  call.finish();
  return {times_power_of_two(parts[0], exponent), times_power_of_two(parts[1], exponent)};
}

}  // namespace tenfold
