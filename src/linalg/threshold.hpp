#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "linalg/truncate.hpp"

namespace tenfold::linalg {

/// A batch of `count` matrices with `rows` <= columns and of a safe scale, each of which counts `weight` times.
struct WeightedBatch {
  /// Brings them to the working device.
  std::function<Tensor()> load;

  Index count;
  Index rows;
  double weight;
};

/// Whether the batches all stay on the device, or each is loaded and solved again whenever it is needed.
enum class Held : std::uint8_t { together, in_turn };

enum class Ranks : std::uint8_t {
  equal,        ///< every matrix keeps one rank, of at least 1
  by_threshold  ///< every matrix keeps its singular values above one threshold
};

/// Each matrix keeps the first of the vectors that its batch was truncated to.
struct JointTruncation {
  Tensor basis;
  Tensor projection;
  Shape ranks;
};

/// Truncates several batches as parts of one tensor, and spends one truncation of the budget on them all.
class JointTruncator {
 public:
  using Take = std::function<void(std::size_t batch, const JointTruncation& kept)>;

  JointTruncator(Call& call, std::vector<WeightedBatch> batches, Ranks ranks, Budget& budget, Held held);
  ~JointTruncator();

  /// Of each matrix of each batch. Only zero matrices under `by_threshold` may keep fewer.
  const std::vector<Shape>& most_ranks() const { return ranks_; }

  /// Hands over each batch in turn.
  void run(const Take& take);

  class Search;

 private:
  void truncate_each(const Take& take);

  Call& call_;
  std::vector<WeightedBatch> batches_;
  Ranks kind_;
  Budget& budget_;
  std::vector<Search> searches_;
  std::vector<Shape> ranks_;
};

}  // namespace tenfold::linalg
