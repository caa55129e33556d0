"""Observed entries, and the labels of their indices."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._arrays import Array, dtype_name, library_of
from .._calls import integers


@dataclass(frozen=True)
class Labels:
    """The text of a table: its columns' names, and for each mode the label of each index."""

    modes: tuple[str, ...]
    value: str
    indices: tuple[tuple[str, ...], ...]

    def __repr__(self) -> str:
        return f"Labels(modes={self.modes}, value={self.value!r})"

    def check(self, shape: Sequence[int]) -> None:
        extents = tuple(len(set(labels)) for labels in self.indices)
        if len(self.modes) != len(shape) or not extents == tuple(map(len, self.indices)) == tuple(shape):
            raise ValueError(f"shape {tuple(shape)} needs a name for each mode and a distinct label for each index")

    def numbers(self, mode: int, labels: Sequence[str]) -> Array:
        """The index of each label. One that is unknown gets the mode's extent."""
        known = {label: index for index, label in enumerate(self.indices[mode])}
        return np.array([known.get(label, len(known)) for label in labels], np.int64)


def coordinates(caller: str, coords: Array) -> Array:
    """Coordinates in a dtype and a layout that the library reads."""
    library = library_of(coords)
    coords = library.plain(coords)
    name = dtype_name(coords.dtype)
    if not re.fullmatch(r"u?int\d+", name):
        raise TypeError(f"{caller}: coords must be integers, got dtype {name}")
    if coords.ndim != 2:
        raise ValueError(f"{caller}: coords must have shape (count, order), got {tuple(coords.shape)}")
    return library.describable(library.cast(coords, "int64" if name in ("int64", "uint32", "uint64") else "int32"))


class SparseTensor:
    """Observed entries of a tensor. A coordinate may repeat, and a value may be 0: each row is one observation.

    Args:
        coords: Integers of shape (count, order), 0-based.
        values: Real numbers of shape (count,), in the same library and on the same device.
        shape: The extents; by default, just enough for the coordinates.
        labels: The text that the indices stand for, as `read` gives it for a CSV file.
        index_base: The first index in a .tns file of this tensor, if it came from one.
    """

    def __init__(
        self,
        coords: Array,
        values: Array,
        shape: Sequence[int] | None = None,
        *,
        labels: Labels | None = None,
        index_base: int | None = None,
    ) -> None:
        library = library_of(values)
        if library_of(coords) is not library:
            raise TypeError("SparseTensor: coords and values must be arrays of one library")
        self.coords = coordinates("SparseTensor", coords)
        self.values = library.prepare(values)
        count, order = self.coords.shape
        if tuple(self.values.shape) != (count,):
            raise ValueError(
                f"SparseTensor: there are {count} coordinates, but values of shape {tuple(self.values.shape)}"
            )
        if shape is None:
            shape = [max(int(self.coords[:, mode].max()), 0) + 1 if count else 0 for mode in range(order)]
        self.shape = tuple(integers(shape))
        if len(self.shape) != order or not all(0 <= extent < 2**63 for extent in self.shape):
            raise ValueError(f"SparseTensor: coords of order {order} need {order} extents under 2^63, got {self.shape}")
        if labels is not None:
            labels.check(self.shape)
        self.labels = labels
        self.index_base = index_base

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, entries: object) -> "SparseTensor":
        """Some of the entries, chosen by a slice, a mask or their numbers, with the same shape and labels."""
        coords, values = self.coords[entries], self.values[entries]
        return SparseTensor(coords, values, self.shape, labels=self.labels, index_base=self.index_base)

    def __repr__(self) -> str:
        return f"SparseTensor(shape={self.shape}, entries={len(self)})"
