// The matrix-chain recurrence. A tree's cores are listed children first, so that its subtrees are runs too.

#include "layers/plan.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"

namespace tenfold::nn {
namespace {

using linalg::LabelSet;

/// The cores from `begin` up to `end`.
struct Run {
  std::size_t begin;
  std::size_t end;
};

struct Route {
  double seconds = HUGE_VAL;
  std::vector<Run> runs{};
  bool fused = false;
};

class Planner {
 public:
  Planner(const Diagram& diagram, const Backend& backend, DType dtype, Precision precision)
      : diagram_(diagram),
        backend_(backend),
        dtype_(dtype),
        precision_(precision),
        rates_(backend.rates(dtype, precision)),
        count_(diagram.core_count()),
        before_(count_ + 1),
        merged_((count_ + 1) * (count_ + 1)) {
    for (std::size_t core = 0; core < count_; ++core) before_[core + 1] = before_[core] ^ diagram.of_core(core);
    for (std::size_t length = 1; length <= count_; ++length) {
      for (std::size_t begin = 0; begin + length <= count_; ++begin) bracket({begin, begin + length});
    }
  }

  Plan plan() {
    const Route best = std::min({in_turn(true), in_turn(false), fused()},
                                [](const Route& a, const Route& b) { return a.seconds < b.seconds; });
    Plan plan{.merges = {}, .factors = {}, .fused = best.fused};
    double shared = 1;
    double per_row = 0;
    LabelSet held = diagram_.inputs();
    for (const Run run : best.runs) {
      std::size_t value = merge(plan, run);
      if (best.fused && value < count_) value = add(plan, {value, std::nullopt});
      if (!best.fused && !plan.factors.empty()) per_row += diagram_.volume(held);
      plan.factors.push_back(value);
      held ^= labels(run);
      shared += at(run).size;
    }
    const auto batch = static_cast<double>(diagram_.batch());
    plan.rows_at_once = even_pieces(diagram_.batch(), working_elements() / std::max(per_row, 1e-9));
    plan.members_at_once = even_pieces(diagram_.members(), working_elements() / (shared + batch * per_row));
    return plan;
  }

 private:
  struct Merged {
    double size = 0;
    double seconds = 0;
    std::size_t cut = 0;
  };

  static Index even_pieces(Index count, double most) {
    const auto piece = static_cast<Index>(std::clamp(most, 1.0, static_cast<double>(count)));
    return ceil_div(count, ceil_div(count, piece));
  }

  double working_elements() const {
    return static_cast<double>(rates_.working_bytes) / static_cast<double>(size_of(dtype_));
  }
  LabelSet labels(Run run) const { return before_[run.end] ^ before_[run.begin]; }
  Merged& at(Run run) { return merged_[run.begin * (count_ + 1) + run.end]; }

  /// Of a contraction of tensors of these sizes. Each index is in two of them.
  double seconds(double a, double b, double out) const {
    const double products = std::sqrt(a * b * out) * rates_.product;
    const double traffic = (a + b + out) * rates_.element;
    return rates_.operation + static_cast<double>(diagram_.members()) * std::hypot(products, traffic);
  }

  void bracket(Run run) {
    // Speed must not cost the memory that factorising saved, so a huge merge is never made.
    constexpr double largest_merge = 1 << 27;
    Merged& best = at(run);
    best.size = diagram_.volume(labels(run));
    if (run.end - run.begin == 1) return;
    best.seconds = HUGE_VAL;
    for (std::size_t cut = run.begin + 1; cut < run.end && best.size <= largest_merge; ++cut) {
      const Merged& left = at({run.begin, cut});
      const Merged& right = at({cut, run.end});
      const double total = left.seconds + right.seconds + seconds(left.size, right.size, best.size);
      if (total < best.seconds) best = {best.size, total, cut};
    }
  }

  Route in_turn(bool from_left) {
    const auto run_of = [&](std::size_t done, std::size_t then) {
      return from_left ? Run{done, then} : Run{count_ - then, count_ - done};
    };
    std::vector<double> sizes(count_ + 1);
    std::vector<double> least(count_ + 1, HUGE_VAL);
    std::vector<std::size_t> previous(count_ + 1);
    least.front() = 0;
    for (std::size_t then = 0; then <= count_; ++then) {
      sizes[then] =
          static_cast<double>(diagram_.batch()) * diagram_.volume(diagram_.inputs() ^ labels(run_of(0, then)));
      for (std::size_t done = 0; done < then; ++done) {
        const Merged& factor = at(run_of(done, then));
        const double total = least[done] + factor.seconds + seconds(sizes[done], factor.size, sizes[then]);
        if (total >= least[then]) continue;
        least[then] = total;
        previous[then] = done;
      }
    }
    Route route{least.back()};
    for (std::size_t then = count_; then > 0; then = previous[then])
      route.runs.insert(route.runs.begin(), run_of(previous[then], then));
    return route;
  }

  Route fused() {
    const double rows = static_cast<double>(diagram_.members()) * static_cast<double>(diagram_.batch());
    const double traffic =
        (2 * diagram_.volume(diagram_.inputs()) + diagram_.volume(diagram_.outputs())) * rates_.element;
    Route best;
    for (std::size_t cut = 1; cut < count_; ++cut) {
      const Run left{0, cut};
      const Run right{cut, count_};
      const auto side = [&](Run run, const LabelSet& digits) {
        return static_cast<Index>(std::min(diagram_.volume(labels(run) & digits), 0x1p30));
      };
      const SandwichShape shape{side(left, diagram_.outputs()), side(left, diagram_.inputs()),
                                side(right, diagram_.outputs()), side(right, diagram_.inputs())};
      const double products =
          diagram_.volume(labels(left) & labels(right)) * backend_.sandwich_seconds(shape, dtype_, precision_);
      const double total = at(left).seconds + at(right).seconds + rates_.operation + rows * (products + traffic);
      if (total < best.seconds) best = {total, {left, right}, true};
    }
    return best;
  }

  std::size_t add(Plan& plan, Plan::Merge step) const {
    plan.merges.push_back(step);
    return count_ + plan.merges.size() - 1;
  }

  std::size_t merge(Plan& plan, Run run) {
    if (run.end - run.begin == 1) return run.begin;
    const std::size_t cut = at(run).cut;
    return add(plan, {merge(plan, {run.begin, cut}), merge(plan, {cut, run.end})});
  }

  const Diagram& diagram_;
  const Backend& backend_;
  DType dtype_;
  Precision precision_;
  Rates rates_;
  std::size_t count_;

  /// The labels that the first so many cores leave open.
  std::vector<LabelSet> before_;
  std::vector<Merged> merged_;
};

}  // namespace

Plan make_plan(const Diagram& diagram, const Backend& backend, DType dtype, Precision precision) {
  return Planner(diagram, backend, dtype, precision).plan();
}

std::string describe(const Plan& plan, std::size_t core_count) {
  std::vector<std::string> names;
  names.reserve(core_count + plan.merges.size());
  for (std::size_t core = 0; core < core_count; ++core) names.push_back(text(core));
  for (const auto& [first, second] : plan.merges)
    names.push_back(second ? text('(', names[first], ' ', names[*second], ')') : names[first]);
  std::string steps = "x";
  for (const std::size_t factor : plan.factors) steps += ' ' + names[factor];
  return plan.fused ? text('[', steps, ']') : steps;
}

}  // namespace tenfold::nn
