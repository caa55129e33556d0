#include "physics/local_hamiltonian.hpp"

#include <algorithm>

namespace tenfold::physics {

using Block = Enlarged::Block;

LocalHamiltonian::LocalHamiltonian(Call& call, const Enlarged& behind, const Enlarged& ahead, const Tensor& theta,
                                   blocks::Stage& merging)
    : call_(call),
      behind_(behind),
      ahead_(ahead),
      h_{blocks::Program(2), theta, call->allocate(theta.shape(), theta.dtype())} {
  const Matrices out(h_.out);
  for (Index i = 0; i < behind.extent() * ahead.extent(); ++i) h_.program[1].push_back({block(out, i), {}});
  for (Index channel = 0; channel < std::ssize(behind.channels()); ++channel) {
    const Enlarged::Channel& left = behind.channels()[channel];
    const Enlarged::Channel& right = ahead.channels()[mirrored(channel)];
    behind.is_simple(left) || ahead.is_simple(right) ? add_directly(left, right) : add_in_two_stages(left, right);
  }
  merge_direct_terms(merging);
}

Matrices LocalHamiltonian::block(const Matrices& x, Index number) const {
  return behind_.band(columns(x, number % ahead_.extent()), number / ahead_.extent());
}

void LocalHamiltonian::add_directly(const Enlarged::Channel& left, const Enlarged::Channel& right) {
  for (const Block& p : left) {
    for (const Block& q : right) {
      const Side side = p.matrix.data != nullptr ? Side::left : q.matrix.data != nullptr ? Side::right : Side::neither;
      direct_[{number(p.row, q.row), number(p.column, q.column), side}].push_back(
          {p.factor * q.factor, side == Side::left ? p.matrix : q.matrix});
    }
  }
}

void LocalHamiltonian::merge_direct_terms(blocks::Stage& merging) {
  const Matrices x(h_.in);
  for (const auto& [key, terms] : direct_) {
    const auto [to, from, side] = key;
    blocks::Term one = terms.front();
    if (side == Side::neither) {
      for (std::size_t i = 1; i < terms.size(); ++i) one.factor += terms[i].factor;
    } else if (terms.size() > 1) {
      one = {1, merging.emplace_back(blocks::Sum{scratch({1, one.left.rows, one.left.rows}), terms}).out};
    }
    h_.program[1][to].terms.push_back(side == Side::right
                                          ? blocks::Term{one.factor, block(x, from), one.left.transposed()}
                                          : blocks::Term{one.factor, one.left, block(x, from)});
  }
}

void LocalHamiltonian::add_in_two_stages(const Enlarged::Channel& left, const Enlarged::Channel& right) {
  const Matrices x(h_.in);
  const Matrices image = scratch(h_.in.shape());
  for (Index column = 0; column < ahead_.extent(); ++column) {
    if (std::ranges::find(right, column, &Block::column) == right.end()) continue;
    for (Index row = 0; row < behind_.extent(); ++row) {
      blocks::Sum part = behind_.times(left, row, columns(x, column), columns(image, column));
      if (part.terms.empty()) continue;
      for (const Block& q : right) {
        if (q.column == column)
          h_.program[1][number(row, q.row)].terms.push_back({q.factor, part.out, q.matrix.transposed()});
      }
      h_.program[0].push_back(std::move(part));
    }
  }
}

}  // namespace tenfold::physics
