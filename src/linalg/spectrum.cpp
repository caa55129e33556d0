#include "linalg/spectrum.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tenfold::linalg {

Spectrum::Spectrum(Tensor vectors, std::vector<double> values, const std::vector<double>& outside, Noise noise)
    : vectors_(std::move(vectors)),
      batch_(vectors_.extent(0)),
      side_(vectors_.extent(1)),
      count_(vectors_.extent(2)),
      values_(std::move(values)),
      totals_(batch_),
      tails_(batch_ * (count_ + 1)),
      noise_(noise) {
  for (Index entry = 0; entry < batch_; ++entry) {
    double* tail = &tails_[entry * (count_ + 1)];
    tail[count_] = outside[entry];
    for (Index k = count_; k > 0; --k) tail[k - 1] = tail[k] + values_[entry * count_ + k - 1];
    const double total = totals_[entry] = tail[0];
    for (Index k = 0; k <= count_; ++k) tail[k] = total > 0 ? std::max(0.0, tail[k] / total) : 0;
  }
}

void Spectrum::set_gains(const std::vector<double>& gains) {
  slack_.assign(tails_.size(), 0);
  for (Index entry = 0; entry < batch_; ++entry) {
    if (totals_[entry] <= 0) continue;
    double* slack = &slack_[entry * (count_ + 1)];
    for (Index k = 0; k < count_; ++k) slack[k + 1] = slack[k] + gains[entry * count_ + k] / totals_[entry];
  }
}

void Spectrum::rebase(Index entry, double energy) {
  if (energy <= 0) return;
  const double ratio = totals_[entry] / energy;
  for (Index i = entry * (count_ + 1); i < (entry + 1) * (count_ + 1); ++i) {
    tails_[i] = std::min(tails_[i] * ratio, (1 + tails_[i]) / 2);  // something is always kept
    if (!slack_.empty()) slack_[i] *= ratio;
  }
}

double repulsion(double squared_coupling, double gap) {
  if (squared_coupling <= 0) return 0;
  const double half_gap = gap / 2;
  return squared_coupling / (half_gap + std::sqrt(half_gap * half_gap + squared_coupling));
}

bool near_optimal(double loss, double optimum, double epsilon) {
  return (loss >= 0 && loss <= 1.02 * optimum) ||
         std::sqrt(loss) <= 1.01 * std::sqrt(std::max(0.0, optimum)) + 12 * epsilon;
}

bool resolved(double loss, double noise, double epsilon) {
  return noise <= 0.08 * loss || std::sqrt(noise) <= 4 * epsilon;
}

namespace {

/// Bounds on the tails of the matrix that a spectrum describes, or stands in for.
class TailBounds {
 public:
  TailBounds(const Spectrum& spectrum, const Doubt& doubt) : spectrum_(spectrum), doubt_(doubt) {}

  Noise noise(Index entry, Index rank) const {
    if (rank == spectrum_.side() || spectrum_.total(entry) <= 0) return {};
    return {spectrum_.noise().offset + doubt_.noise, spectrum_.noise().blur + doubt_.noise};
  }

  /// The most that these vectors lose. Vectors fitted to a sketch of s columns flatter it by about 3 rank / s.
  double upper(Index entry, Index rank) const {
    const double flattery = 3 * static_cast<double>(rank) * inverse_width();
    return spectrum_.tail(entry, rank) * (1 + flattery) + scatter(entry, rank) + noise(entry, rank).offset;
  }

  /// The least that converged vectors would lose, before any slack.
  double lower(Index entry, Index rank) const {
    return spectrum_.tail(entry, rank) - scatter(entry, rank) - noise(entry, rank).offset;
  }

  /// How much more than an exact SVD's vectors a sketch's are expected to lose, and a bound of four deviations.
  /// A sketch couples each kept λᵢ to each discarded λⱼ with variance λᵢ λⱼ / s, which costs most where they are close.
  Loss misfit(Index entry, Index rank) const {
    if (doubt_.sketch_width == 0) return {};
    const Index count = spectrum_.count();
    const auto unseen = static_cast<double>(spectrum_.side() - count);
    double mean = 0;
    double variance = 0;
    for (Index i = 0; i < rank; ++i) {
      const double kept = spectrum_.share(entry, i);
      for (Index j = rank; j < std::min(count + 1, spectrum_.side()); ++j) {
        const double copies = j < count ? 1 : unseen;
        const double discarded = j < count ? spectrum_.share(entry, j) : spectrum_.tail(entry, count) / unseen;
        const double cost = repulsion(kept * discarded * inverse_width(), std::abs(kept - discarded));
        mean += copies * cost;
        variance += 2 * copies * cost * cost;
      }
    }
    return {mean, mean + 4 * std::sqrt(variance)};
  }

  /// What an exact SVD is expected to lose. A sketch's own optimum is lower by its misfit, and is given the benefit of
  /// its scatter up to 1%, unless it is coherent.
  double optimum(Index entry, Index rank) const {
    const double tail = spectrum_.tail(entry, rank);
    const double benefit = doubt_.coherent ? 0 : std::min(scatter(entry, rank), 0.01 * tail);
    return tail + misfit(entry, rank).estimate + benefit - spectrum_.slack(entry, rank) - noise(entry, rank).blur;
  }

