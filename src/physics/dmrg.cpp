#include "tenfold/dmrg.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "core/text.hpp"
#include "linalg/products.hpp"
#include "physics/measure.hpp"
#include "physics/schedule.hpp"
#include "physics/state.hpp"

namespace tenfold::physics {
namespace {

/// The largest ranks that a state can have, at each bond from the one before the first site.
Shape full_ranks(const Shape& extents, Index max_rank) {
  const Index most = std::min<Index>(max_rank, Index{1} << 32U);
  Shape ranks(extents.size() + 1, 1);
  for (std::size_t site = 0; site + 1 < extents.size(); ++site)
    ranks[site + 1] = std::min(most, ranks[site] * extents[site]);
  for (std::size_t site = extents.size() - 1; site > 0; --site)
    ranks[site] = std::min(ranks[site], ranks[site + 1] * extents[site]);
  return ranks;
}

std::vector<Tensor> random_cores(Call& call, const Shape& extents, Index max_rank, DType dtype) {
  const Shape ranks = full_ranks(extents, max_rank);
  double entries = 0;
  for (const Index rank : ranks) entries += std::pow(static_cast<double>(rank), 2);
  call.require_capacity(entries * static_cast<double>(std::ranges::min(extents) * size_of(dtype)),
                        "a state of this max_rank");
  std::vector<Tensor> cores;
  cores.reserve(extents.size());
  for (std::size_t site = 0; site < extents.size(); ++site)
    cores.push_back(linalg::random_matrices(call, {ranks[site], extents[site], ranks[site + 1]}, dtype));
  return cores;
}

/// Also checks the given states.
DType result_dtype(const Hamiltonian& h, const OperatorTrain& train, const DmrgOptions& options) {
  bool complex = train.is_complex();
  const auto include = [&](std::string_view noun, const tt::TensorTrain& state) {
    require_state_of("dmrg", noun, state, h.extents());
    complex = complex || is_complex(state.dtype());
  };
  if (options.initial) include("the initial state", *options.initial);
  for (const tt::TensorTrain& state : options.orthogonal_to) include("a state of orthogonal_to", state);
  double states = 1;
  for (const Index extent : h.extents()) states *= static_cast<double>(extent);
  require(static_cast<double>(options.orthogonal_to.size()) < states, "dmrg: orthogonal_to has ",
          options.orthogonal_to.size(), " states, which leaves none of the ", states, " that there are");
  const DType dtype = options.dtype.value_or(complex ? DType::complex128 : DType::float64);
  require(is_complex(dtype) || !complex, "dmrg: the Hamiltonian or a given state is complex, so dtype cannot be ",
          name(dtype));
  return dtype;
}

Device home_of(const DmrgOptions& options) {
  if (!options.initial && options.orthogonal_to.empty()) return Device::cpu();
  const Device home = (options.initial ? *options.initial : options.orthogonal_to.front()).device();
  for (const tt::TensorTrain& state : options.orthogonal_to)
    require(state.device() == home, "dmrg: the given states are on both ", home.name(), " and ", state.device().name());
  return home;
}

/// The state being swept, and the starts that were set aside.
class Search {
 public:
  Search(Call& call, const Shape& extents, const OperatorTrain& h, const DmrgOptions& options, DType dtype, Index rank)
      : call_(call), extents_(extents), h_(h), dtype_(dtype) {
    for (const tt::TensorTrain& state : options.orthogonal_to)
      lower_.push_back(canonical_cores(call, "dmrg", state, dtype));
    begin(options.initial ? options.initial->cores() : random_cores(call, extents, rank, dtype));
  }

  SweepOutcome sweep(const Schedule& schedule) {
    if (schedule.start() != Schedule::Start::last_state) {
      // With unequal weights, two starts that have found one state cannot cancel.
      aside_ = aside_ ? add(*aside_, scale(state(), 0.7)) : state();
      begin(schedule.start() == Schedule::Start::sum ? aside_->cores()
                                                     : random_cores(call_, extents_, schedule.rank(), dtype_));
    }
    return sweeper_->sweep(schedule.next());
  }

  std::vector<Tensor> cores() const { return sweeper_->cores(); }

  double likeness() const { return aside_ ? std::abs(dot(*aside_, state())) : 0; }

 private:
  Network state() const {
    call_->synchronize();  // arithmetic on it is a call of its own
    return tt::TensorTrain(cores());
  }

  void begin(const std::vector<Tensor>& cores) {
    sweeper_ = std::make_unique<Sweeper>(call_, h_, cores, dtype_, lower_);
  }

  Call& call_;
  const Shape& extents_;
  const OperatorTrain& h_;
  DType dtype_;
  std::vector<std::vector<Tensor>> lower_;
  std::unique_ptr<Sweeper> sweeper_;
  std::optional<Network> aside_;
};

}  // namespace

GroundState dmrg(const Hamiltonian& h, const DmrgOptions& options, const Context& context) {
  const OperatorTrain train = compile_hermitian("dmrg", h);
  Schedule schedule(options, train);
  const DType dtype = result_dtype(h, train, options);
  Call call(context, home_of(options), options.seed);
  Search search(call, h.extents(), train, options, widened(dtype), schedule.rank());
  std::vector<Sweep> history;
  while (true) {
    call->monitor().begin_stage(schedule.share(), 1);
    const auto start = std::chrono::steady_clock::now();
    const SweepOutcome outcome = search.sweep(schedule);
    schedule.record(outcome, [&] { return search.likeness(); });
    history.push_back({reported_energy(train, outcome.energy), outcome.largest_discarded, outcome.rank,
                       std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()});
    if (!schedule.over() && !options.on_sweep) continue;

    std::vector<Tensor> cores = search.cores();
    for (Tensor& core : cores) core = call.deliver(call.copy(core, dtype), dtype);
    call->synchronize();
    GroundState result{tt::TensorTrain(cores), history, schedule.converged()};
    if (!is_wide(dtype))
      result.history.back().energy = reported_energy(train, mean_of(call, "dmrg", train, result.state));
    if (options.on_sweep) options.on_sweep(result);
    if (!schedule.over()) continue;
    call.finish();
    return result;
  }
}

}  // namespace tenfold::physics
