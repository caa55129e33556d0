"""Arithmetic on tensor trains and hierarchical Tucker tensors. None of it builds the full tensor."""

import numbers
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from . import _core
from ._arrays import Array, common_library, library_of, promoted
from ._calls import Progress, truncation_options, warn_unmet
from ._factored import Factored, spectra_of

Self = TypeVar("Self", bound="Network")


def _number(value: Any) -> complex | None:
    """A scalar, or an array with no modes, as a Python number."""
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    return complex(value) if isinstance(value, (int, float, numbers.Complex)) else None


class Network(Factored[_core.Network]):
    """A tree of three-way cores. Ranks add in ``a + b`` and ``a - b``, and multiply in the elementwise ``a * b``."""

    __array_priority__ = 1000  # so that a NumPy number on the left leaves the operator to us

    spectra = spectra_of

    def _like(self: Self, handle: _core.Network) -> Self:
        return self._adopt(handle, self._library)

    def _cast(self: Self, dtype: str) -> Self:
        if dtype == self._handle.dtype:
            return self
        cores = [self._library.cast(core, dtype) for core in self.cores]
        constructor: Callable[..., Self] = type(self)
        return constructor(*self._arguments(cores), self.error, self.tol_met)

    def _common_dtype(self, caller: str, other: "Network") -> str:
        common_library(caller, "operands", [self._first_core, other._first_core])
        return promoted([self._handle.dtype, other._handle.dtype])

    def _handles(self, caller: str, other: Any) -> tuple[_core.Network, _core.Network]:
        if type(other) is not type(self):
            raise TypeError(f"{caller}: both operands must be a {type(self).__name__}, got {type(other).__name__}")
        if self._library is other._library and self._first_core.dtype == other._first_core.dtype:
            return self._handle, other._handle
        dtype = self._common_dtype(caller, other)
        return self._cast(dtype)._handle, other._cast(dtype)._handle

    def _combine(self: Self, name: str, other: Any) -> Self:
        with self._context() as where:
            return self._like(getattr(_core.Network, name)(*self._handles(name, other), where))

    def __add__(self: Self, other: Self) -> Self:
        return self._combine("add", other)

    def __sub__(self: Self, other: Self) -> Self:
        return self._combine("subtract", other)

    def __mul__(self: Self, other: Self | complex) -> Self:
        factor = _number(other)
        if factor is None:
            return self._combine("multiply", other)
        ready = self._cast(promoted([self._handle.dtype, "complex64"])) if factor.imag else self
        with self._context() as where:
            return self._like(ready._handle.scale(factor, where))

    __rmul__ = __mul__

    def __truediv__(self: Self, divisor: complex) -> Self:
        number = _number(divisor)
        return NotImplemented if number is None else self * (1 / number)

    def __neg__(self: Self) -> Self:
        return self * -1

    def conj(self: Self) -> Self:
        with self._context() as where:
            return self._like(self._handle.conjugate(where))

    def dot(self: Self, other: Self, *, device: str | None = None) -> float | complex:
        """The sum of ``conj(self) * other`` over all entries, as `numpy.vdot` gives."""
        first, second = self._handles("dot", other)
        with self._context(device) as where:
            value = first.dot(second, where)
        return value if first.dtype.startswith("complex") else value.real

    def norm(self, *, device: str | None = None) -> float:
        """The Frobenius norm. That of a small difference keeps its digits."""
        with self._context(device) as where:
            return self._handle.norm(where)

    def log_norm(self, *, device: str | None = None) -> float:
        """The natural logarithm of the norm, which is finite even where the norm overflows."""
        with self._context(device) as where:
            return self._handle.log_norm(where)

    def orthogonalize(self: Self, *, device: str | None = None) -> Self:
        """The same tensor, with orthonormal columns in every core but the last."""
        with self._context(device) as where:
            return self._like(self._handle.orthogonalize(where))

    def round(
        self: Self,
        tol: float | None = None,
        max_rank: int | None = None,
        *,
        device: str | None = None,
        seed: int = 0,
        progress: Progress = None,
    ) -> Self:
        """The tensor at lower ranks. The arguments are those of `decompose`, and `error` is relative to this tensor."""
        options = truncation_options("round", tol, max_rank, seed)
        with self._context(device, progress) as where:
            result = self._like(self._handle.round(options, where))
        if not result.tol_met:
            warn_unmet("round", tol, max_rank, result.error)
        return result

    def _coordinates(self, coords: Array) -> Array:
        points = library_of(coords).to_numpy(coords)
        if points.dtype.kind not in "iu":
            raise TypeError(f"entries: coordinates must be integers, got dtype {points.dtype}")
        if points.shape[-1:] != (len(self.shape),):
            raise ValueError(f"entries: coordinates need a shape (..., {len(self.shape)}), got {points.shape}")
        by_mode = points.reshape(-1, len(self.shape))
        bounds = zip(by_mode.min(0, initial=0).tolist(), by_mode.max(0, initial=0).tolist(), self.shape, strict=True)
        for mode, (least, most, extent) in enumerate(bounds):
            if least < -extent or most >= extent:
                raise IndexError(
                    f"index {most if most >= extent else least} is outside mode {mode}, of extent {extent}"
                )
        return np.ascontiguousarray(points, np.int64)

    def entries(self, coords: Array, *, device: str | None = None) -> Array:
        """The values at a batch of points. `coords` holds integers, in a shape ``(..., order)``."""
        points = self._coordinates(coords)
        with self._context(device) as where:
            return self._library.receive(self._handle.entries(points, where)).reshape(points.shape[:-1])
