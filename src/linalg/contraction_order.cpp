// A depth-first search that tries the most promising pair first, so that its first complete order is the greedy one.
// It goes on while that may pay, and leaves any branch that already costs more than the best order found.

#include "linalg/contraction_order.hpp"

#include <algorithm>
#include <cmath>

namespace tenfold::linalg {
namespace {

class Search {
 public:
  Search(const LabelSet& kept, const Shape& extents) : kept_(kept), extents_(extents) {}

  std::vector<Pairing> run(const std::vector<LabelSet>& operands) {
    extend(operands, 0);
    return best_;
  }

 private:
  struct Candidate {
    Pairing pairing;
    double cost;
    double growth;
  };

  std::vector<Candidate> candidates(const std::vector<LabelSet>& operands) const {
    LabelSet once = kept_;
    LabelSet twice;
    LabelSet thrice;
    std::vector<double> sizes;
    for (const LabelSet& labels : operands) {
      thrice |= twice & labels;
      twice |= once & labels;
      once |= labels;
      sizes.push_back(volume(labels, extents_));
    }
    std::vector<Candidate> found;
    for (std::size_t second = 1; second < operands.size(); ++second) {
      for (std::size_t first = 0; first < second; ++first) {
        const LabelSet& a = operands[first];
        const LabelSet& b = operands[second];
        // Among many operands, an outer product is weighed only if nothing else has been found.
        if (operands.size() > 4 && !found.empty() && (a & b).none()) continue;
        const LabelSet needed = (a & b & thrice) | ((a ^ b) & twice);
        const double read = sizes[first] + sizes[second];
        const double written = volume(needed, extents_);
        // Moving an element takes as long as some 16 multiplications. Outer products come last.
        found.push_back({{first, second, needed},
                         volume(a | b, extents_) + 16 * (read + written),
                         (a & b).any() ? written / read : 1e30 * written});
      }
    }
    std::ranges::stable_sort(found, {}, &Candidate::growth);
    return found;
  }

  void extend(const std::vector<LabelSet>& operands, double cost) {
    if (operands.size() == 1) {
      best_ = order_;
      least_ = cost;
      return;
    }
    const std::vector<Candidate> choices = candidates(operands);
    effort_ += static_cast<double>(choices.size());
    for (const Candidate& choice : choices) {
      // Weighing a pair takes as long as some 10⁶ multiplications on a GPU, and 10³ on a CPU.
      if (!best_.empty() && effort_ > std::min({least_ / 1e4, least_ / 1e7 + 100, 20000.0})) return;
      if (!best_.empty() && cost + choice.cost >= least_) continue;
      std::vector<LabelSet> rest = operands;
      rest[choice.pairing.first] = choice.pairing.kept;
      rest.erase(rest.begin() + static_cast<Index>(choice.pairing.second));
      order_.push_back(choice.pairing);
      extend(rest, cost + choice.cost);
      order_.pop_back();
    }
  }

  const LabelSet& kept_;
  const Shape& extents_;
  std::vector<Pairing> order_, best_;
  double least_ = HUGE_VAL;
  double effort_ = 0;
};

}  // namespace

LabelSet set_of(const Shape& labels) {
  LabelSet set;
  for (const Index label : labels) set.set(label);
  return set;
}

Shape among(const Shape& labels, const LabelSet& set) {
  Shape found;
  found.reserve(labels.size());
  std::ranges::copy_if(labels, std::back_inserter(found), [&](Index label) { return set[label]; });
  return found;
}

double volume(const LabelSet& labels, const Shape& extents) {
  double product = 1;
  for (std::size_t label = 0; label < extents.size(); ++label) {
    if (labels[label]) product *= static_cast<double>(extents[label]);
  }
  return product;
}

std::vector<Pairing> contraction_order(const std::vector<LabelSet>& operands, const LabelSet& kept,
                                       const Shape& extents) {
  return Search(kept, extents).run(operands);
}

}  // namespace tenfold::linalg
