#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/copy_plan.hpp"

namespace tenfold {

/// Moves the vectors of a dense tensor along the cycles of a permutation of its other modes.
///
/// One vector in each 2^spacing is a *mark*, and is saved first. That cuts long cycles into chains, each from one mark
/// to the next, which can be followed at once. A cycle with no mark is short, and is followed from its first vector.
struct CyclePlan {
  /// `copy` permutes a dense tensor onto itself, and its first mode stays. `scratch` has `least_scratch` bytes or more.
  CyclePlan(const CopyPlan& copy, const RawTensor& scratch);

  static constexpr Index most_vectors = (Index{1} << 32U) - 1;

  /// One bit for each vector.
  static Index least_scratch(Index vectors) { return round_up(ceil_div(vectors, 8), 16); }

  /// A place's source is linear in its digits, and so in its quotients by the products of the last extents.
  struct Term {
    TENFOLD_HOST_DEVICE std::uint32_t of(std::uint32_t place) const {
      return static_cast<std::uint32_t>(high_product(2 * std::uint64_t{place}, reciprocal)) * weight;
    }

    /// Just over 2^63 / divisor.
    std::uint64_t reciprocal = 0;

    /// Modulo 2^32.
    std::uint32_t weight = 0;
  };

  /// Which vector belongs at `place`.
  TENFOLD_HOST_DEVICE std::uint32_t source(std::uint32_t place) const {
    std::uint32_t sum = terms[0].weight * place + terms[1].of(place) + terms[2].of(place);
    for (int term = 3; term < order; ++term) sum += terms[term].of(place);
    return sum;
  }

  /// Hashed, since cycles follow arithmetic patterns.
  TENFOLD_HOST_DEVICE Index mark(Index number) const {
    return (number << spacing) + ((static_cast<std::uint32_t>(number) * 0x9e3779b9U) >> (32 - spacing));
  }

  TENFOLD_HOST_DEVICE bool is_mark(Index place) const {
    return (place >> spacing) < marks && mark(place >> spacing) == place;
  }

  /// Whether `place` is the first of a cycle that moves and that no chain has visited.
  TENFOLD_HOST_DEVICE bool leads(std::uint32_t place) const {
    if ((visited[place >> 5] >> (place & 31)) % 2 == 1) return false;
    std::uint32_t next = source(place);
    if (next == place) return false;
    while (next > place) next = source(next);
    return next == place;
  }

  TENFOLD_HOST_DEVICE std::byte* vector(Index place) const { return data + place * bytes; }
  TENFOLD_HOST_DEVICE std::byte* saved_vector(Index place) const { return saved + (place >> spacing) * bytes; }

  std::byte* data;
  std::uint32_t* visited;
  std::byte* saved;

  /// There are `count` vectors of `length` words of `word` bytes, or `bytes` each.
  int word;
  Index length = 1;
  Index bytes;
  Index count;

  int spacing = 6;
  Index marks;

  int order = 0;
  Term terms[32];
};

}  // namespace tenfold
