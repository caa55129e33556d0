"""Uniform binary tree networks (Milsted et al., arXiv:1905.01331)."""

import warnings
from dataclasses import dataclass, field

import numpy as np

from .. import _core
from .._arrays import Array, library_of
from .._calls import Progress, context, integer, number, seed_of
from ._dmrg import ConvergenceWarning
from ._hamiltonian import Operator, local_operator
from ._measure import real_if_close


@dataclass(frozen=True, eq=False)
class UniformTree:
    """A result of `uniform_ttn`.

    Attributes:
        isometries: From the sites up, of shapes ``(below, below, above)``. The last has one column, which is the state.
        history: The energy per site after each sweep.
    """

    isometries: tuple[Array, ...]
    history: tuple[float, ...]
    converged: bool
    device: str | None = field(default=None, repr=False)

    @property
    def energy_per_site(self) -> float:
        """That of the isometries, so it is never under the true minimum."""
        return self.history[-1]

    @property
    def shape(self) -> tuple[int, ...]:
        """The states of a site below each layer."""
        return tuple(isometry.shape[0] for isometry in self.isometries)

    @property
    def ranks(self) -> tuple[int, ...]:
        """The states above each layer but the last."""
        return tuple(isometry.shape[2] for isometry in self.isometries[:-1])

    def expectation(self, operator: Operator) -> float | complex:
        """The mean over the ring of an operator on one site, or of a matrix on two neighbours."""
        library = library_of(self.isometries[0])
        prepared = [library.prepare(isometry) for isometry in self.isometries]
        with context(self.device, library.stream(prepared[0])) as where:
            value = _core.tree_expectation([library.share(w) for w in prepared], local_operator(operator), where)
        return value if real_if_close(np.array(value)).dtype.kind == "c" else value.real

    def __repr__(self) -> str:
        described = f"energy_per_site={self.energy_per_site!r}, converged={self.converged}, sweeps={len(self.history)}"
        return f"UniformTree({described}, ranks={self.ranks})"


def uniform_ttn(
    two_site: Array,
    layers: int,
    max_rank: int,
    *,
    sweeps: int | None = None,
    max_sweeps: int = 5000,
    energy_tol: float = 1e-10,
    device: str | None = None,
    seed: int = 0,
    progress: Progress = None,
) -> UniformTree:
    """Finds the ground state of a ring of ``2**layers`` sites, as a binary tree with one isometry for each layer.

    Args:
        two_site: The Hermitian matrix, of shape ``(d * d, d * d)``, that acts on every pair of neighbours.
        layers: From 1 to 40.
        max_rank: The most states that a layer keeps.
        sweeps: Run exactly this many.
        max_sweeps: When to give up, with a `ConvergenceWarning`.
        energy_tol: The change of the energy per site in 20 sweeps, relative to the matrix, that counts as converged.
        device: Where to compute; by default, where the matrix lives. The isometries return to its device.
        seed: The same seed, input and device give the same result.
        progress: True for a bar on long work, or a function that receives the share done.

    Example:
        >>> x, z = np.array([[0.0, 1], [1, 0]]), np.diag([1.0, -1])
        >>> round(uniform_ttn(-np.kron(z, z) - np.kron(x, np.eye(2)), layers=8, max_rank=8).energy_per_site, 3)
        -1.273
    """
    caller = "uniform_ttn"
    options = _core.TreeOptions(
        integer(caller, "layers", layers),
        integer(caller, "max_rank", max_rank),
        None if sweeps is None else integer(caller, "sweeps", sweeps),
        integer(caller, "max_sweeps", max_sweeps),
        number(caller, "energy_tol", energy_tol),
        seed_of(caller, seed),
    )
    library = library_of(two_site)
    matrix = library.prepare(two_site)
    with context(device, library.stream(matrix), progress) as where:
        isometries, history, converged = _core.uniform_ttn(library.share(matrix), options, where)
    if sweeps is None and not converged:
        warnings.warn(
            f"{caller}: the energy has not converged in {max_sweeps} sweeps", ConvergenceWarning, stacklevel=2
        )
    return UniformTree(tuple(map(library.receive, isometries)), tuple(history), converged, device)
