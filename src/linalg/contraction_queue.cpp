#include "linalg/contraction_queue.hpp"

#include <algorithm>
#include <ranges>

namespace tenfold::linalg {
namespace {

using Small = SmallContraction;

bool has(const Labelled& operand, Index label) { return std::ranges::count(operand.labels, label) > 0; }

Index stride_of(const Labelled& operand, Index label) {
  const auto found = std::ranges::find(operand.labels, label);
  return found == operand.labels.end() ? 0 : operand.tensor.strides()[found - operand.labels.begin()];
}

}  // namespace

void ContractionQueue::push(const Labelled& a, const Labelled& b, const Labelled& out) {
  if (held_.size() == Small::max_count) flush();
  if (try_holding(a, b, out)) return;
  flush();
  contract_pair(call_, extents_, a, b, out, precision_);
}

void ContractionQueue::flush() {
  if (held_.empty()) return;
  std::ranges::sort(held_, {}, &Small::stage);
  call_->contract_small(held_);
  held_.clear();
}

bool ContractionQueue::try_holding(const Labelled& a, const Labelled& b, const Labelled& out) {
  if (out.tensor.dtype() != DType::float32 || !call_->traits().batches_small_contractions) return false;
  Small small{a.tensor.data<float>(), b.tensor.data<float>(), out.tensor.data<float>(), 0, 0, 0, {}};
  Index products = 1;
  const auto add_mode = [&](Index label) {
    const Index extent = extents_[label];
    if (extent == 1) return true;
    const auto reach = [&](const Labelled& operand) { return std::abs(stride_of(operand, label)) * extent; };
    products *= extent;
    if (products > Small::max_products || std::max({reach(a), reach(b), reach(out)}) >= 1 << 27) return false;
    const auto stride = [&](const Labelled& operand) { return static_cast<int>(stride_of(operand, label)); };
    const Small::Mode mode{static_cast<int>(extent), stride(a), stride(b), stride(out)};
    if (small.order > small.kept) {
      Small::Mode& last = small.modes[small.order - 1];
      if (mode.a == last.a * last.extent && mode.b == last.b * last.extent && mode.out == last.out * last.extent) {
        last.extent *= mode.extent;
        return true;
      }
    }
    if (small.order == Small::max_modes) return false;
    small.modes[small.order++] = mode;
    return true;
  };
  if (!std::ranges::all_of(out.labels | std::views::reverse, add_mode)) return false;
  small.kept = small.order;
  const Index entries = products;
  for (const Index label : a.labels | std::views::reverse) {
    if (!has(out, label) && !add_mode(label)) return false;
  }
  const auto is_counted = [&](Index label) { return has(a, label) || has(out, label); };
  if (products / entries > Small::max_terms || !std::ranges::all_of(b.labels, is_counted)) return false;
  for (const Small& earlier : held_) {
    if (earlier.out == small.a || earlier.out == small.b) small.stage = std::max(small.stage, earlier.stage + 1);
  }
  held_.push_back(small);
  return true;
}

}  // namespace tenfold::linalg
