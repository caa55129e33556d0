// Terms first become a large automaton, with a channel for each distinct rest of a term. One elimination from each end
// then makes the operators on either side of every bond independent, and so as few as they can be. It leaves them in
// reduced echelon form, which is sparse, and real if the sum is: Sx Sx + Sy Sy comes out as S⁺ S⁻ + S⁻ S⁺.

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include "core/text.hpp"
#include "physics/echelon.hpp"
#include "physics/local_operator.hpp"
#include "physics/operator_train.hpp"

namespace tenfold::physics {
namespace {

/// What is left out as rounding, relative to the largest term: of the sum, and of its difference from its adjoint.
constexpr double negligible = 1e-14;
constexpr double negligible_asymmetry = 1e-12;

/// Builds the large automaton from the last site back. Factors have a norm of 1, and a term's first one its weight.
class Automaton {
 public:
  explicit Automaton(const Hamiltonian& h) : h_(h), ending_at_(h.extents().size()) {
    for (const SmallMatrix& matrix : h.matrices()) norms_.push_back(spectral_norm(matrix));
    double largest = 0;
    for (const Hamiltonian::Term& term : h.terms()) {
      Number weight = term.coefficient;
      for (const auto& factor : term.factors) weight *= norms_[factor.matrix];
      if (term.factors.empty()) train_.constant += weight;
      if (term.factors.empty() || weight == 0.0) continue;
      ending_at_[term.factors.back().site].push_back({&term, weight, std::ssize(term.factors) - 1, finished});
      largest = std::max(largest, std::abs(weight));
      train_.norm_bound += std::abs(weight);
    }
    require(std::isfinite(train_.norm_bound + std::abs(train_.constant)),
            "Hamiltonian: the sum of the terms overflows");
    train_.scale = largest > 0 ? std::ldexp(1.0, std::ilogb(largest)) : 1;
    train_.norm_bound = std::max(1.0, train_.norm_bound / train_.scale);
  }

  OperatorTrain build() {
    Index channels = 2;
    for (Index site = std::ssize(h_.extents()) - 1; site >= 0; --site) {
      train_.sites.push_back(step_over(site, channels));
      channels = train_.sites.back().channels_before;
    }
    std::ranges::reverse(train_.sites);
    return train_;
  }

 private:
  /// A term whose factors after `factor` are spelt by `channel`.
  struct Open {
    const Hamiltonian::Term* term;
    Number weight;
    Index factor;
    Index channel;
  };

  static constexpr Index identity = -1;

  OperatorSite step_over(Index number, Index channels) {
    OperatorSite site{h_.extents()[number], 2, channels};
    site.add_identity(idle, idle);
    site.add_identity(finished, finished);
    open_.insert(open_.end(), ending_at_[number].begin(), ending_at_[number].end());
    std::unordered_map<Index, Index> known;
    for (Open& open : open_) {
      const bool acts = open.term->factors[open.factor].site == number;
      const Index matrix = acts ? open.term->factors[open.factor--].matrix : identity;
      if (open.factor < 0) {
        add(site, idle, open.channel, matrix, open.weight / train_.scale);
        continue;
      }
      const auto [before, is_new] = known.try_emplace(matrix * channels + open.channel, site.channels_before);
      if (is_new) add(site, site.channels_before++, open.channel, matrix, 1);
      open.channel = before->second;
    }
    std::erase_if(open_, [](const Open& open) { return open.factor < 0; });
    return site;
  }

  void add(OperatorSite& site, Index from, Index to, Index matrix, Number weight) const {
    if (matrix == identity) return site.add_identity(from, to, weight);
    for (Index i = 0; i < site.extent * site.extent; ++i) {
      const Number entry = h_.matrices()[matrix][i];
      if (entry != 0.0)
        site.transitions.push_back({from, to, i / site.extent, i % site.extent, entry / norms_[matrix] * weight});
    }
  }

  const Hamiltonian& h_;
  std::vector<double> norms_;
  std::vector<std::vector<Open>> ending_at_;
  std::vector<Open> open_;
  OperatorTrain train_;
};

/// One pass from the first site on, which leaves the operators before each bond independent and without trace.
class Elimination {
 public:
  Elimination(OperatorTrain& train, double threshold) : train_(train), threshold_(threshold) {}

  void run() {
    carried_ = {{{idle, 1}}, {{finished, 1}}};
    for (OperatorSite& site : train_.sites) site = reduced(site);
  }

 private:
  /// Column c holds the old channel c after the site. A row is a new channel before it, and an entry of a local matrix.
  Columns gather(const OperatorSite& site) {
    const Index d = site.extent;
    std::map<Index, Index> rows;
    for (Index state = 0; state < d; ++state) rows.emplace(state * (d + 1), state);  // the diagonal of `idle` is first
    Columns columns(site.channels_after);
    for (const Transition& t : site.transitions) {
      for (const auto& [channel, weight] : carried_[t.from]) {
        if (channel == finished || t.to == idle) continue;
        const Index row = rows.try_emplace((channel * d + t.row) * d + t.column, rows.size()).first->second;
        columns[t.to].resize(std::max<Index>(std::ssize(columns[t.to]), row + 1));
        columns[t.to][row] += weight * t.value;
      }
    }
    places_.resize(rows.size());
    for (const auto& [place, row] : rows) places_[row] = place;
    for (auto& column : columns) column.resize(rows.size());
    return columns;
  }

