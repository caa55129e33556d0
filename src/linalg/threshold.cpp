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

/// What is known of one batch's spectrum.
class JointTruncator::Search {
 public:
  Search(Call& call, const WeightedBatch& batch, Index width, Held held)
      : weight(batch.weight), call_(call), batch_(batch), held_(held), width_(width) {
    improve(1);
  }

  const Spectrum& spectrum() const { return spectra_.back(); }
  bool complete() const { return spectrum().count() == spectrum().side(); }

  /// Iterates, on a block that is `growth` times wider.
  void improve(Index growth) {
    if (!spectra_.empty() && complete()) return;
    width_ *= growth == 1 && ++rounds_ % 5 == 0 ? 2 : growth;
    steps_ = held_ == Held::in_turn ? steps_ + 2 : 2;
    solve_and_let_go();
  }

  /// Resolves values that are lost in the Gram matrix's rounding.
  void refine() {
    refined_ = true;
    solve_and_let_go();
  }

  /// Projects on the leading vectors. If they were let go, the same random numbers find them again.
  JointTruncation truncated(const Shape& ranks) {
    if (!loaded_) {
      const std::uint64_t draws = call_.draws();
      call_.rewind(first_draw_);
      solve();
      call_.rewind(draws);
    }
    const Tensor basis = leading_columns(spectrum().vectors(), std::max<Index>(1, std::ranges::max(ranks)));
    TensorSource source(loaded_->matrices);
    let_go();
    return {basis, project(call_, source, basis, {source.dtype()}).slabs.tensor(), ranks};
  }

  /// The energy that a matrix loses at a rank, or the least that an exact SVD might.
  double loss(Index entry, Index rank, bool exact) const {
    const double share = spectrum().tail(entry, rank) - (exact ? spectrum().slack(entry, rank) : 0);
    return weight * spectrum().total(entry) * share;
  }

  double weight;

 private:
  struct Loaded {
    Tensor matrices;
    Tensor gram;
    std::vector<double> traces;
    SubspaceIteration iteration;
  };

  void solve() {
    call_->monitor().poll();
    const bool has_all_vectors = loaded_ && complete();
    if (!loaded_) {
      const Tensor matrices = batch_.load();
      TensorSource source(matrices);
      const Tensor squares = gram(call_, source);
      loaded_ = std::make_unique<Loaded>(
          Loaded{matrices, squares, traces(call_, squares), {call_, batch_.rows, squares.dtype()}});
    }
    const Tensor& squares = loaded_->gram;
    if (!has_all_vectors) {
      spectra_.clear();
      const auto apply = [&](const Tensor& block) { return multiply(call_, squares, block); };
      const bool dense = refined_ || batch_.rows <= 64 || 3 * width_ >= batch_.rows;
      spectra_.push_back(
          dense ? gram_spectrum(call_, squares)
                : loaded_->iteration.advance({apply, loaded_->traces, {gram_noise, gram_noise}}, width_, steps_));
    }
    if (TensorSource source(loaded_->matrices); refined_) spectra_ = {refined_spectrum(call_, source, spectrum())};
  }

  void solve_and_let_go() {
    first_draw_ = call_.draws();
    solve();
    if (held_ == Held::in_turn) let_go();
  }

  void let_go() {
    loaded_ = nullptr;
    spectra_.back().forget_vectors();
  }

  Call& call_;
  const WeightedBatch& batch_;
  Held held_;
  std::unique_ptr<Loaded> loaded_;
  Index width_;
  int rounds_ = 0;
  int steps_ = 0;
  bool refined_ = false;
  std::uint64_t first_draw_ = 0;

  /// One, once it is found.
  std::vector<Spectrum> spectra_;
};

namespace {

using Search = JointTruncator::Search;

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

}  // namespace

JointTruncator::JointTruncator(Call& call, std::vector<WeightedBatch> batches, Ranks ranks, Budget& budget, Held held)
    : call_(call), batches_(std::move(batches)), kind_(ranks), budget_(budget) {
  const Limits limits = budget.next();
  if (!limits.share) {
    for (const WeightedBatch& batch : batches_) ranks_.emplace_back(batch.count, std::min(limits.max_rank, batch.rows));
    return;
  }
  searches_.reserve(batches_.size());
  double total = 0;
  for (const WeightedBatch& batch : batches_) {
    const Search& search =
        searches_.emplace_back(call, batch, round_up(std::min<Index>(limits.max_rank, 32) + 16, 8), held);
    for (Index entry = 0; entry < batch.count; ++entry) total += search.loss(entry, 0, false);
  }

  double noise = gram_noise;
  std::optional<Allocation> found;
  if (*limits.share > 100 * noise) found = converge(searches_, ranks, limits, (*limits.share - noise) * total);
  if (!found || (total > 0 && !resolved(found->loss / total, noise, limits.epsilon))) {
    for (Search& search : searches_) search.refine();
    noise = 0;
    found = allocate(searches_, ranks, limits.max_rank, *limits.share * total, false);
  }
  budget.spend(total > 0 ? Loss{found->loss / total, found->loss / total + noise} : Loss{});
  ranks_ = std::move(found->ranks);
}

JointTruncator::~JointTruncator() = default;

void JointTruncator::run(const Take& take) {
  if (searches_.empty()) return truncate_each(take);
  for (std::size_t batch = 0; batch < batches_.size(); ++batch) take(batch, searches_[batch].truncated(ranks_[batch]));
}

void JointTruncator::truncate_each(const Take& take) {
  double total = 0;
  double lost = 0;
  for (std::size_t batch = 0; batch < batches_.size(); ++batch) {
    const auto& [load, count, rows, weight] = batches_[batch];
    TensorSource source(load());
    Budget own = budget_;
    const Truncation truncation = truncate(call_, source, own);
    for (std::size_t entry = 0; const double energy : energies(call_, source)) {
      total += weight * energy;
      lost += weight * energy * truncation.losses[entry++].estimate;
    }
    const Index rank = ranks_[batch].front();
    if (truncation.projection.extent(1) < rank &&
        kind_ == Ranks::equal) {  // the engine cuts a batch of zeros to rank 1
      take(batch, {leading_columns(identities(call_, count, rows, widened(source.dtype())), rank),
                   call_.zeros({count, rank, source.columns()}, source.dtype()), ranks_[batch]});
    } else {
      take(batch,
           {truncation.bases.front(), truncation.projection.tensor(), Shape(count, truncation.projection.extent(1))});
    }
  }
  budget_.spend(total > 0 ? Loss{lost / total, lost / total} : Loss{});
}

}  // namespace tenfold::linalg
