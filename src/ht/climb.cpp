// While the tensor is large, the aim is to shrink it in few passes: nodes go in the order of their modes in memory, and
// a subtree of small modes is truncated at once. Once it is small, the aim is few operations: the leaves go first, and
// nodes of one level share their solves.

#include "ht/climb.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "linalg/decompose.hpp"
#include "linalg/passes.hpp"
#include "linalg/products.hpp"
#include "linalg/room.hpp"
#include "linalg/truncate.hpp"

namespace tenfold::ht {
namespace {

using linalg::Bulk;
using linalg::Source;
using linalg::Step;
using linalg::TensorSource;
using Ready = Frontier::Ready;

constexpr Index small_size = 1 << 20;

/// Adjacent slots, and the nodes among them that one call of the engine truncates.
struct Group {
  Step slots;
  linalg::Schedule schedule;
  std::vector<Ready> nodes;
  Index kept_rows = 0;
};

class Climber {
 public:
  Climber(Call& call, const Bulk& x, Source::Scale scale, linalg::Budget& budget, const std::vector<Node>& nodes,
          const Shape& spared)
      : call_(call),
        x_(x),
        scale_(scale),
        budget_(budget),
        nodes_(nodes),
        cores_(nodes.size()),
        rest_(x),
        frontier_(nodes, x.shape(), spared) {}

  Climbed run() {
    for (auto ready = frontier_.ready(); !ready.empty(); ready = frontier_.ready()) {
      if (skip_one_uncut(ready)) continue;
      const bool small = rest_.size() <= small_size && !rest_.is_large();
      if (rest_.is_large()) std::ranges::stable_partition(ready, [&](const Ready& node) { return !is_cut(node); });
      if (small) std::ranges::stable_partition(ready, &Ready::is_leaf);
      if (small && truncate_level(ready)) continue;
      const Ready next = made_adjacent(ready.front());
      truncate(small ? lone(next) : best_group(next));
    }
    return {std::move(cores_), linalg::remainder(call_, rest_, x_, scale_).reshaped(frontier_.shape()), frontier_};
  }

 private:
  bool is_cut(const Ready& ready) const {
    const Bulk rest = rest_.reshaped(frontier_.shape());
    return std::ranges::any_of(ready.slots, [&](Index slot) { return rest.is_cut(slot, 1); });
  }

  void close(const Ready& ready, const Tensor& basis) {
    const Frontier::Slot& first = frontier_.slots()[ready.slots.front()];
    const Tensor core =
        linalg::core_of(call_, basis, x_.dtype()).reshaped({ready.is_leaf() ? 1 : first.extent, -1, basis.extent(2)});
    cores_[ready.node] = first.node == nodes_[ready.node].right ? call_.take(core.permuted({1, 0, 2})) : core;
    frontier_.close(ready, basis.extent(2));
  }

  bool skip_one_uncut(const std::vector<Ready>& ready) {
    const auto uncut = std::ranges::find_if(ready, [&](const Ready& node) {
      const Index rows = frontier_.rows(node);
      return node.adjacent() && budget_.next().keeps_all(rows, rest_.size() / rows);
    });
    if (uncut == ready.end()) return false;
    close(*uncut, linalg::identities(call_, 1, frontier_.rows(*uncut), x_.dtype()));
    budget_.spend({});
    return true;
  }

  /// A view of a tensor that is not large, with these slots first. The frontier follows it.
  Tensor permuted(Frontier& frontier, const Shape& slots) {
    rest_ = rest_.resident(call_);
    const Tensor before = rest_.tensor().reshaped(frontier.shape());
    return before.permuted(frontier.bring_forward(slots));
  }

  Ready made_adjacent(const Ready& ready) {
    if (ready.adjacent()) return ready;
    const Bulk before = rest_.reshaped(frontier_.shape());
    rest_ = before.permuted(call_, frontier_.bring_forward(ready.slots));
    return {ready.node, {0, 1}};
  }

  /// The unfolding along adjacent slots, where it lies unless its slabs would be narrow. It may move them to the front.
  std::unique_ptr<Source> unfolding(Step& part) {
    const Shape shape = frontier_.shape();
    const auto first = shape.begin() + part.first;
    const Index before = element_count({shape.begin(), first});
    const Index rows = element_count({first, first + part.count});
    const Index after = rest_.size() / (before * rows);
    if (before == 1 || after >= 128 || rest_.is_large()) return rest_.reshaped({before, rows, after}).source(scale_);
    Shape slots(part.count);
    std::iota(slots.begin(), slots.end(), std::exchange(part.first, 0));
    const Tensor moved = permuted(frontier_, slots);
    if (after == 1)
      return std::make_unique<TensorSource>(transposed(rest_.tensor().reshaped({1, before, rows})), scale_);
    rest_ = call_.take(moved);
    return rest_.reshaped({1, rows, -1}).source(scale_);
  }

  void truncate(Group group) {
    call_->monitor().begin_stage(0.6, static_cast<double>(rest_.bytes()));
    linalg::Truncation truncation = linalg::truncate(call_, *unfolding(group.slots), group.schedule, budget_);
    rest_ = std::move(truncation.projection);
    rest_ = rest_.settled(call_);
    scale_ = Source::Scale::safe;
    for (std::size_t step = 0; step < group.nodes.size(); ++step) {
      for (Index& slot : group.nodes[step].slots) slot += group.slots.first;
      close(group.nodes[step], truncation.bases[step]);
    }
  }

