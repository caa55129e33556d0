#pragma once

#include <optional>

#include "backend/blocks/lanczos.hpp"
#include "backend/blocks/program.hpp"
#include "backend/blocks/purification.hpp"

namespace tenfold::blocks {

/// A Hermitian operator: the program reads the contiguous `in`, and its last stage fills `out`, of the same shape.
struct Operator {
  Program program;
  Tensor in;
  Tensor out;
};

/// A back end's operations on small blocks.
class Operations {
 public:
  Operations() = default;
  Operations(const Operations&) = delete;
  Operations& operator=(const Operations&) = delete;
  virtual ~Operations() = default;

  virtual void run(const Program& program) = 0;

  /// Runs `lanczos` on the operator's `in` as one operation, if that is the faster way.
  virtual bool try_lanczos(const Operator& /*h*/, const LanczosOptions& /*options*/) { return false; }

  /// Whether a Gram matrix of this size is purified sooner than it is diagonalised.
  virtual bool prefers_purification(Index /*size*/) const { return false; }

  /// Runs `purify` on one Gram matrix, in place, as one operation, if that is the faster way.
  virtual std::optional<Index> try_purify(const Tensor& /*gram*/, const SubspaceLimits& /*limits*/) {
    return std::nullopt;
  }
};

}  // namespace tenfold::blocks
