"""What every compressed format has."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Generic, TypeVar

import numpy as np

from . import _core
from ._arrays import Array, Library, common_library, library_of
from ._calls import Progress, context, truncation_options, warn_unmet
from ._indexing import resolve

Handle = TypeVar("Handle", _core.Network, _core.Tucker, _core.Compressed)
Self = TypeVar("Self", bound="Factored[Any]")


class Factored(Generic[Handle]):
    """A tensor held as small cores."""

    _handle: Handle
    _library: Library
    _cores: list[Array]

    def _share(self, cores: Iterable[Array]) -> list[_core.Tensor]:
        """Keeps the caller's cores, and returns the library's views of them."""
        cores = list(cores)
        self._library = common_library(type(self).__name__, "cores", cores)
        self._cores = [self._library.prepare(core) for core in cores]
        return [self._library.share(core) for core in self._cores]

    @classmethod
    def _adopt(cls: type[Self], handle: Any, library: Library) -> Self:
        self = cls.__new__(cls)
        self._library, self._handle = library, handle
        self._cores = [library.adopt(core) for core in handle.cores()]
        return self

    def _arguments(self, cores: Sequence[Array]) -> tuple[Any, ...]:
        """What the constructor needs for these cores, before `error`."""
        return (cores,)

    def _context(self, device: str | None = None, progress: Progress = None) -> AbstractContextManager[_core.Context]:
        return context(device, self._library.stream(self._cores[0]), progress)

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
        return self._cores[0].dtype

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

    def full(self, *, device: str | None = None, progress: Progress = None) -> Array:
        """The dense tensor, as the cores' kind of array and on their device. `device` says where to compute it."""
        return self.slice(..., device=device, progress=progress)

    def slice(self, key: Any, *, device: str | None = None, progress: Progress = None) -> Array:
        """``self[key]``, with the options of `full`. It costs what it returns, not a full rebuild."""
        ranges, shape = resolve(key, self.shape)
        with self._context(device, progress) as where:
            dense = self._library.receive(self._handle.slice(ranges, shape, where))
        return dense if shape else dense[()]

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


def spectra_of(x: "Factored[_core.Network] | Factored[_core.Tucker]", *, device: str | None = None) -> list[Array]:
    """For each rank, a NumPy vector of the singular values of the unfolding there, divided by the norm."""
    with x._context(device) as where:
        return [np.array(values) for values in x._handle.spectra(where)]


def decompose_as(
    kind: type[Self],
    caller: str,
    run: Callable[[_core.Tensor, _core.TruncationOptions, _core.Context], object],
    x: Array,
    limits: tuple[float | None, int | None, int],
    device: str | None,
    progress: Progress,
) -> Self:
    """Runs one of the library's decompositions. `limits` are tol, max_rank and seed."""
    options = truncation_options(caller, *limits)
    library = library_of(x)
    x = library.prepare(x)
    with context(device, library.stream(x), progress) as where:
        result = kind._adopt(run(library.share(x), options, where), library)
    if not result.tol_met:
        warn_unmet(caller, *limits[:2], result.error, depth=2)
    return result
