#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "tenfold/hamiltonian.hpp"

namespace tenfold::physics {

/// One pass along the sites and back.
struct Sweep {
  /// Of the state that it left.
  double energy;

  /// The most that one truncation discarded, as a share of the squared norm.
  double discarded_weight;

  Index rank;
  double seconds;
};

struct GroundState {
  /// Of norm 1, with orthonormal rows in every core but the first.
  tt::TensorTrain state;

  std::vector<Sweep> history;

  /// Whether more sweeps at this `max_rank` would leave the energy as it is.
  bool converged;

  double energy() const { return history.back().energy; }
};

struct DmrgOptions {
  Index max_rank;

  /// By default, random. The result goes to its device.
  std::optional<tt::TensorTrain> initial{};

  /// A fixed schedule: this many sweeps at `max_rank`, with no perturbation.
  std::optional<Index> sweeps{};

  /// When the default schedule gives up.
  Index max_sweeps = 100;

  /// How many are optimised at once: 1 or 2.
  Index sites = 2;

  /// Exactly this many for each update, in place of a number that suits its residual.
  std::optional<Index> lanczos_steps{};

  /// The change in a sweep, relative to the sum of the terms' norms, that counts as converged. By default 1e-12, or a
  /// small part of the truncation's error if that is more.
  std::optional<double> energy_tol{};

  /// Schmidt states of less weight are dropped. By default 1e-14, or 0 on a fixed schedule.
  std::optional<double> min_weight{};

  /// Lower states, which a penalty keeps the result orthogonal to.
  std::vector<tt::TensorTrain> orthogonal_to{};

  /// Of the result. By default float64, or complex128 if any input is complex. The work is always in double precision.
  std::optional<DType> dtype{};

  std::uint64_t seed = 0;

  /// Receives the result so far after each sweep, on the calling thread. It may throw.
  std::function<void(const GroundState&)> on_sweep{};
};

/// The lowest state of a Hermitian sum, by the density-matrix renormalisation group (White 1992).
GroundState dmrg(const Hamiltonian& h, const DmrgOptions& options, const Context& context = {});

}  // namespace tenfold::physics
