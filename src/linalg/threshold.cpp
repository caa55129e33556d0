// Under `max_rank` alone the batches do not affect each other. Under `tol`, each batch's leading spectrum is widened
// and iterated until the ranks chosen from them all lie inside what is known, and no exact SVD could do with 4% fewer.

#include "linalg/threshold.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <span>
#include <tuple>

#include "linalg/dense_spectrum.hpp"
#include "linalg/passes.hpp"
#include "linalg/products.hpp"
#include "linalg/subspace_iteration.hpp"

namespace tenfold::linalg {
namespace {

/// What is known of one batch's spectrum.
class Search {
 public:
  Search(Call& call, const WeightedBatch& batch, Index width)
      : weight(batch.weight),
        call_(call),
        matrices_(batch.matrices),
        iteration_(call, matrices_.extent(1), widened(matrices_.dtype())),
        width_(width) {
    TensorSource source(matrices_);
    gram_ = gram(call, source);
    traces_ = traces(call, gram_);
    improve(1);
  }

  const Spectrum& spectrum() const { return spectra_.back(); }
  bool complete() const { return spectrum().count() == spectrum().side(); }

  /// Iterates, on a block that is `growth` times wider.
  void improve(Index growth) {
    if (!spectra_.empty() && complete()) return;
    width_ *= growth == 1 && ++rounds_ % 5 == 0 ? 2 : growth;
    spectra_.clear();
    if (gram_.extent(1) <= 64 || 3 * width_ >= gram_.extent(1)) return spectra_.push_back(gram_spectrum(call_, gram_));
    const auto apply = [&](const Tensor& block) { return multiply(call_, gram_, block); };
    spectra_.push_back(iteration_.advance({apply, traces_, {gram_noise, gram_noise}}, width_, 2));
  }

  /// Resolves values that are lost in the Gram matrix's rounding.
  void refine() {
    TensorSource source(matrices_);
    spectra_ = {refined_spectrum(call_, source, complete() ? spectrum() : gram_spectrum(call_, gram_))};
  }

  /// The energy that a matrix loses at a rank, or the least that an exact SVD might.
  double loss(Index entry, Index rank, bool exact) const {
    const double share = spectrum().tail(entry, rank) - (exact ? spectrum().slack(entry, rank) : 0);
    return weight * spectrum().total(entry) * share;
  }

  double weight;

 private:
  Call& call_;
  Tensor matrices_;
  Tensor gram_;
  std::vector<double> traces_;
  SubspaceIteration iteration_;
  Index width_;
  int rounds_ = 0;

  /// One, once it is found.
  std::vector<Spectrum> spectra_;
};

struct Allocation {
  std::vector<Shape> ranks;
  double loss = 0;

