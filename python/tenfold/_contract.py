"""Contraction and unfolding of dense arrays."""

from collections.abc import Sequence

from . import _core
from ._arrays import Array, StreamOrdered, common_library, library_of, promoted
from ._calls import integers, plain_context


def contract(equation: str, *operands: Array, device: str | None = None) -> Array:
    """A sum of products in the notation of `numpy.einsum`, as accurate as plain arithmetic in the dtype.

    Args:
        equation: Such as ``"abc,cd->abd"``. Batch indices, diagonals, ``...`` and an implicit result all work.
        operands: Arrays of one library and device, with any strides. Three or more are taken in a cheap order.
        device: Where to compute; by default, where the operands live.

    Example:
        >>> import numpy as np
        >>> contract("ij,jk,k->i", np.eye(2), np.ones((2, 3)), np.arange(3.0))
        array([3., 3.])
    """
    if not isinstance(equation, str):
        raise TypeError(f"contract: the equation must be a string, got {type(equation).__name__}")
    library = common_library("contract", "operands", operands)
    arrays = [library.prepare(operand) for operand in operands]
    if len({array.dtype for array in arrays}) > 1:
        dtype = promoted([array.dtype for array in arrays])
        arrays = [library.cast(array, dtype) for array in arrays]
    tensors = [library.share(array) for array in arrays]
    stream = library.stream(arrays[0]) if arrays else None
    if stream is None or device is not None or not isinstance(library, StreamOrdered):
        return library.receive(_core.contract(equation, tensors, plain_context(device, stream)))
    # A contraction may take less time than waiting for it, so it is queued as the library's own operations are.
    out = library.empty(_core.contraction_shape(equation, tensors), arrays[0])
    _core.queue_contraction(equation, tensors, library.share(out), stream)
    return out


def unfold(x: Array, modes: int | Sequence[int], *, device: str | None = None) -> Array:
    """A new matrix whose rows run over `modes`, in that order, and whose columns run over the other modes, in theirs.

    Example:
        >>> import numpy as np
        >>> unfold(np.zeros((2, 3, 4, 5)), (3, 1)).shape
        (15, 8)
    """
    library = library_of(x)
    x = library.prepare(x)
    return library.receive(_core.unfold(library.share(x), integers(modes), plain_context(device, library.stream(x))))


def fold(matrix: Array, modes: int | Sequence[int], shape: Sequence[int], *, device: str | None = None) -> Array:
    """The inverse of `unfold`: a new tensor of the given shape, whose unfolding over `modes` is the matrix."""
    library = library_of(matrix)
    matrix = library.prepare(matrix)
    where = plain_context(device, library.stream(matrix))
    return library.receive(_core.fold(library.share(matrix), integers(modes), integers(shape), where))