  Group lone(const Ready& ready) const {
    return {ready.step(),
            linalg::Schedule::chain({frontier_.rows(ready)}),
            {{ready.node, ready.is_leaf() ? Shape{0} : Shape{0, 1}}}};
  }

  /// A leaf that `max_rank` does not cut is taken to keep all its rows, and any other node a modest rank.
  Index expected_rank(const Ready& ready, Index rows) const {
    const linalg::Limits limits = budget_.next();
    return std::min({rows, limits.max_rank, limits.share && !ready.is_leaf() ? 16 : rows});
  }

  Group whole_window(Step part) const {
    Frontier window = frontier_.window(part);
    Group group{part, {window.shape(), {}}, {}};
    for (auto ready = window.ready(); !ready.empty() && ready.front().adjacent(); ready = window.ready()) {
      group.nodes.push_back(ready.front());
      group.schedule.steps.push_back(ready.front().step());
      window.close(ready.front(), expected_rank(ready.front(), window.rows(ready.front())));
    }
    group.kept_rows = element_count(window.shape());
    return group;
  }

  /// The node alone, or the window around it with the fewest rows that should shrink the tensor fourfold. A projection
  /// costs in proportion to the rows that it keeps, so many are worth it only to save a tree gigabytes.
  Group best_group(const Ready& next) const {
    const Index most_rows = linalg::most_fused_rows(call_, x_.dtype());
    const Index own_rows = frontier_.rows(next);
    Group best = lone(next);
    if (rest_.is_streamed()) {  // whose passes cost the same for any window that the device keeps up with
      for_windows(next, std::min(most_rows, linalg::free_gram_rows(call_, x_.dtype())), [&](Group group, Index) {
        if (group.nodes.size() > best.nodes.size()) best = std::move(group);
      });
      if (best.nodes.size() > 1) return best;
    }
    if (own_rows >= 4 * std::min<Index>(budget_.next().max_rank, budget_.next().share ? 16 : own_rows)) return best;
    const bool is_tree = std::ssize(nodes_) > x_.order();
    const Index most_kept = is_tree && rest_.bytes() > Index{1} << 31U ? 256 : 64;
    Index fewest = most_rows + 1;
    for_windows(next, most_rows, [&](Group group, Index rows) {
      if (rows >= fewest || group.nodes.size() < 2 || 4 * group.kept_rows > rows || group.kept_rows > most_kept) return;
      best = std::move(group);
      fewest = rows;
    });
    return best;
  }

  /// Visits each window around a node, and its rows, if it leaves far more columns and shards need trade nothing.
  template <typename Visit>
  void for_windows(const Ready& next, Index most_rows, const Visit& visit) const {
    const Shape shape = frontier_.shape();
    for (Index first = next.slots.front(); first >= std::max<Index>(0, next.slots.front() - 8); --first) {
      for (Index end = next.slots.back() + 1; end <= std::ssize(shape); ++end) {
        const Index rows = element_count({shape.begin() + first, shape.begin() + end});
        if (rows > most_rows || rest_.size() / rows < 16 * rows) break;
        if (rest_.is_large() && rest_.reshaped(shape).is_cut(first, end - first)) break;
        visit(whole_window({first, end - first}), rows);
      }
    }
  }

  /// Finds in one batch the bases of the inner nodes that have as many rows as the first. Under `tol` they go in turn
  /// instead, since each then passes on its unused budget and leaves the next less to keep.
  bool truncate_level(std::vector<Ready> level) {
    const Index rows = frontier_.rows(level.front());
    const linalg::Limits limits = budget_.next();
    const bool pays = static_cast<double>(rest_.size() * rows) <= 10 * call_->traits().flops_per_operation;
    if (limits.share || level.front().is_leaf() || !pays || scale_ != Source::Scale::safe) return false;
    std::erase_if(level, [&](const Ready& node) { return frontier_.rows(node) != rows; });
    if (level.size() < 2 || rest_.size() / rows < rows || 8 * std::ssize(level) * rest_.bytes() > call_->room())
      return false;

    const Tensor stack = call_->allocate({std::ssize(level), rows, rest_.size() / rows}, x_.dtype());
    for (Index entry = 0; entry < std::ssize(level); ++entry) {
      Frontier order = frontier_;
      const Tensor view = permuted(order, level[entry].slots);
      call_->copy(view, stack.sliced(0, {entry, 1}).reshaped(view.shape()));
    }
    TensorSource batch(stack);
    linalg::Budget trial = budget_;
    const Tensor bases = linalg::truncate(call_, batch, trial).bases.front();

    for (Index entry = 0; entry < std::ssize(level); ++entry) {
      const Ready node = made_adjacent(frontier_.inputs_of(level[entry].node));
      Step part = node.step();
      rest_ = linalg::project_onto(call_, *unfolding(part), bases.sliced(0, {entry, 1}), budget_);
      close({node.node, {part.first, part.first + 1}}, bases.sliced(0, {entry, 1}));
    }
    return true;
  }

  Call& call_;
  const Bulk& x_;
  Source::Scale scale_;
  linalg::Budget& budget_;
  const std::vector<Node>& nodes_;
  std::vector<Tensor> cores_;
  Bulk rest_;
  Frontier frontier_;
};

}  // namespace

Climbed climb(Call& call, const Bulk& x, Source::Scale scale, linalg::Budget& budget, const std::vector<Node>& nodes,
              const Shape& spared) {
  return Climber(call, x, scale, budget, nodes, spared).run();
}

}  // namespace tenfold::ht
