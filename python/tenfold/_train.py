"""Tensor trains (Oseledets, "Tensor-train decomposition", SIAM J. Sci. Comput. 2011)."""

import operator
from collections.abc import Iterable
from typing import Any

from . import _core
from ._arrays import Array
from ._calls import Progress
from ._factored import decompose_as
from ._network import Network


class TensorTrain(Network):
    """``x[i, j, ..., k] = cores[0][:, i, :] @ cores[1][:, j, :] @ ... @ cores[-1][:, k, :]``.

    Args:
        cores: Arrays of shapes ``(r_left, n, r_right)``, with outer ranks of 1, and one dtype and device.
        error: The relative error of the decomposition that they came from.
        tol_met: Whether that decomposition met its `tol`.
    """

    def __init__(self, cores: Iterable[Array], error: float = 0.0, tol_met: bool = True) -> None:
        self._handle = _core.TensorTrain(self._share(cores), _core.Accuracy(error, bool(tol_met)))

    def orthogonalize(self, center: int = -1, *, device: str | None = None) -> "TensorTrain":
        """The same tensor, with orthonormal columns in the cores before `center`, and orthonormal rows after it."""
        with self._context(device) as where:
            return self._like(_core.tt_orthogonalize(self._handle, operator.index(center), where))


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
) -> TensorTrain:
    """Decomposes a dense array into a tensor train, from left to right. At least one limit is needed.

    Args:
        x: An array of any order, which may be a memory map or an HDF5 dataset. It is not modified.
        tol: The largest relative Frobenius error of the whole result.
        max_rank: The largest rank. If it prevents `tol`, ``tol_met`` is false and a `ToleranceWarning` is given.
        device: Where to compute; by default, where `x` lives. The cores return to the device of `x`.
        seed: The same seed, input and device give the same result.
        progress: True for a bar on long work, or a function that receives the share done.
        memory_limit: The bytes that may be allocated beside the result. By default, what is free. An input that does
            not fit is streamed.
        comm: An mpi4py communicator or a `torch.distributed` group. Each of its processes makes this call with its own
            slab as `x`, and gets the result for the whole tensor.
        shard_mode: The mode along which the slabs join. With None, every `x` is the whole tensor.

    Example:
        >>> import numpy as np
        >>> i, j, k = np.ogrid[:40, :50, :60]
        >>> decompose(np.sin(0.1 * (i + j + k)), tol=1e-9).ranks
        (2, 2)
    """
    return decompose_as(
        TensorTrain,
        "tt.decompose",
        _core.tt_decompose,
        x,
        (tol, max_rank, seed),
        device,
        progress,
        memory_limit,
        comm,
        shard_mode,
    )
