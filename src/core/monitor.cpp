#include "core/monitor.hpp"

#include <algorithm>

#include "tenfold/error.hpp"

namespace tenfold {

void Monitor::begin_stage(double share, double bytes) {
  position_ = pass_begin_ = pass_end_ = stage_end_;
  stage_end_ += (1 - stage_end_) * share;
  stage_bytes_ = bytes;
  poll();
}

void Monitor::begin_pass(double bytes) {
  pass_begin_ = pass_end_;
  pass_end_ += (stage_end_ - pass_end_) * 0.5 * std::min(1.0, bytes / stage_bytes_);
  begin_block(0, 1);
}

void Monitor::begin_block(double block, double blocks) {
  block_ = block;
  blocks_ = blocks;
  poll();
}

void Monitor::poll(double share) {
  position_ = std::max(position_, pass_begin_ + (block_ + share) / blocks_ * (pass_end_ - pass_begin_));
  const auto now = std::chrono::steady_clock::now();
  if (now < next_poll_) return;
  next_poll_ = now + std::chrono::milliseconds(50);
  if (context_.cancelled && context_.cancelled()) throw Cancelled();
  if (context_.progress) context_.progress(position_);
}

void Monitor::finish() const {
  if (context_.progress) context_.progress(1);
}

}  // namespace tenfold
