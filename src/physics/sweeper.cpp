#include "physics/sweeper.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/text.hpp"
#include "linalg/dominant_basis.hpp"
#include "linalg/lanczos.hpp"
#include "linalg/products.hpp"
#include "linalg/scaling.hpp"
#include "network/sweep.hpp"
#include "physics/local_hamiltonian.hpp"
#include "physics/state.hpp"

namespace tenfold::physics {

using network::as_columns;

namespace {

/// What the vectors of a deep Lanczos run may take.
constexpr Index deep_bytes = Index{2} << 30U;

/// Brings part of the initial state near a size of 1.
void moderate(Call& call, const Tensor& part, double size) {
  require(size > 0, "dmrg: the initial state is zero");
  if (size < 1e-6 || size > 1e6) linalg::multiply_by(call, part, 1 / std::max(size, 1e-300));
}

}  // namespace

Sweeper::Sweeper(Call& call, const OperatorTrain& h, const std::vector<Tensor>& cores, DType dtype,
                 const std::vector<std::vector<Tensor>>& lower)
    : call_(call), h_(h), environments_(cores.size() + 1, Environment::edge(call, 2, dtype)) {
  for (const OperatorSite& site : h.sites) mirrored_.push_back(mirrored(site));
  for (const Tensor& core : cores) cores_.push_back(promoted(call, core.permuted({1, 0, 2}), dtype));
  const std::vector<double> largest = linalg::require_finite(call, "dmrg", cores_);
  for (std::size_t site = 0; site < cores.size(); ++site) moderate(call, cores_[site], largest[site]);
  for (const auto& state : lower) lower_.emplace_back(call, state);

  // A pass from the last site, which optimises nothing, makes the cores orthonormal.
  turn(std::ssize(cores) - 1);
  for (Position at{std::ssize(cores) - 1, -1};; --at.site) {
    call->monitor().poll();
    const Tensor theta = as_columns(cores_[at.site]);
    moderate(call, theta, network::norm_of(call, theta));
    if (at.site == 0) break;
    blocks::Stage forming;
    const Enlarged behind = enlarged(at, forming);
    call.blocks().run({forming});
    move(at, behind, theta, linalg::dominant_basis(call, theta, {theta.extent(2)}), 1);
  }
  turn(0);
}

Enlarged Sweeper::enlarged(Position at, blocks::Stage& forming) const {
  return {call_, environments_[at.behind()], site_at(at), forming};
}

void Sweeper::turn(Index site) { cores_[site] = call_.copy(transposed(cores_[site]), cores_[site].dtype()); }

SweepOutcome Sweeper::sweep(const SweepPlan& plan) {
  const Index last = std::ssize(cores_) - 1;
  if (last == 0) update({0, 1}, plan);
  for (Index site = 0; site < last; ++site) update({site, 1}, plan);
  turn(last);
  for (Index site = last; site > 0; --site) update({site, -1}, plan);
  return finish(plan);
}

void Sweeper::update(Position at, const SweepPlan& plan) {
  call_->monitor().poll();
  const int sites = cores_.size() == 1 ? 1 : plan.sites;
  const Environment& middle = environments_[at.ahead()];
  blocks::Stage forming;
  const Enlarged behind = enlarged(at, forming);
  const Enlarged ahead =
      sites == 2 ? enlarged(at.facing(), forming) : Enlarged(call_, middle, empty_site(middle.channels()), forming);
  const Matrices centre = blocks::matrix_of(cores_[at.site]);
  const Matrices next = sites == 2 ? blocks::matrix_of(cores_[at.facing().site]).transposed() : Matrices{};
  const Tensor theta = call_->allocate({1, centre.rows, sites == 2 ? next.columns : centre.columns}, centre.dtype);
  forming.push_back({Matrices(theta), {{1, centre, next}}});
  {
    blocks::Stage merging;
    const LocalHamiltonian local(call_, behind, ahead, theta, merging);
    call_.blocks().run({forming, merging});
    optimize(at, plan, local.op(), sites);
  }
  if (cores_.size() == 1) {
    cores_[0] = theta.reshaped(cores_[0].shape());
    return;
  }

  // Where θ's columns span all the sites ahead, mixing could add nothing of use.
  const bool mixes = plan.mixing > 0 && !spans_all_ahead(at, theta.extent(2));
  const Tensor basis = mixes ? mixed_basis(behind, theta, plan) : basis_of(theta, plan.limits);
  move(at, behind, theta, basis, sites);
  if (basis.extent(2) < std::min(theta.extent(1), theta.extent(2)) || mixes)
    kept_.push_back(call_->reduce(cores_[at.facing().site].reshaped({1, -1}), Reduction::energy));
}

void Sweeper::optimize(Position at, const SweepPlan& plan, const blocks::Operator& h, int sites) {
  const Tensor& theta = h.in;
  blocks::LanczosOptions options = plan.lanczos;
  double kick = plan.kick;
  if (at.direction < 0 && at.site == std::ssize(cores_) / 2 && options.residual > 0) {
    // If θ spans the whole space, a deep run from a random vector is exact diagonalisation.
    const bool whole = spans_all_ahead(at, theta.extent(2)) && spans_all_ahead(at.facing(), theta.extent(1));
    if (whole && kick > 0) kick = 1;
    if (whole || plan.deep) {
      options.steps =
          static_cast<int>(std::clamp<Index>(deep_bytes / theta.bytes(), 32, blocks::Tridiagonal::capacity));
      options.reduction = 0;
      options.residual /= 100;
    }
  }
  if (kick > 0) call_->add_noise(theta, kick * std::sqrt(3 / static_cast<double>(theta.size())), call_.next_seed());
  linalg::Penalty penalty{.weight = penalty_weight(h_.norm_bound)};
  for (const Overlap& state : lower_) penalty.vectors.push_back(state.local(call_, at, sites));
  linalg::lower_by_lanczos(call_, h, options, penalty);
}

Tensor Sweeper::mixed_basis(const Enlarged& behind, const Tensor& theta, const SweepPlan& plan) {
  const Tensor slabs = behind.images(call_, theta, std::sqrt(plan.mixing));
  Tensor basis = linalg::dominant_basis(call_, slabs, plan.limits);
  if (plan.sites == 1 && slabs.extent(0) > 1) {
    const Tensor images = slabs.sliced(0, {1, slabs.extent(0) - 1});
    call_->product(basis, linalg::multiply(call_, adjoint(basis), images), images, {.scale = -1, .accumulate = true});
    spilt_.push_back(call_->reduce(images.reshaped({1, -1}), Reduction::energy));
  }
  return basis;
}

Tensor Sweeper::basis_of(const Tensor& theta, const blocks::SubspaceLimits& limits) {
  // A rank that held all of the last θ is likely to hold this one, and then the basis need not be the best.
  const bool cuts = limits.min_weight == 0 && limits.max_rank < std::min(theta.extent(1), theta.extent(2));
  if (cuts && limits.max_rank >= 128 && !kept_.empty() && call_.read(kept_.back()).front() > 1 - 3e-15) {
    if (auto basis = linalg::lossless_basis(call_, theta, limits.max_rank)) return *basis;
  }
  return linalg::dominant_basis(call_, theta, limits);
}

bool Sweeper::spans_all_ahead(Position at, Index states) const {
  Index all = 1;
  for (Index site = at.facing().site; site >= 0 && site < std::ssize(cores_) && all <= states; site += at.direction)
    all *= h_.sites[site].extent;
  return all <= states;
}

void Sweeper::move(Position at, const Enlarged& behind, const Tensor& theta, const Tensor& basis, int sites) {
  const Index rank = basis.extent(2);
  const Tensor next = cores_[at.facing().site];
  const Tensor centre = call_->allocate({next.extent(0), rank, next.extent(1)}, theta.dtype());
  const Matrices adjoint_basis = Matrices(basis).adjoint();
  if (sites == 2) {
    const Tensor by_state = theta.reshaped({theta.extent(1), next.extent(0), -1}).permuted({1, 0, 2});
    environments_[at.ahead()] =
        behind.project(call_, basis, {{Matrices(centre), {{1, adjoint_basis, Matrices(by_state)}}}});
  } else {
    const Tensor rest = call_->allocate({1, rank, theta.extent(2)}, theta.dtype());
    environments_[at.ahead()] = behind.project(call_, basis, {{Matrices(rest), {{1, adjoint_basis, Matrices(theta)}}}});
    call_.blocks().run({{{Matrices(centre), {{1, Matrices(rest), Matrices(next).transposed()}}}}});
  }
  for (Overlap& state : lower_) state.advance(call_, at, basis);
  cores_[at.site] = call_.take(basis).reshaped({behind.extent(), -1, rank});
  cores_[at.facing().site] = centre;
}

SweepOutcome Sweeper::finish(const SweepPlan& plan) {
  const Position end{0, -1};
  const Tensor centre = as_columns(cores_[0]);
  linalg::multiply_by(call_, centre, 1 / network::norm_of(call_, centre));
  blocks::Stage forming;
  const Enlarged whole = enlarged(end, forming);
  call_.blocks().run({forming});
  SweepOutcome outcome{call_.read(whole.project(call_, centre).stack).front(), 0, {}, 1, 0};
  double missing = 0;
  for (const double weight : call_.read_each(kept_)) {
    outcome.largest_discarded = std::max(outcome.largest_discarded, 1 - weight);
    missing += std::max(0.0, 1 - weight);
  }
  // A state is missing where a channel's image is left out on both sides of a bond. The factor fits two-site sweeps.
  const OperatorSite& middle = h_.sites[cores_.size() / 2];
  const auto channels = static_cast<double>(middle.channels_before);
  for (const double weight : call_.read_each(std::exchange(spilt_, {})))
    missing += 0.1 * std::pow(weight / plan.mixing, 2) / channels;
  if (plan.sites == 2 || plan.mixing > 0) outcome.missing = missing;
  for (const Overlap& state : lower_)
    outcome.overlap +=
        linalg::squared_norm(call_, linalg::multiply(call_, adjoint(centre), state.local(call_, end, 1)));
  for (const Tensor& core : cores_) outcome.rank = std::max(outcome.rank, core.extent(2));
  kept_.clear();
  turn(0);
  return outcome;
}

std::vector<Tensor> Sweeper::cores() const {
  std::vector<Tensor> views;
  views.reserve(cores_.size());
  for (const Tensor& core : cores_) views.push_back(core.permuted(views.empty() ? Shape{1, 0, 2} : Shape{2, 0, 1}));
  return views;
}

}  // namespace tenfold::physics
