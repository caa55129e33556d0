#include "physics/operator_train.hpp"

#include <algorithm>
#include <tuple>

#include "backend/call.hpp"
#include "linalg/products.hpp"

namespace tenfold::physics {

void OperatorSite::sort() {
  std::ranges::stable_sort(transitions, {}, [](const Transition& t) { return std::tuple(t.to, t.row, t.column); });
}

void OperatorSite::add_identity(Index from, Index to, Number factor) {
  for (Index state = 0; state < extent; ++state) transitions.push_back({from, to, state, state, factor});
}

bool OperatorTrain::is_complex() const {
  return constant.imag() != 0 || std::ranges::any_of(sites, [](const OperatorSite& site) {
           return std::ranges::any_of(site.transitions, [](const Transition& t) { return t.value.imag() != 0; });
         });
}

OperatorSite mirrored(const OperatorSite& site) {
  OperatorSite result{site.extent, site.channels_after, site.channels_before, site.transitions};
  for (Transition& t : result.transitions) t = {mirrored(t.to), mirrored(t.from), t.row, t.column, t.value};
  result.sort();
  return result;
}

OperatorSite empty_site(Index channels) {
  OperatorSite site{1, channels, channels};
  for (Index channel = 0; channel < channels; ++channel) site.add_identity(channel, channel);
  return site;
}

OperatorSite squared(const OperatorSite& site) {
  const Index before = site.channels_before;
  const Index after = site.channels_after;
  OperatorSite result{site.extent, before * before, after * after};
  for (const Transition& a : site.transitions) {
    for (const Transition& b : site.transitions) {
      if (a.column == b.row)
        result.transitions.push_back(
            {a.from * before + b.from, a.to * after + b.to, a.row, b.column, a.value * b.value});
    }
  }
  result.sort();
  return result;
}

tt::Matrix to_tt_matrix(const Hamiltonian& h) {
  OperatorTrain train = compile(h);
  const bool complex = train.is_complex();
  for (Transition& t : train.sites.front().transitions) t.value *= train.scale;
  train.sites.front().add_identity(idle, finished, train.constant);
  const Context context;
  Call call(context, Device::cpu());
  std::vector<Tensor> cores;
  for (const OperatorSite& site : train.sites) {
    const Index d = site.extent;
    Tensor core = call.zeros({site.channels_before, d * d, site.channels_after}, DType::complex128);
    for (const Transition& t : site.transitions)
      core.data<Number>()[((t.from * d + t.row) * d + t.column) * site.channels_after + t.to] += t.value;
    if (&site == &train.sites.front()) core = core.sliced(0, {idle, 1});
    if (&site == &train.sites.back()) core = core.sliced(2, {finished, 1});
    cores.push_back(call.take(complex ? core : linalg::real_parts(core)));
  }
  return {tt::TensorTrain(cores), h.extents(), h.extents()};
}

}  // namespace tenfold::physics