  /// Whether a sketch's vectors can be taken for exact ones. If it is coherent, its tail must be spread over too many
  /// values for one accident to raise it.
  bool trusts_sketch(Index entry, Index rank, double slack, double epsilon) const {
    if (doubt_.sketch_width == 0) return true;
    const double tail = spectrum_.tail(entry, rank);
    if (doubt_.coherent && 12 * largest_discarded(entry, rank) > tail) return near_optimal(tail, 0, epsilon);
    return near_optimal(tail + misfit(entry, rank).bound + slack, tail, epsilon);
  }

 private:
  double largest_discarded(Index entry, Index rank) const {
    return spectrum_.share(entry, std::min(rank, spectrum_.count() - 1));
  }

  double inverse_width() const { return doubt_.sketch_width == 0 ? 0 : 1 / static_cast<double>(doubt_.sketch_width); }

  /// Three deviations of a sketched tail, whose variance is 2 Σ λ² / s over the discarded λ.
  double scatter(Index entry, Index rank) const {
    if (doubt_.sketch_width == 0) return 0;
    return 3 * std::sqrt(2 * largest_discarded(entry, rank) * spectrum_.tail(entry, rank) * inverse_width());
  }

  const Spectrum& spectrum_;
  Doubt doubt_;
};

/// No unseen vector holds more than the last one seen, which bounds the rank that meets the share.
Index least_rank_beyond(const Spectrum& spectrum, double share, Index cap) {
  const Index count = spectrum.count();
  double needed = 1;
  for (Index entry = 0; entry < spectrum.batch(); ++entry) {
    const double last = spectrum.share(entry, count - 1);
    if (last > 0) needed = std::max(needed, (spectrum.tail(entry, count) - share) / last);
  }
  return count + static_cast<Index>(std::min(needed, static_cast<double>(cap - count)));
}

/// Whether the rank keeps the contract, with or without the slack of unconverged vectors.
bool keeps_contract(const Spectrum& spectrum, const TailBounds& bounds, const Limits& limits, Index rank, bool slack) {
  // rank <= 1.05 exact + 1 holds if the exact SVD misses the share at this rank.
  const Index too_low = (20 * (rank - 1) + 20) / 21 - 1;
  bool small_enough = !limits.share || too_low < 1;
  for (Index entry = 0; entry < spectrum.batch(); ++entry) {
    const auto gain = [&](Index k) { return slack ? spectrum.slack(entry, k) : 0; };
    small_enough = small_enough || bounds.lower(entry, too_low) - gain(too_low) > limits.share;
    if (limits.measured_later && limits.share && rank < limits.max_rank) continue;
    const double tail = spectrum.tail(entry, rank);
    const Noise noise = bounds.noise(entry, rank);
    if (!resolved(tail, noise.offset, limits.epsilon)) return false;
    // Under `tol` alone, vectors must still converge as far as rounding lets them, since a sketch's check assumes it.
    if (!near_optimal(tail + noise.blur, tail - noise.blur - limits.slack_weight * gain(rank), limits.epsilon) &&
        (rank == limits.max_rank || gain(rank) > noise.blur)) {
      return false;
    }
    if (rank == limits.max_rank && !bounds.trusts_sketch(entry, rank, gain(rank), limits.epsilon)) return false;
  }
  return small_enough;
}

}  // namespace

Choice choose_rank(const Spectrum& spectrum, const Limits& limits, const Doubt& doubt) {
  const TailBounds bounds(spectrum, doubt);
  const Index cap = std::min(limits.max_rank, spectrum.side());
  Index rank = 1;
  for (Index entry = 0; entry < spectrum.batch(); ++entry) {
    if (spectrum.total(entry) <= 0) continue;
    if (!limits.share) rank = cap;
    while (rank < cap && rank <= spectrum.count() && bounds.upper(entry, rank) > limits.share) ++rank;
  }
  if (rank > spectrum.count()) {
    return {Choice::Verdict::too_few_vectors, limits.share ? least_rank_beyond(spectrum, *limits.share, cap) : cap};
  }

  Choice choice{Choice::Verdict::proven, rank};
  if (!keeps_contract(spectrum, bounds, limits, rank, true)) {
    const bool hopeful = keeps_contract(spectrum, bounds, limits, rank, false);
    choice.verdict = hopeful ? Choice::Verdict::unconverged : Choice::Verdict::unresolved;
  }
  choice.losses.reserve(spectrum.batch());
  choice.optima.reserve(spectrum.batch());
  for (Index entry = 0; entry < spectrum.batch(); ++entry) {
    choice.losses.push_back({spectrum.tail(entry, rank), bounds.upper(entry, rank)});
    choice.optima.push_back(bounds.optimum(entry, rank));
  }
  return choice;
}

}  // namespace tenfold::linalg
