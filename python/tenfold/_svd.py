"""The truncation engine, for matrices."""

from . import _core
from ._arrays import Array, library_of
from ._calls import Progress, context, truncation_options, warn_unmet


def svd(
    a: Array,
    tol: float | None = None,
    max_rank: int | None = None,
    *,
    device: str | None = None,
    seed: int = 0,
    progress: Progress = None,
) -> tuple[Array, Array, Array]:
    """The truncated SVD of a matrix, or of a batch over the leading modes. With no limit, the full thin SVD.

    Args:
        a: Shape ``(..., m, n)``.
        tol: The largest relative Frobenius error. A batch shares the smallest rank at which each matrix meets it.
        max_rank: The largest rank. If it prevents `tol`, a `ToleranceWarning` is given.
        device: Where to compute; by default, where `a` lives.
        seed: The same seed, input and device give the same result.
        progress: True for a bar on long work, or a function that receives the share done.

    Returns:
        ``u, s, vh`` of shapes ``(..., m, r)``, ``(..., r)`` and ``(..., r, n)``, of the kind and on the device of `a`.

    Example:
        >>> import numpy as np
        >>> grid = np.linspace(0, 1, 64)
        >>> u, s, vh = svd(np.exp(-np.outer(grid, grid)), tol=1e-6)
        >>> s.shape
        (5,)
    """
    options = truncation_options("svd", tol, max_rank, seed)
    library = library_of(a)
    a = library.prepare(a)
    with context(device, library.stream(a), progress) as where:
        u, s, vh, error, tol_met = _core.svd(library.share(a), options, where)
    if not tol_met:
        warn_unmet("svd", tol, max_rank, error)
    return library.receive(u), library.receive(s), library.receive(vh)
