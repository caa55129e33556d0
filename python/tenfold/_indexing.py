"""NumPy's basic indexing, as one range per mode."""

import operator
from collections.abc import Sequence
from typing import Any

_MOST_MODES = 64


def resolve(key: Any, shape: Sequence[int]) -> tuple[list[tuple[int, int, int]], list[int]]:
    """The (start, count, step) that `key` selects in each mode, and the shape that NumPy would give the result."""
    if key is Ellipsis and len(shape) <= _MOST_MODES:
        return [(0, extent, 1) for extent in shape], list(shape)
    items = list(key) if isinstance(key, tuple) else [key]
    gaps = [place for place, item in enumerate(items) if item is Ellipsis]
    named = sum(item is not None for item in items) - len(gaps)
    if len(gaps) > 1:
        raise IndexError("an index can hold only one ellipsis")
    if named > len(shape):
        raise IndexError(f"{named} indices are too many for a tensor of order {len(shape)}")
    gap = gaps[0] if gaps else len(items)
    items[gap : gap + 1] = [slice(None)] * (len(shape) - named)

    ranges: list[tuple[int, int, int]] = []
    result: list[int] = []
    for item in items:
        if item is None:
            result.append(1)
        elif isinstance(item, slice):
            picked = range(shape[len(ranges)])[item]
            ranges.append((picked.start, len(picked), picked.step if len(picked) > 1 else 1))
            result.append(len(picked))
        else:
            ranges.append((_position(item, len(ranges), shape[len(ranges)]), 1, 1))
    if len(result) > _MOST_MODES:
        raise ValueError(
            f"a dense array is limited to {_MOST_MODES} modes, got {len(result)}; index some of them by integers"
        )
    return ranges, result


def _position(item: Any, mode: int, extent: int) -> int:
    if isinstance(item, bool) or getattr(item, "ndim", 0) != 0 or not hasattr(item, "__index__"):
        raise IndexError(f"an index must be an integer, a slice, an ellipsis or None, got {type(item).__name__}")
    index = operator.index(item)
    if not -extent <= index < extent:
        raise IndexError(f"index {index} is outside mode {mode}, of extent {extent}")
    return index % extent
