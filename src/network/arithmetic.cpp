// Exact operations, which work core by core.

#include <algorithm>
#include <cmath>

#include "linalg/contract.hpp"
#include "linalg/products.hpp"
#include "network/operands.hpp"

namespace tenfold {
namespace {

using namespace network;

/// Times the factor. The contiguous core may be overwritten.
Tensor scaled(Call& call, const Tensor& core, std::complex<double> factor) {
  if (factor.imag() == 0) {
    linalg::multiply_by(call, core, factor.real());
    return core;
  }
  Tensor out = call->allocate(core.shape(), core.dtype());
  const Tensor number = linalg::as_complex(call.write({factor.real(), factor.imag()})).reshaped({1, 1, 1});
  call->product(number, core.reshaped({1, 1, -1}), out.reshaped({1, 1, -1}), {});
  return out;
}

/// The two cores as diagonal blocks, which overlap along the modes that are not ranks between nodes.
Tensor direct_sum(Call& call, const Node& node, bool is_root, const Tensor& a, const Tensor& b) {
  const bool is_bond[] = {node.left != Node::none, node.right != Node::none, !is_root};
  Shape shape = a.shape();
  for (Index mode = 0; mode < 3; ++mode) shape[mode] += is_bond[mode] ? b.extent(mode) : 0;
  const bool has_gaps = std::ranges::count(is_bond, true) > 1;
  Tensor sum = has_gaps ? call.zeros(shape, a.dtype()) : call->allocate(shape, a.dtype());
  Tensor first = sum;
  Tensor second = sum;
  for (Index mode = 0; mode < 3; ++mode) {
    first = first.sliced(mode, {.count = a.extent(mode)});
    second = second.sliced(mode, {shape[mode] - b.extent(mode), b.extent(mode)});
  }
  call->copy(a, first);
  shape == a.shape() ? call->add(b, sum, 1) : call->copy(b, second);
  return sum;
}

Network combine(std::string_view caller, const Network& a, const Network& b, double sign, const Context& context) {
  require_compatible(caller, a, b);
  Call call(context, a.device());
  std::vector<Tensor> cores = take_cores(call, b);
  if (sign != 1) cores.back() = scaled(call, call.copy(cores.back(), b.dtype()), sign);
  for (std::size_t node = 0; node < cores.size(); ++node) {
    cores[node] =
        direct_sum(call, a.nodes()[node], node + 1 == cores.size(), call.resident(a.cores()[node]), cores[node]);
  }
  return a.with_cores(finish_cores(call, cores, a.dtype()));
}

std::vector<Tensor> copied_cores(Call& call, const Network& x) {
  std::vector<Tensor> cores;
  cores.reserve(x.cores().size());
  for (const Tensor& core : x.cores()) cores.push_back(call->allocate(core.shape(), x.dtype()));
  call->copy_each(take_cores(call, x), cores);
  return cores;
}

}  // namespace

Network add(const Network& a, const Network& b, const Context& context) { return combine("add", a, b, 1, context); }

Network subtract(const Network& a, const Network& b, const Context& context) {
  return combine("subtract", a, b, -1, context);
}

Network multiply(const Network& a, const Network& b, const Context& context) {
  require_compatible("multiply", a, b);
  Call call(context, a.device());
  std::vector<Tensor> cores;
  for (const Node& node : a.nodes()) {
    begin_node(call, cores.size(), a.nodes().size());
    const Tensor first = call.resident(a.cores()[cores.size()]);
    const Tensor second = call.resident(b.cores()[cores.size()]);
    const bool shares_mode = node.right == Node::none;
    const Tensor core =
        linalg::contract(call, {{first, {0, 2, 4}}, {second, {1, shares_mode ? 2 : 3, 5}}}, {0, 1, 2, 3, 4, 5});
    cores.push_back(core.reshaped({first.extent(0) * second.extent(0), -1, first.extent(2) * second.extent(2)}));
  }
  return a.with_cores(finish_cores(call, cores, a.dtype()));
}

Network scale(const Network& x, std::complex<double> factor, const Context& context) {
  require(factor.imag() == 0 || is_complex(x.dtype()), "scale: a tensor of ", name(x.dtype()),
          " cannot take the complex factor ", factor);
  Call call(context, x.device());
  std::vector<Tensor> cores = copied_cores(call, x);
  // A factor far from 1 is shared among the cores, so that it overflows none of them.
  const double size = std::abs(factor);
  const bool shared = std::isnormal(size) && std::abs(std::ilogb(size)) > (is_wide(x.dtype()) ? 200 : 24);
  const int share = shared ? std::ilogb(size) / static_cast<int>(cores.size()) : 0;
  for (std::size_t node = 0; share != 0 && node + 1 < cores.size(); ++node) {
    cores[node] = scaled(call, cores[node], std::ldexp(1.0, share));
    factor *= std::ldexp(1.0, -share);
  }
  cores.back() = scaled(call, cores.back(), factor);
  return x.with_cores(finish_cores(call, cores, x.dtype()), x.accuracy());
}

Network conjugate(const Network& x, const Context& context) {
  Call call(context, x.device());
  const std::vector<Tensor> cores = copied_cores(call, x);
  for (const Tensor& core : cores) linalg::conjugated(call, core);
  return x.with_cores(finish_cores(call, cores, x.dtype()), x.accuracy());
}

}  // namespace tenfold
