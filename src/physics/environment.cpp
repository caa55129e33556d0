#include "physics/environment.hpp"

#include <algorithm>
#include <span>

namespace tenfold::physics {

using blocks::Stage;
using blocks::Sum;

Enlarged::Enlarged(Call& call, const Environment& environment, const OperatorSite& site, Stage& forming)
    : extent_(site.extent), rank_(environment.rank()), channels_(site.channels_after), environment_(environment.stack) {
  std::vector<std::span<const Transition>> groups;
  for (auto first = site.transitions.begin(); first != site.transitions.end(); first += std::ssize(groups.back())) {
    groups.emplace_back(first, std::find_if(first, site.transitions.end(), [&](const Transition& t) {
                          return t.to != first->to || t.row != first->row || t.column != first->column;
                        }));
  }
  const Index sums = std::ranges::count_if(groups, [](const auto& group) { return group.size() > 1; });
  formed_ = call->allocate({sums, rank_, rank_}, environment_.dtype());
  const Matrices stored(environment_);
  const Matrices formed(formed_);
  const auto matrix_of = [&](const Transition& t) { return t.from == idle ? Matrices{} : stored.at(t.from - 1); };
  Index used = 0;
  for (const auto& group : groups) {
    const Transition& first = group.front();
    Block block{first.row, first.column, first.value, matrix_of(first)};
    if (group.size() > 1) {
      block = {first.row, first.column, 1, formed.at(used++)};
      Sum& sum = forming.emplace_back(Sum{block.matrix, {}});
      for (const Transition& t : group) sum.terms.push_back({t.value, matrix_of(t)});
    }
    channels_[first.to].push_back(block);
  }
}

bool Enlarged::is_simple(const Channel& channel) const {
  return std::ssize(channel) <= extent_ &&
         std::ranges::all_of(channel, [](const Block& block) { return block.matrix.data == nullptr; });
}

Sum Enlarged::times(const Channel& channel, Index row, const Matrices& x, const Matrices& out, double factor) const {
  Sum sum{band(out, row), {}};
  for (const Block& block : channel) {
    if (block.row == row) sum.terms.push_back({factor * block.factor, block.matrix, band(x, block.column)});
  }
  return sum;
}

Environment Enlarged::project(Call& call, const Tensor& basis, Stage also) const {
  const Index stored = std::ssize(channels_) - 1;
  const Index rank = basis.extent(2);
  const Index indirect = std::ranges::count_if(channels_, [&](const Channel& channel) { return !is_simple(channel); });
  const Tensor images = call->allocate({indirect, basis.extent(1), rank}, basis.dtype());
  Environment next{call->allocate({stored, rank, rank}, basis.dtype())};
  const Matrices u(basis);
  blocks::Program program{std::move(also), {}};
  for (Index number = 0, used = 0; number < stored; ++number) {
    const Channel& channel = channels_[number + 1];
    Sum& sum = program[1].emplace_back(Sum{Matrices(next.stack).at(number), {}});
    if (is_simple(channel)) {
      for (const Block& block : channel)
        sum.terms.push_back({block.factor, band(u, block.row).adjoint(), band(u, block.column)});
      continue;
    }
    const Matrices image = Matrices(images).at(used++);
    for (Index row = 0; row < extent_; ++row) {
      Sum part = times(channel, row, u, image);
      if (part.terms.empty()) continue;
      sum.terms.push_back({1, band(u, row).adjoint(), part.out});
      program[0].push_back(std::move(part));
    }
  }
  call.blocks().run(program);
  return next;
}

Tensor Enlarged::images(Call& call, const Tensor& theta, double factor) const {
  Tensor slabs = call->allocate({std::ssize(channels_) - 1, theta.extent(1), theta.extent(2)}, theta.dtype());
  const Matrices x(theta);
  const Matrices out(slabs);
  Stage stage{{out.at(0), {{1, x}}}};
  for (Index channel = finished + 1; channel < std::ssize(channels_); ++channel) {
    for (Index row = 0; row < extent_; ++row)
      stage.push_back(times(channels_[channel], row, x, out.at(channel - 1), factor));
  }
  call.blocks().run({stage});
  return slabs;
}

}  // namespace tenfold::physics
