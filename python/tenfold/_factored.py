"""What every compressed format has."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from . import _core
from ._arrays import Array, Library, common_library, dtype_name, library_of
from ._calls import Progress, byte_count, context, integer, reporter, truncation_options, warn_unmet
from ._indexing import resolve
from ._shards import shards_of, together
from ._streaming import Usage, boxes, input_of, key_within

Handle = TypeVar("Handle", _core.Network, _core.Tucker, _core.Compressed)
Self = TypeVar("Self", bound="Factored[Any]")


class Factored(Generic[Handle]):
    """A tensor held as small cores."""

    _handle: Handle
    _library: Library
    _first_core: Array

    usage: Usage | None = None
    """What `decompose` took, if it made this."""

    def _share(self, cores: Iterable[Array]) -> list[_core.Tensor]:
        """Keeps the caller's cores, and returns the library's views of them."""
        cores = list(cores)
        self._library = common_library(type(self).__name__, "cores", cores)
        self._cores = [self._library.prepare(core) for core in cores]
        self._first_core = self._cores[0] if cores else None
        return [self._library.share(core) for core in self._cores]

    @classmethod
    def _adopt(cls: type[Self], handle: Any, library: Library) -> Self:
        self = cls.__new__(cls)
        self._library, self._handle = library, handle
        self._first_core = library.adopt(handle.first_core())
        return self

    @cached_property
    def _cores(self) -> list[Array]:
        """Made when they are asked for, which takes longer than most arithmetic on them."""
        return self._library.adopt_for_keeping(self._handle.cores())

    def _arguments(self, cores: Sequence[Array]) -> tuple[Any, ...]:
        """What the constructor needs for these cores, before `error`."""
        return (cores,)

    def _context(
        self, device: str | None = None, progress: Progress = None, memory_limit: int | None = None
    ) -> AbstractContextManager[_core.Context]:
        return context(device, self._library.stream(self._first_core), progress, memory_limit)

    @property
    def cores(self) -> tuple[Array, ...]:
        """The arrays that hold the tensor, as the class describes them."""
        return tuple(self._cores)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._handle.shape)

    @property
    def ranks(self) -> tuple[int, ...]:
        """One for each core but the last."""
        return tuple(self._handle.ranks)

    @property
    def dtype(self) -> Any:
        return self._first_core.dtype

    @property
    def device(self) -> str:
        return self._handle.device

    @property
    def error(self) -> float:
        """The relative Frobenius error of the decomposition or rounding, to within 5% or 20 epsilons."""
        return self._handle.error

    @property
    def tol_met(self) -> bool:
        """False when `max_rank` prevented `tol`."""
        return self._handle.tol_met

    @property
    def compression(self) -> float:
        """Entries of the full tensor per entry of the cores."""
        return self._handle.compression

    def full(
        self,
        *,
        device: str | None = None,
        progress: Progress = None,
        memory_limit: int | None = None,
        out: Array = None,
    ) -> Array:
        """The dense tensor, as the cores' kind of array and on their device.

        Args:
            device: Where to compute it.
            memory_limit: The bytes that may be allocated beside the result.
            out: An array of this shape to fill and return, such as a memory map or an HDF5 dataset.
        """
        return self.slice(..., device=device, progress=progress, memory_limit=memory_limit, out=out)

    def slice(
        self,
        key: Any,
        *,
        device: str | None = None,
        progress: Progress = None,
        memory_limit: int | None = None,
        out: Array = None,
    ) -> Array:
        """``self[key]``, with the options of `full`. It costs what it returns, not a full rebuild."""
        if out is None:
            with self._context(device, progress, memory_limit) as where:
                return self._dense(key, where)
        if tuple(out.shape) != (shape := tuple(resolve(key, self.shape)[1])):
            raise ValueError(f"out must have the shape {shape}, got {tuple(out.shape)}")
        own, target = dtype_name(self.dtype), library_of(out)
        if not np.can_cast(own, dtype_name(out.dtype), "safe"):
            raise TypeError(f"out must be able to hold {own}, got dtype {out.dtype}")
        for box, piece in self._pieces(key, device, progress, memory_limit):
            out[box] = piece if target is self._library else target.beside(self._library.to_numpy(piece), out)
        return out

    def _dense(self, key: Any, where: _core.Context) -> Array:
        ranges, shape = resolve(key, self.shape)
        dense = self._library.receive(self._handle.slice(ranges, shape, where))
        return dense if shape else dense[()]

    def _piece_bytes(self, memory_limit: int | None) -> float:
        return min(2**27, math.inf if memory_limit is None else byte_count(memory_limit) / 16)

    def _pieces(
        self, key: Any, device: str | None, progress: Progress, memory_limit: int | None
    ) -> Iterator[tuple[tuple[Any, ...], Array]]:
        """``self[key]`` in row-major order, a box at a time."""
        ranges, shape = resolve(key, self.shape)
        most, done = self._piece_bytes(memory_limit) / np.dtype(dtype_name(self.dtype)).itemsize, 0
        with reporter(progress) as report:
            for box in boxes(shape, most):
                extents = [part.stop - part.start for part in box]
                piece = self.slice(key_within(ranges, shape, box), device=device, memory_limit=memory_limit)
                yield box, piece.reshape(extents)
                done += math.prod(extents)
                if report is not None:
                    report(done / math.prod(shape) if done else 1.0)

    def __getitem__(self, key: Any) -> Array:
        """Indexing by integers, slices, an ellipsis and None, as in NumPy."""
        return self.slice(key)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError(f"a {type(self).__name__} holds no dense array to share")
        return np.asarray(self._library.to_numpy(self.full()), dtype=dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (*self._arguments(self.cores), self.error, self.tol_met)

    def __repr__(self) -> str:
        described = f"shape={self.shape}, ranks={self.ranks}, dtype={self._handle.dtype}, device={self.device}"
        return f"{type(self).__name__}({described}, error={self.error:.3g})"


def spectra_of(self: "Factored[_core.Network] | Factored[_core.Tucker]", *, device: str | None = None) -> list[Array]:
    """For each rank, a NumPy vector of the singular values of the unfolding there, divided by the norm."""
    with self._context(device) as where:
        return [np.array(values) for values in self._handle.spectra(where)]


def decompose_as(
    kind: type[Self],
    caller: str,
    run: Callable[..., object],
    x: Array,
    limits: tuple[float | None, int | None, int],
    device: str | None,
    progress: Progress,
    memory_limit: int | None = None,
    comm: Any = None,
    shard_mode: int | None = None,
    choices: Callable[[], tuple[Any, ...]] = tuple,
) -> Self:
    """Runs one of the library's decompositions. `limits` are tol, max_rank and seed.

    `choices` checks the format's own arguments, which `run` takes after the input. Every format must make the same
    collectives, or shards that disagree on it would hang.
    """
    shards, usage = shards_of(comm), _core.Usage()
    with ExitStack() as stack:
        with together(shards):
            chosen, options = choices(), truncation_options(caller, *limits)
            source, stream = input_of(x, limited=memory_limit is not None)
            if shards is not None:
                device = shards.own_gpu() if str(device) == "cuda" and stream is None else device
                progress = progress if shards.own == 0 else None
            where = stack.enter_context(context(device, stream, progress, memory_limit))
            where.report_to(usage)
            if shards is not None:
                mode = None if shard_mode is None else integer(caller, "shard_mode", shard_mode)
                where.share_among(shards.communicator(), mode)
        result = kind._adopt(run(source, *chosen, options, where), library_of(x))
    result.usage = Usage(*usage.figures())
    if not result.tol_met:
        warn_unmet(caller, *limits[:2], result.error, depth=2)
    return result
