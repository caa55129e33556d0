"""Matrices in the tensor-train format (Oseledets, "Approximation of 2^d × 2^d matrices", SIMAX 2010)."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from . import _core
from ._arrays import Array, Library, common_library, library_of, promoted
from ._calls import Progress
from ._factored import decompose_as
from ._network import Network
from ._train import TensorTrain


class TTMatrix(Network):
    """A matrix whose row and column indices are each split into d digits, the first the slowest.

    It has a train's arithmetic. ``m @ x`` takes a `TensorTrain`, a `TTMatrix`, a dense vector or a dense matrix, and
    is exact, so ranks multiply. ``x @ m`` takes the dense ones.

    Args:
        cores: Arrays of shapes ``(r_left, rows, columns, r_right)``, with outer ranks of 1, and one dtype and device.
        error: The relative error of the decomposition that they came from.
        tol_met: Whether that decomposition met its `tol`.
    """

    def __init__(self, cores: Iterable[Array], error: float = 0.0, tol_met: bool = True) -> None:
        cores = [library_of(core).prepare(core) for core in cores]
        for mode, core in enumerate(cores):
            if core.ndim != 4:
                raise ValueError(f"TTMatrix: core {mode} must have four extents, got shape {tuple(core.shape)}")
        merged = (core.reshape(len(core), core.shape[1] * core.shape[2], core.shape[3]) for core in cores)
        self._handle = train = _core.TensorTrain(self._share(merged), _core.Accuracy(error, bool(tol_met)))
        self._matrix = _core.Matrix(train, [core.shape[1] for core in cores], [core.shape[2] for core in cores])

    @classmethod
    def _adopt(cls, handle: _core.Matrix, library: Library) -> "TTMatrix":
        self = super()._adopt(handle.train, library)
        self._matrix = handle
        return self

    def _like(self, handle: _core.Network) -> "TTMatrix":
        return self._adopt(_core.Matrix(handle, self.row_shape, self.col_shape), self._library)

    def _handles(self, caller: str, other: Any) -> tuple[_core.Network, _core.Network]:
        if isinstance(other, TTMatrix):
            for mode, (mine, theirs) in enumerate(zip(self._digits(), other._digits(), strict=False)):
                if mine != theirs:
                    raise ValueError(f"{caller}: mode {mode} is {mine} in the first operand but {theirs} in the second")
        return super()._handles(caller, other)

    def _digits(self) -> list[tuple[int, int]]:
        return list(zip(self.row_shape, self.col_shape, strict=True))

    def _coordinates(self, coords: Array) -> Array:
        points = super()._coordinates(coords)
        rows = np.stack(np.unravel_index(points[..., 0] % self.shape[0], self.row_shape), -1)
        columns = np.stack(np.unravel_index(points[..., 1] % self.shape[1], self.col_shape), -1)
        return rows * self.col_shape + columns

    @property
    def cores(self) -> tuple[Array, ...]:
        """Arrays of shapes ``(r_left, rows, columns, r_right)``."""
        return tuple(core.reshape(len(core), *pair, -1) for core, pair in zip(self._cores, self._digits(), strict=True))

    @property
    def row_shape(self) -> tuple[int, ...]:
        return tuple(self._matrix.row_shape)

    @property
    def col_shape(self) -> tuple[int, ...]:
        return tuple(self._matrix.col_shape)

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of rows and columns."""
        return math.prod(self.row_shape), math.prod(self.col_shape)

    def _dense(self, key: Any, where: _core.Context) -> Array:
        """Unlike a tensor's slice, a matrix's rebuilds the whole; `entries` does not."""
        return self._library.receive(self._matrix.full(where))[key]

    def _piece_bytes(self, memory_limit: int | None) -> float:
        return math.inf

    def transpose(self) -> "TTMatrix":
        with self._context() as where:
            return self._adopt(self._matrix.transpose(where), self._library)

    def adjoint(self) -> "TTMatrix":
        """The conjugate transpose."""
        with self._context() as where:
            return self._adopt(self._matrix.adjoint(where), self._library)

    T = property(transpose)
    H = property(adjoint)

    def product(self, other: Any, *, device: str | None = None) -> Any:
        """``self @ other``, computed on `device`."""
        with self._context(device) as where:
            if isinstance(other, TTMatrix):
                dtype = self._common_dtype("product", other)
                matrix = self._cast(dtype)._matrix.times_matrix(other._cast(dtype)._matrix, where)
                return self._adopt(matrix, self._library)
            if isinstance(other, TensorTrain):
                dtype = self._common_dtype("product", other)
                train = self._cast(dtype)._matrix.times_train(other._cast(dtype)._handle, where)
                return TensorTrain._adopt(train, self._library)
            library = common_library("product", "operands", [self._first_core, other])
            dense = library.prepare(other)
            dtype = promoted([self._handle.dtype, dense.dtype])
            shared = library.share(library.cast(dense, dtype))
            return library.receive(self._cast(dtype)._matrix.times_dense(shared, where))

    def __matmul__(self, other: Any) -> Any:
        return self.product(other)

    def __rmatmul__(self, other: Array) -> Array:
        if isinstance(other, Network):
            return NotImplemented
        dense = library_of(other).prepare(other)
        return self.transpose().product(dense.T).T if dense.ndim == 2 else self.transpose().product(dense)


def decompose_matrix(
    w: Array,
    row_shape: Sequence[int],
    col_shape: Sequence[int],
    tol: float | None = None,
    max_rank: int | None = None,
    *,
    device: str | None = None,
    seed: int = 0,
    progress: Progress = None,
) -> TTMatrix:
    """Decomposes a matrix whose sides are the products of `row_shape` and `col_shape`. The rest is as in `decompose`.

    Example:
        >>> import numpy as np
        >>> decompose_matrix(np.eye(64), (4, 4, 4), (4, 4, 4), tol=1e-9).ranks
        (1, 1)
    """
    rows, columns = ([operator.index(extent) for extent in shape] for shape in (row_shape, col_shape))

    def run(matrix: _core.Tensor, options: _core.TruncationOptions, where: _core.Context) -> _core.Matrix:
        return _core.tt_decompose_matrix(matrix, rows, columns, options, where)

    w = library_of(w).prepare(w)
    return decompose_as(TTMatrix, "tt.decompose_matrix", run, w, (tol, max_rank, seed), device, progress)
