"""Passes NumPy, PyTorch, CuPy and JAX arrays to and from the library, through DLPack."""

import math
import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from . import _core

Array: TypeAlias = Any
"""A NumPy, PyTorch, CuPy or JAX array."""

_LEGACY_STREAM = 1  # how DLPack and the CUDA runtime both name the default stream

_WORDS = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64, 16: np.complex128}


def dtype_name(dtype: object) -> str:
    """The name of any library's dtype, as NumPy spells it."""
    return str(np.dtype(dtype) if isinstance(dtype, type) else getattr(dtype, "name", dtype)).removeprefix("torch.")


@cache
def _working_dtype(dtype: object) -> str:
    number = re.fullmatch(r"(bool)|(u?int|b?float|complex)(\d+)(_\w+)?", dtype_name(dtype))
    if number is None:
        raise TypeError(f"the array must hold numbers, got dtype {dtype}")
    family, bits = number[2], int(number[3] or 1)
    if family == "complex":
        return "complex64" if bits <= 64 else "complex128"
    return "float32" if bits <= (32 if family == "float" else 16) else "float64"


def promoted(dtypes: Iterable[object]) -> str:
    """The working dtype that holds the values of all these."""
    first, *others = set(map(_working_dtype, dtypes))
    return np.result_type(first, *others).name if others else first


def _has_whole_strides(array: Array) -> bool:
    return bool(math.gcd(array.itemsize, *array.strides) == array.itemsize)


def _is_aligned(array: Array) -> bool:
    return bool(array.flags.aligned) and _has_whole_strides(array)


class Library:
    """NumPy, which also takes whatever `numpy.asarray` does. The other array libraries override what differs."""

    def prepare(self, array: Array) -> Array:
        """The array in a working dtype and a layout that DLPack can describe; itself if it already is."""
        array = self.plain(array)
        return self.describable(array.astype(_working_dtype(array.dtype), copy=False))

    def is_prepared(self, array: Array) -> bool:
        """Whether `prepare` would copy nothing."""
        return isinstance(array, np.ndarray) and array.dtype == _working_dtype(array.dtype) and _is_aligned(array)

    def describable(self, array: Array) -> Array:
        """The array, or a copy if its elements are not aligned."""
        return array if _is_aligned(array) else array.copy()

    def cast(self, array: Array, dtype: str) -> Array:
        return array.astype(dtype, copy=False)

    def namespace(self) -> Any:
        return np

    def where(self, condition: Array, chosen: Array, otherwise: Array) -> Array:
        return self.namespace().where(condition, chosen, otherwise)

    def beside(self, values: Array, array: Array) -> Array:
        """The values as an array of this library, on the device of another."""
        return self.namespace().asarray(values)

    def stream(self, array: Array) -> int | None:
        """The CUDA stream that the caller's work on the array is ordered on, or None on the host."""
        return None

    def lend(self, array: Array) -> object:
        """What DLPack takes the array's memory from."""
        stream = self.stream(array)
        return array if stream is None else array.__dlpack__(stream=stream)

    def share(self, array: Array) -> _core.Tensor:
        """The library's view of a prepared array."""
        return _core.Tensor(self.lend(array))

    def plain(self, array: Array) -> Array:
        """The array in its own dtype, as memory that holds its values as they read."""
        if hasattr(array, "_mask") and np.ma.is_masked(array):
            raise ValueError("the array has masked entries; fill them first")
        return np.asarray(array)

    def bits(self, array: Array) -> Array:
        """A view of a plain array that DLPack can describe. An unusual element becomes a last mode of bytes."""
        if array.dtype.hasobject:
            raise TypeError(f"the array must hold plain values, got dtype {array.dtype}")
        word = _WORDS.get(array.itemsize)
        if word is None or not _has_whole_strides(array):
            return array.view((np.uint8, (array.itemsize,)))
        return array.view(word)

    def from_bits(self, bits: Array, like: Array) -> Array:
        """Undoes `bits` for a contiguous array of the order and dtype of `like`."""
        if bits.ndim == like.ndim:
            return bits.view(like.dtype)
        return bits.reshape(-1).view(like.dtype).reshape(bits.shape[: like.ndim])

    def writable(self, array: Array) -> Array:
        """The array's own memory, which is about to be overwritten. Raises if it must not be."""
        if not isinstance(array, np.ndarray):
            raise TypeError(f"a {type(array).__name__} cannot be changed in place; use permute")
        if not array.flags.writeable:
            raise ValueError("the array is read-only")
        return self.plain(array)

    def overwritten(self, array: Array) -> None:
        """Tells the library that the array's memory has changed."""

    def relaid(self, array: Array, shape: Sequence[int]) -> Array:
        """The memory of a dense array, read as a row-major one."""
        return array.ravel("K").reshape(shape)

    def adopt(self, exported: Any) -> Array:
        return np.from_dlpack(exported)

    def adopt_for_keeping(self, exported: Iterable[Any]) -> list[Array]:
        """Arrays that do not depend on the mode that the library is in just now."""
        return list(map(self.adopt, exported))

    def receive(self, tensor: _core.Tensor) -> Array:
        return self.adopt(tensor.export())

    def to_numpy(self, array: Array) -> Array:
        return np.asarray(array)

    def copy_to_numpy(self, array: Array, to: Array) -> None:
        np.copyto(to, self.plain(array), casting="unsafe")


