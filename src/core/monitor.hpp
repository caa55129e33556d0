#pragma once

#include <chrono>

#include "tenfold/context.hpp"

namespace tenfold {

/// Relays progress and cancellation between a call and its context. Used on the calling thread alone.
///
/// An algorithm divides its work into stages. The number of passes that a stage makes over its data is not known in
/// advance, so each pass covers a fixed share of what is left of the stage.
class Monitor {
 public:
  explicit Monitor(const Context& context) : context_(context) {}

  /// Starts a stage that covers `share` of the remaining work, on data of `bytes`.
  void begin_stage(double share, double bytes);

  void begin_pass(double bytes);

  /// Narrows what `poll` reports on to one of the equal blocks of the pass.
  void begin_block(double block, double blocks);

  /// Reports that `share` of the current pass is done. Throws if the caller has cancelled.
  void poll(double share = 0);

  void finish() const;

 private:
  const Context& context_;
  std::chrono::steady_clock::time_point next_poll_;
  double position_ = 0;
  double pass_begin_ = 0;
  double pass_end_ = 0;
  double block_ = 0;
  double blocks_ = 1;
  double stage_end_ = 0;
  double stage_bytes_ = 1;
};

}  // namespace tenfold