  /// The weighted sum of the ranks, or their common value.
  double size = 0;
};

/// Starts from every known vector up to `cap`, and drops the weakest while the loss stays within `allowed`.
Allocation allocate(const std::vector<Search>& searches, Ranks kind, Index cap, double allowed, bool exact) {
  struct Vector {
    double strength;
    Index rank, batch, entry;
  };
  Allocation result;
  std::vector<Vector> vectors;
  for (const Search& search : searches) {
    if (kind == Ranks::equal) cap = std::min(cap, search.spectrum().count());
  }
  for (const Search& search : searches) {
    const Index most = std::min(cap, search.spectrum().count());
    for (Index entry = 0; entry < search.spectrum().batch(); ++entry) {
      result.loss += search.loss(entry, most, exact);
      double strength = HUGE_VAL;
      for (Index rank = 1; rank <= most; ++rank) {
        strength =
            std::min(strength, (search.loss(entry, rank - 1, exact) - search.loss(entry, rank, exact)) / search.weight);
        vectors.push_back({kind == Ranks::equal ? 0 : strength, rank, std::ssize(result.ranks), entry});
      }
    }
    result.ranks.emplace_back(search.spectrum().batch(), most);
  }
  std::ranges::sort(vectors, {}, [](const Vector& vector) {
    return std::tuple(vector.strength, -vector.rank, vector.batch, vector.entry);
  });

  // With equal ranks, the last vectors of all the matrices go together.
  const std::size_t together = kind == Ranks::equal ? vectors.size() / cap : 1;
  for (std::size_t first = 0; first + (kind == Ranks::equal ? together : 0) < vectors.size(); first += together) {
    const std::span<const Vector> dropped(&vectors[first], together);
    double loss = result.loss;
    for (const auto& [strength, rank, batch, entry] : dropped) {
      loss += searches[batch].loss(entry, rank - 1, exact) - searches[batch].loss(entry, rank, exact);
    }
    if (loss > allowed) break;
    result.loss = loss;
    for (const Vector& vector : dropped) --result.ranks[vector.batch][vector.entry];
  }
  for (std::size_t batch = 0; batch < searches.size(); ++batch) {
    result.size += searches[batch].weight *
                   static_cast<double>(std::reduce(result.ranks[batch].begin(), result.ranks[batch].end()));
  }
  if (kind == Ranks::equal) result.size = static_cast<double>(result.ranks.front().front());
  return result;
}

/// Whether the matrices that `max_rank` cuts are as well cut as by an exact SVD.
bool capped_well(const Search& search, const Shape& ranks, const Limits& limits) {
  for (Index entry = 0; entry < std::ssize(ranks); ++entry) {
    if (ranks[entry] < limits.max_rank) continue;
    const double tail = search.spectrum().tail(entry, ranks[entry]);
    if (!near_optimal(tail, tail - search.spectrum().slack(entry, ranks[entry]), limits.epsilon)) return false;
  }
  return true;
}

Allocation converge(std::vector<Search>& searches, Ranks kind, const Limits& limits, double allowed) {
  while (true) {
    Allocation found = allocate(searches, kind, limits.max_rank, allowed, false);
    const bool lean = found.size <= 1.04 * allocate(searches, kind, limits.max_rank, allowed, true).size + 1;
    bool proven = true;
    for (std::size_t batch = 0; batch < searches.size(); ++batch) {
      Search& search = searches[batch];
      const bool crowded = std::ranges::max(found.ranks[batch]) + 4 > search.spectrum().count();
      if (search.complete() || (!crowded && lean && capped_well(search, found.ranks[batch], limits))) continue;
      // While one batch lacks vectors, the others are asked for too many. The first is the smallest, and the cheapest.
      const bool first_lacks = crowded && found.loss > allowed && searches.size() > 1 && batch == 0;
      search.improve(first_lacks ? 4 : crowded ? 2 : 1);
      proven = false;
      if (first_lacks) break;
    }
    if (proven) return found;
  }
}

std::vector<JointTruncation> truncate_each(Call& call, const std::vector<WeightedBatch>& batches, Budget& budget) {
  std::vector<JointTruncation> results;
  double total = 0;
  double lost = 0;
  for (const auto& [matrices, weight] : batches) {
    TensorSource source(matrices);
    Budget own = budget;
    const Truncation truncation = truncate(call, source, own);
    for (std::size_t entry = 0; const double energy : energies(call, source)) {
      total += weight * energy;
      lost += weight * energy * truncation.losses[entry++].estimate;
    }
    results.push_back(
        {truncation.bases.front(), truncation.projection, Shape(source.batch(), truncation.projection.extent(1))});
  }
  budget.spend(total > 0 ? Loss{lost / total, lost / total} : Loss{});
  return results;
}

}  // namespace

std::vector<JointTruncation> truncate_jointly(Call& call, const std::vector<WeightedBatch>& batches, Ranks ranks,
                                              Budget& budget) {
  const Limits limits = budget.next();
  if (!limits.share) return truncate_each(call, batches, budget);
  std::vector<Search> searches;
  searches.reserve(batches.size());
  double total = 0;
  for (const WeightedBatch& batch : batches) {
    const Search& search = searches.emplace_back(call, batch, round_up(std::min<Index>(limits.max_rank, 32) + 16, 8));
    for (Index entry = 0; entry < batch.matrices.extent(0); ++entry) total += search.loss(entry, 0, false);
  }

  double noise = gram_noise;
  std::optional<Allocation> found;
  if (*limits.share > 100 * noise) found = converge(searches, ranks, limits, (*limits.share - noise) * total);
  if (!found || (total > 0 && !resolved(found->loss / total, noise, limits.epsilon))) {
    for (Search& search : searches) search.refine();
    noise = 0;
    found = allocate(searches, ranks, limits.max_rank, *limits.share * total, false);
  }
  budget.spend(total > 0 ? Loss{found->loss / total, found->loss / total + noise} : Loss{});

  std::vector<JointTruncation> results;
  for (std::size_t batch = 0; batch < batches.size(); ++batch) {
    const Tensor basis = leading_columns(searches[batch].spectrum().vectors(),
                                         std::max<Index>(1, std::ranges::max(found->ranks[batch])));
    TensorSource source(batches[batch].matrices);
    results.push_back({basis, project(call, source, basis, {source.dtype()}).tensor, found->ranks[batch]});
  }
  return results;
}

}  // namespace tenfold::linalg