class _Typed(Library):
    """A library all of whose dtypes DLPack can describe."""

    def plain(self, array: Array) -> Array:
        return array

    def is_prepared(self, array: Array) -> bool:
        return dtype_name(array.dtype) == _working_dtype(array.dtype)

    def copy_to_numpy(self, array: Array, to: Array) -> None:
        to[...] = self.to_numpy(self.prepare(array))

    def describable(self, array: Array) -> Array:
        return array

    def bits(self, array: Array) -> Array:
        return array

    def from_bits(self, bits: Array, like: Array) -> Array:
        return bits


class StreamOrdered(_Typed):
    """A library that reuses GPU memory only in the order of its stream, so that work on it may be left running."""

    def empty(self, shape: Sequence[int], like: Array) -> Array:
        return np.empty_like(like, shape=shape, order="C")  # which NumPy hands to the array's own library


class _Torch(StreamOrdered):
    def namespace(self) -> Any:
        return sys.modules["torch"]

    def beside(self, values: Array, array: Array) -> Array:
        return self.namespace().as_tensor(values, device=array.device)

    def empty(self, shape: Sequence[int], like: Array) -> Array:
        return like.new_empty(shape)

    def plain(self, array: Array) -> Array:
        if array.requires_grad or array.is_conj() or array.is_neg():
            return array.detach().resolve_conj().resolve_neg()
        return array

    def is_prepared(self, array: Array) -> bool:
        return super().is_prepared(array) and not (array.is_conj() or array.is_neg())

    def prepare(self, array: Array) -> Array:
        return self.cast(self.plain(array), _working_dtype(array.dtype))

    def writable(self, array: Array) -> Array:
        if array.requires_grad:
            raise ValueError("autograd is tracking the tensor, so it cannot be changed in place; detach it first")
        if array.is_neg():
            raise ValueError("the tensor is a negated view; call resolve_neg() first")
        return array.conj() if array.is_conj() else array

    def overwritten(self, array: Array) -> None:
        self.namespace().autograd.graph.increment_version(array)  # so that a graph that saved it refuses to go back

    def relaid(self, array: Array, shape: Sequence[int]) -> Array:
        return array.as_strided((array.numel(),), (1,)).view(shape)

    def cast(self, array: Array, dtype: str) -> Array:
        wanted = getattr(self.namespace(), dtype)
        return array if array.dtype is wanted else array.to(wanted)

    def stream(self, array: Array) -> int | None:
        if not array.is_cuda:
            return None
        # What Triton uses too: building a torch.cuda.Stream takes as long as a small contraction.
        return self.namespace()._C._cuda_getCurrentRawStream(array.get_device()) or _LEGACY_STREAM

    def lend(self, array: Array) -> object:
        return self.namespace().to_dlpack(array)  # we run on its stream, so nothing need wait

    def adopt(self, exported: Any) -> Array:
        return self.namespace().from_dlpack(exported.__dlpack__())

    def adopt_for_keeping(self, exported: Iterable[Any]) -> list[Array]:
        with self.namespace().inference_mode(False):
            return super().adopt_for_keeping(exported)

    def to_numpy(self, array: Array) -> Array:
        return array.numpy(force=True)


class _CuPy(StreamOrdered):
    def namespace(self) -> Any:
        return sys.modules["cupy"]

    def prepare(self, array: Array) -> Array:
        return array.astype(_working_dtype(array.dtype), copy=False)

    def writable(self, array: Array) -> Array:
        return array

    def stream(self, array: Array) -> int | None:
        return self.namespace().cuda.get_current_stream(array.device.id).ptr or _LEGACY_STREAM

    def adopt(self, exported: Any) -> Array:
        return self.namespace().from_dlpack(exported)

    def to_numpy(self, array: Array) -> Array:
        return array.get()


class _Jax(_Typed):
    def namespace(self) -> Any:
        return sys.modules["jax"].numpy

    def prepare(self, array: Array) -> Array:
        dtype = _working_dtype(array.dtype)
        if sys.modules["jax"].dtypes.canonicalize_dtype(dtype) != dtype:
            raise TypeError(f"{array.dtype} is computed as {dtype}, which needs jax_enable_x64; or cast it to float32")
        return array.astype(dtype)

    def cast(self, array: Array, dtype: str) -> Array:
        return array.astype(sys.modules["jax"].dtypes.canonicalize_dtype(dtype))

    def stream(self, array: Array) -> int | None:
        return None if next(iter(array.devices())).platform == "cpu" else _LEGACY_STREAM

    def adopt(self, exported: Any) -> Array:
        return self.namespace().from_dlpack(exported)


_LIBRARIES = (("torch", "Tensor", _Torch()), ("cupy", "ndarray", _CuPy()), ("jax", "Array", _Jax()))
NUMPY = Library()


_LIBRARY_OF_TYPE: dict[type, Library] = {np.ndarray: NUMPY}


def library_of(array: Array) -> Library:
    if (known := _LIBRARY_OF_TYPE.get(type(array))) is not None:
        return known
    for module, array_type, library in _LIBRARIES:
        if isinstance(array, getattr(sys.modules.get(module), array_type, ())):
            return _LIBRARY_OF_TYPE.setdefault(type(array), library)
    return NUMPY


def common_library(caller: str, noun: str, arrays: Sequence[Array]) -> Library:
    libraries = set(map(library_of, arrays))
    if len(libraries) > 1:
        raise TypeError(f"{caller}: the {noun} must all be arrays of one library")
    return libraries.pop() if libraries else NUMPY
