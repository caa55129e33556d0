"""The Tucker format, by the sequentially truncated HOSVD (Vannieuwenhoven, Vandebril and Meerbergen, SISC 2012)."""

from collections.abc import Iterable, Sequence
from typing import Any

from . import _core
from ._arrays import Array
from ._calls import Progress
from ._factored import Factored, decompose_as, spectra_of

__all__ = ["Tucker", "decompose"]


class Tucker(Factored[_core.Tucker]):
    """A core with a factor applied to each of its modes. `cores` holds the factors and then the core.

    Args:
        core: An array of shape `ranks`.
        factors: For each mode, a matrix of shape ``(n, rank)``, with the core's dtype and device.
        error: The relative error of the decomposition that they came from.
        tol_met: Whether that decomposition met its `tol`.
    """

    def __init__(self, core: Array, factors: Iterable[Array], error: float = 0.0, tol_met: bool = True) -> None:
        self._handle = _core.Tucker(self._share([*factors, core]), _core.Accuracy(error, bool(tol_met)))

    def _arguments(self, cores: Sequence[Array]) -> tuple[Any, ...]:
        return cores[-1], cores[:-1]

    spectra = spectra_of

    @property
    def core(self) -> Array:
        return self._cores[-1]

    @property
    def factors(self) -> tuple[Array, ...]:
        return tuple(self._cores[:-1])


def decompose(
    x: Array,
    tol: float | None = None,
    max_rank: int | None = None,
    *,
    device: str | None = None,
    seed: int = 0,
    progress: Progress = None,
    memory_limit: int | None = None,
    comm: Any = None,
    shard_mode: int | None = -1,
) -> Tucker:
    """Truncates each mode in turn, from the first to the last. The arguments are those of `tt.decompose`.

    Example:
        >>> import numpy as np
        >>> i, j, k = np.ogrid[:40, :50, :60]
        >>> decompose(np.sin(0.1 * (i + k)) / (1 + j), tol=1e-9).core.shape
        (2, 1, 2)
    """
    return decompose_as(
        Tucker,
        "tucker.decompose",
        _core.tucker_decompose,
        x,
        (tol, max_rank, seed),
        device,
        progress,
        memory_limit,
        comm,
        shard_mode,
    )
