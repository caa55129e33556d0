#pragma once

#include <vector>

#include "linalg/contract.hpp"

namespace tenfold::linalg {

/// Runs steps of `contract_pair` in order, but holds small ones back so that a device can take them as one operation.
/// Each tensor is written at most once, and must stay alive until `flush`.
class ContractionQueue {
 public:
  ContractionQueue(Call& call, const Shape& extents, Precision precision)
      : call_(call), extents_(extents), precision_(precision) {}

  void push(const Labelled& a, const Labelled& b, const Labelled& out);
  void flush();

 private:
  bool try_holding(const Labelled& a, const Labelled& b, const Labelled& out);

  Call& call_;
  const Shape& extents_;
  Precision precision_;
  std::vector<SmallContraction> held_;
};

}  // namespace tenfold::linalg
