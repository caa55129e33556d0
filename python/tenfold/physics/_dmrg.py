"""The density-matrix renormalisation group (White 1992)."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from .. import _core
from .._arrays import Array, dtype_name, library_of
from .._calls import Progress, context, integer, number, seed_of
from .._train import TensorTrain
from . import _measure
from ._hamiltonian import Hamiltonian, Operator, handle_of
from ._measure import Sites, train_of


class ConvergenceWarning(UserWarning):
    """`max_sweeps` ended a run whose energy was still changing."""


class Sweep(NamedTuple):
    """One pass along the sites and back. `discarded_weight` is the most that one truncation lost."""

    energy: float
    discarded_weight: float
    rank: int
    seconds: float


@dataclass(frozen=True, eq=False)
class GroundState:
    """A result of `dmrg`. Its measurements run on `device`, or else where the state lives."""

    state: TensorTrain
    hamiltonian: Hamiltonian
    history: tuple[Sweep, ...]
    converged: bool
    device: str | None = field(default=None, repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.state.shape

    @property
    def energy(self) -> float:
        """That of `state`, so it is never under the true minimum."""
        return self.history[-1].energy

    @property
    def discarded_weight(self) -> float:
        """The most that one truncation of the last sweep lost."""
        return self.history[-1].discarded_weight

    @cached_property
    def variance(self) -> float:
        """``<H^2> - <H>^2``, computed on first use."""
        return _measure.variance(self.hamiltonian, self.state, device=self.device)

    def expectation(self, operator: Operator, sites: Sites = None) -> Array:
        return _measure.expectation(self.state, operator, sites, device=self.device)

    def correlation(self, a: Operator, b: Operator, rows: Sites = None, columns: Sites = None) -> Array:
        return _measure.correlation(self.state, a, b, rows, columns, device=self.device)

    def entropy(self) -> Array:
        return _measure.entropy(self.state, device=self.device)

    def __repr__(self) -> str:
        described = f"energy={self.energy!r}, converged={self.converged}, sweeps={len(self.history)}"
        return f"GroundState({described}, rank={self.history[-1].rank}, discarded_weight={self.discarded_weight:.3g})"


def dmrg(
    ham: Hamiltonian,
    max_rank: int,
    *,
    initial: TensorTrain | GroundState | None = None,
    orthogonal_to: Sequence[TensorTrain | GroundState] = (),
    sites: int = 2,
    sweeps: int | None = None,
    max_sweeps: int = 100,
    lanczos_steps: int | None = None,
    energy_tol: float | None = None,
    min_weight: float | None = None,
    dtype: Any = None,
    device: str | None = None,
    seed: int = 0,
    progress: Progress = None,
    on_sweep: Callable[[GroundState], object] | None = None,
) -> GroundState:
    """Finds the lowest state of a Hermitian sum, as a tensor train.

    By default the rank grows from 16, early sweeps are perturbed, and the run ends when the energy has converged.

    Args:
        ham: It counts as host input, so a GPU needs ``device="cuda"`` or an `initial` state that is on one.
        max_rank: The largest bond dimension.
        initial: A state to start from. The result is the same kind of array, on the same device.
        orthogonal_to: Lower states, to find the next excited one.
        sites: How many are optimised at once, 1 or 2.
        sweeps: Run exactly this many at `max_rank`, with no perturbation.
        max_sweeps: When the default schedule gives up, with a `ConvergenceWarning`.
        lanczos_steps: Exactly this many for each update; by default, as its residual needs.
        energy_tol: The change in a sweep, relative to the sum of the terms' norms, that counts as converged. By default
            1e-12, or a small part of the truncation's error if that is more.
        min_weight: Schmidt states of less weight are dropped. By default 1e-14, or 0 if `sweeps` is given.
        dtype: Of the state; by default float64, or complex128 if any input is complex.
        device: Where to compute.
        seed: The same seed, input and device give the same result.
        progress: True for a bar on long work, or a function that receives the share done.
        on_sweep: Receives the result so far after each sweep, for example to save it.

    Example:
        >>> from tenfold.physics import heisenberg
        >>> round(dmrg(heisenberg(10), max_rank=32).energy, 10)
        -4.2580352073
    """
    kept = Hamiltonian._adopt(handle_of("dmrg", ham))
    if isinstance(orthogonal_to, TensorTrain | GroundState):
        raise TypeError("dmrg: orthogonal_to must be a list of states")
    lower = [train_of("dmrg", state) for state in orthogonal_to]
    given = lower if initial is None else [train_of("dmrg", initial), *lower]
    library = given[0]._library if given else library_of(None)

    def result_of(found: _core.GroundState) -> GroundState:
        history = tuple(Sweep(*sweep) for sweep in found.history)
        return GroundState(TensorTrain._adopt(found.state, library), kept, history, found.converged, device)

    options = _core.DmrgOptions(integer("dmrg", "max_rank", max_rank))
    options.orthogonal_to = [state._handle for state in lower]
    options.seed = seed_of("dmrg", seed)
    options.sites = integer("dmrg", "sites", sites)
    options.max_sweeps = integer("dmrg", "max_sweeps", max_sweeps)
    for name, value, checked in (
        ("sweeps", sweeps, integer),
        ("lanczos_steps", lanczos_steps, integer),
        ("energy_tol", energy_tol, number),
        ("min_weight", min_weight, number),
    ):
        if value is not None:
            setattr(options, name, checked("dmrg", name, value))
    if initial is not None:
        options.initial = given[0]._handle
    if dtype is not None:
        options.set_dtype(dtype_name(dtype))
    if on_sweep is not None:
        options.on_sweep = lambda found: on_sweep(result_of(found))

    with context(device, library.stream(given[0].cores[0]) if given else None, progress) as where:
        result = result_of(_core.dmrg(kept._handle, options, where))
    if sweeps is None and not result.converged:
        message = f"dmrg: the energy has not converged in {max_sweeps} sweeps; start again from this result"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return result
