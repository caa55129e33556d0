#pragma once

// What an operator train is, on one side of a bond, in the orthonormal basis that a state has there.
//
// Cores are held as (d, before, after), where `before` is the bond further from the site being worked on. So both
// directions share all code, and a block of a product is a plain matrix.

#include <vector>

#include "backend/blocks/operations.hpp"
#include "backend/call.hpp"
#include "physics/operator_train.hpp"

namespace tenfold::physics {

/// One matrix [bra, ket] for each channel. That of `idle` is the identity, and is not stored.
struct Environment {
  Tensor stack;

  /// Before the first site.
  static Environment edge(Call& call, Index channels, DType dtype) { return {call.zeros({channels - 1, 1, 1}, dtype)}; }

  Index channels() const { return stack.extent(0) + 1; }
  Index rank() const { return stack.extent(1); }
};

/// An environment joined to the next site: for each channel after that site, a d × d matrix of blocks. Most are zero,
/// or a multiple of the identity or of one of the environment's matrices. Only the others are formed.
class Enlarged {
 public:
  /// A block that is not zero. A matrix without data is the identity.
  struct Block {
    Index row;
    Index column;
    Number factor;
    Matrices matrix;
  };
  using Channel = std::vector<Block>;

  /// Adds the sums that form blocks to a stage, which must run before any other use.
  Enlarged(Call& call, const Environment& environment, const OperatorSite& site, blocks::Stage& forming);

  Index extent() const { return extent_; }
  Index rank() const { return rank_; }
  const std::vector<Channel>& channels() const { return channels_; }

  /// The environment after the site, in the basis of these columns, (1, d · before, after). `also` runs meanwhile.
  Environment project(Call& call, const Tensor& basis, blocks::Stage also = {}) const;

  /// The matrix θ, (1, d · before, columns), and after it `factor` times its image under each unfinished channel.
  Tensor images(Call& call, const Tensor& theta, double factor) const;

  /// Whether it acts on the site alone, and has so few blocks that applying it first would not save products.
  bool is_simple(const Channel& channel) const;

  /// The rows of one of the site's states.
  Matrices band(const Matrices& x, Index state) const { return x.block(0, state * rank_, 0, rank_, x.columns); }

  /// One band of the channel's product with `x`.
  blocks::Sum times(const Channel& channel, Index row, const Matrices& x, const Matrices& out, double factor = 1) const;

 private:
  Index extent_;
  Index rank_;
  std::vector<Channel> channels_;
  Tensor environment_;
  Tensor formed_;
};

}  // namespace tenfold::physics