  OperatorSite reduced(const OperatorSite& old) {
    const Index d = old.extent;
    Columns columns = gather(old);
    OperatorSite site{d, channels_, 2};
    site.add_identity(idle, idle);
    site.add_identity(finished, finished);
    carried_.assign(columns.size(), {});
    carried_[idle] = {{idle, 1}};
    carried_[finished] = {{finished, 1}};
    for (Index channel = finished; channel < std::ssize(columns); ++channel) {
      Number mean = 0;
      for (Index state = 0; state < d; ++state) mean += columns[channel][state] / static_cast<double>(d);
      for (Index state = 0; state < d; ++state) columns[channel][state] -= mean;
      if (channel == finished) train_.constant += train_.scale * mean;
      if (channel != finished && std::abs(mean) > threshold_) carried_[channel].emplace_back(idle, mean);
    }
    add_channel(site, finished, columns[finished], threshold_);
    columns[finished].assign(places_.size(), 0);

    for (EchelonVector& vector : echelon_basis(columns, threshold_)) {
      const double norm = norm_of(vector.entries, d);
      for (Number& entry : vector.entries) entry /= norm;
      add_channel(site, site.channels_after, vector.entries, negligible / 8);
      for (Index channel = 0; channel < std::ssize(columns); ++channel) {
        const Number weight = columns[channel][vector.pivot] * norm;
        if (weight != 0.0) carried_[channel].emplace_back(site.channels_after, weight);
      }
      ++site.channels_after;
    }
    channels_ = site.channels_after;
    site.sort();
    return site;
  }

  /// That of the local matrix with the largest entry. Dividing by it keeps long strings of factors at a norm near 1.
  double norm_of(const std::vector<Number>& column, Index d) const {
    const Index largest = std::ranges::max_element(column, {}, [](Number z) { return std::norm(z); }) - column.begin();
    SmallMatrix matrix(d * d);
    for (Index row = 0; row < std::ssize(column); ++row) {
      if (places_[row] / (d * d) == places_[largest] / (d * d)) matrix[places_[row] % (d * d)] = column[row];
    }
    return std::exp2(std::round(16 * std::log2(spectral_norm(matrix))) / 16);  // rounded, so that 1 stays exact
  }

  void add_channel(OperatorSite& site, Index channel, const std::vector<Number>& column, double least) const {
    const Index d = site.extent;
    const auto cleaned = [&](double part) { return std::abs(part) > least ? part : 0; };
    for (Index row = 0; row < std::ssize(column); ++row) {
      const Number value{cleaned(column[row].real()), cleaned(column[row].imag())};
      const Index place = places_[row];
      if (value != 0.0) site.transitions.push_back({place / (d * d), channel, place / d % d, place % d, value});
    }
  }

  OperatorTrain& train_;
  double threshold_;
  Index channels_ = 2;

  /// Each old channel of the current bond, as a combination of the new ones.
  std::vector<std::vector<std::pair<Index, Number>>> carried_;

  /// For each row, (channel · d + row) · d + column.
  Shape places_;
};

OperatorTrain reduced_train(const Hamiltonian& h, double threshold) {
  OperatorTrain train = Automaton(h).build();
  for (int pass = 0; pass < 2; ++pass) {
    Elimination(train, threshold).run();
    std::ranges::reverse(train.sites);
    for (OperatorSite& site : train.sites) site = mirrored(site);
  }
  const double rounding = threshold * (train.scale * train.norm_bound + std::abs(train.constant));
  if (std::abs(train.constant.imag()) <= rounding) train.constant.imag(0);
  return train;
}

}  // namespace

OperatorTrain compile(const Hamiltonian& h) { return reduced_train(h, negligible); }

OperatorTrain compile_hermitian(std::string_view caller, const Hamiltonian& h) {
  OperatorTrain train = compile(h);
  require(train.constant.imag() == 0, caller, ": the sum of the terms is not Hermitian: its trace is not real");
  Hamiltonian difference = h;
  for (const Hamiltonian::Term& term : h.terms()) {
    std::vector<Factor> factors;
    factors.reserve(term.factors.size());
    for (const auto& [matrix, site] : term.factors) factors.push_back({adjoint_of(h.matrices()[matrix]), site});
    difference.add(-std::conj(term.coefficient), factors);
  }
  const OperatorTrain left = reduced_train(difference, negligible_asymmetry);
  for (std::size_t site = 0; site < left.sites.size(); ++site) {
    require(std::ranges::none_of(left.sites[site].transitions,
                                 [](const Transition& t) { return t.from == idle && t.to != idle; }),
            caller, ": the sum of the terms is not Hermitian: a term that starts at site ", site, " lacks its adjoint");
  }
  return train;
}

}  // namespace tenfold::physics
