#pragma once

// A sum of terms as an automaton. Each bond has channels, and each path through them is a product of local operators.

#include <string_view>
#include <vector>

#include "tenfold/hamiltonian.hpp"

namespace tenfold::physics {

/// Every bond has these two channels: no factor has acted yet, and all have.
constexpr Index idle = 0;
constexpr Index finished = 1;

/// What a channel is called when the sites are read from the other end.
constexpr Index mirrored(Index channel) { return channel <= finished ? finished - channel : channel; }

/// One entry of the local operator that leads from a channel before the site to one after it.
struct Transition {
  Index from;
  Index to;
  Index row;
  Index column;
  Number value;
};

struct OperatorSite {
  Index extent;
  Index channels_before;
  Index channels_after;

  /// Ordered by `to`, `row` and `column`.
  std::vector<Transition> transitions{};

  void sort();
  void add_identity(Index from, Index to, Number factor = 1);
};

/// The operator is constant + scale · (the sum over paths from `idle` to `finished`), and that sum has no trace.
struct OperatorTrain {
  std::vector<OperatorSite> sites;
  Number constant = 0;

  /// A power of two near the norm of the largest term.
  double scale = 1;

  /// The sum of the terms' norms, in units of `scale`.
  double norm_bound = 0;

  bool is_complex() const;
};

/// With as few channels as that form allows. It is real if the sum is, whatever its terms are.
OperatorTrain compile(const Hamiltonian& h);

/// The same, but throws unless the sum is Hermitian.
OperatorTrain compile_hermitian(std::string_view caller, const Hamiltonian& h);

OperatorSite mirrored(const OperatorSite& site);

/// A site of one state, which passes every channel on.
OperatorSite empty_site(Index channels);

/// The site of an operator's square, where the pair of channels (a, b) has the number a · channels + b.
OperatorSite squared(const OperatorSite& site);

}  // namespace tenfold::physics
