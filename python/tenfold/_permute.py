"""Reordering the modes of a dense array."""

from collections.abc import Sequence

from . import _core
from ._arrays import Array, StreamOrdered, library_of
from ._calls import integers, plain_context


def _modes(x: Array, axes: Sequence[int] | None) -> list[int]:
    return list(reversed(range(x.ndim))) if axes is None else _core.normalized_axes(x.ndim, integers(axes))


def permute(x: Array, axes: Sequence[int] | None = None, *, device: str | None = None) -> Array:
    """A new row-major array with the entries and dtype of ``numpy.transpose(x, axes)``, bit for bit.

    Args:
        x: An array of any order, strides and dtype.
        axes: Mode i of the result is mode ``axes[i]`` of `x`. By default, the modes are reversed.
        device: Where to compute; by default, where `x` lives.

    Example:
        >>> import numpy as np
        >>> permute(np.arange(24).reshape(2, 3, 4), (2, 0, 1))[0].tolist()
        [[0, 4, 8], [12, 16, 20]]
    """
    library = library_of(x)
    x = library.plain(x)
    modes = _modes(x, axes)
    bits = library.bits(x)
    source = _core.RawTensor(library.lend(bits))
    stream = library.stream(x)
    if stream is not None and device is None and isinstance(library, StreamOrdered):
        out = library.empty([x.shape[mode] for mode in modes], x)
        _core.queue_permutation(source, modes, _core.RawTensor(library.lend(out)), stream)
        return out
    result = _core.permute(source, [*modes, *range(x.ndim, bits.ndim)], plain_context(device, stream))
    return library.from_bits(library.adopt(result.export(library.lend(bits))), x)


def permute_inplace(x: Array, axes: Sequence[int] | None = None, *, device: str | None = None) -> Array:
    """The same as `permute`, in the memory of `x`, with scratch memory of at most 2% of a large array.

    Use the array that is returned. `x` keeps its shape and strides, and so no longer holds its old entries. A refusal
    leaves it as it was, and Ctrl-C waits until the permutation is whole.

    Args:
        x: A writable NumPy, PyTorch or CuPy array with no gaps, in C order, Fortran order or any other.
        axes: Mode i of the result is mode ``axes[i]`` of `x`. By default, the modes are reversed.
        device: Where to compute; by default, where `x` lives. Another device holds a whole copy meanwhile.

    Example:
        >>> import numpy as np
        >>> x = np.zeros((2, 3, 4))
        >>> y = permute_inplace(x, (2, 0, 1))
        >>> y.shape, np.shares_memory(x, y)
        ((4, 2, 3), True)
    """
    library = library_of(x)
    memory = library.writable(x)
    modes = _modes(x, axes)
    shape = tuple(x.shape[mode] for mode in modes)
    bits = library.bits(memory)
    shares: list[float] = []
    where = plain_context(device, library.stream(x), shares.append)
    try:
        _core.permute_inplace(_core.RawTensor(library.lend(bits)), [*modes, *range(x.ndim, bits.ndim)], where)
        return library.relaid(x, shape)
    except KeyboardInterrupt:
        if 1 not in shares:
            raise
        raise KeyboardInterrupt(
            f"permute_inplace had finished: the memory holds the result, of shape {shape}"
        ) from None
    finally:
        if 1 in shares:
            library.overwritten(x)
