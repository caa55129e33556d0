#include <algorithm>
#include <cmath>
#include <optional>

#include "backend/exponents.hpp"
#include "core/modes.hpp"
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

/// The overlaps of the two operands' vectors at a node, given those at earlier ones.
Tensor overlaps_at(Call& call, const Node& node, const Tensor& bra, const Tensor& ket,
                   const std::vector<Tensor>& earlier) {
  const Tensor image = as_columns(with_children(call, node, ket, earlier));
  Tensor overlaps = call->allocate({1, bra.extent(2), ket.extent(2)}, widened(bra.dtype()));
  call->product(adjoint(as_columns(bra)), image, overlaps,
                {.precision = is_wide(image.dtype()) ? Precision::plain : Precision::wide});
  return overlaps;
}

std::complex<double> number_in(Call& call, const Tensor& wide) {
  const Index count = is_complex(wide.dtype()) ? 2 : 1;
  const std::vector<double> parts = call.read(Tensor(wide.data(), DType::float64, {count}, {}, call->device()));
  return {parts.front(), count == 2 ? parts.back() : 0};
}

/// Without exponents, unless that may have lost digits. Overflow shows in the result. What underflows is under 2^-1022,
/// and later cores multiply it by their norms at most.
std::optional<std::complex<double>> plain_dot(Call& call, const Network& a, const Network& b) {
  const std::vector<Tensor> cores = joined(take_cores(call, a), take_cores(call, b));
  double growth = 0;
  for (const double energy : call.read(call->reduce_each(cores, Reduction::energy)))
    growth += std::log2(std::max(energy, 1.0)) / 2;
  if (!(growth < 900)) return std::nullopt;
  std::vector<Tensor> overlaps;
  for (const Node& node : a.nodes()) {
    begin_node(call, overlaps.size(), a.nodes().size());
    overlaps.push_back(
        overlaps_at(call, node, cores[overlaps.size()], cores[a.nodes().size() + overlaps.size()], overlaps));
  }
  const std::complex<double> value = number_in(call, overlaps.back());
  const bool trusted = std::isfinite(std::abs(value)) && std::log2(std::abs(value)) > growth - 920;
  return trusted ? std::optional(value) : std::nullopt;
}

std::complex<double> scaled_dot(Call& call, const Network& a, const Network& b) {
  Side bra(call, a);
  Side ket(call, b);
  std::vector<Tensor> overlaps;
  for (const Node& node : a.nodes()) {
    begin_node(call, overlaps.size(), a.nodes().size());
    Tensor overlap = overlaps_at(call, node, bra.next_core(), ket.next_core(), overlaps);
    // Sizes drift by a few powers of two a node, so the sides may take turns.
    overlap = overlaps.size() % 2 == 0 ? ket.normalize(overlap) : transposed(bra.normalize(transposed(overlap)));
    overlaps.push_back(overlap);
  }
  const std::complex<double> value = number_in(call, overlaps.back());
  const double exponent = bra.root_exponent() + ket.root_exponent();
  return {times_power_of_two(value.real(), exponent), times_power_of_two(value.imag(), exponent)};
}

}  // namespace

std::complex<double> dot(const Network& a, const Network& b, const Context& context) {
  require_compatible("dot", a, b);
  Call call(context, a.device());
  std::optional<std::complex<double>> value = plain_dot(call, a, b);
  if (!value) value = scaled_dot(call, a, b);
  call.finish();
  return *value;
}

}  // namespace tenfold
