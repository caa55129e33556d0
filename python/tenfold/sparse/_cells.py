"""What the cells of a spreadsheet mean, and how to keep one from changing them."""

import math
import re
from array import array
from functools import lru_cache

import numpy as np

from .._arrays import Array

# What a spreadsheet would run as a formula, or turn into a date, a truth value or a number that reads differently.
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CONVERTED = re.compile(
    rf"'*([=+\-@\s].*|.*\s|true|false|(?!(0|[1-9]\d{{0,14}})$)(?=\D*\d)([\d.,:/\-+e%$€£() ]|[ap]m|{_MONTH})+)",
    re.IGNORECASE | re.DOTALL,
)

_NUMBER = {
    mark: re.compile(
        rf"[+-]?(([1-9]\d{{0,2}}([{group} '\xa0\u202f]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?",
        re.I | re.A,
    )
    for mark, group in (".,", ",.")
}


def as_text(label: str) -> str:
    """The label, behind the apostrophe that marks text if a spreadsheet would otherwise change it."""
    return "'" + label if _CONVERTED.fullmatch(label) else label


def from_text(cell: str) -> str:
    """Undoes `as_text`. Blanks around any other cell are padding."""
    return cell[1:] if cell.startswith("'") and _CONVERTED.fullmatch(cell[1:]) else cell.strip()


@lru_cache(1 << 12)
def _number(cell: str, mark: str) -> float:
    """NaN unless the cell is a finite number with this decimal mark."""
    if not _NUMBER[mark].fullmatch(cell):
        return math.nan
    number = float(re.sub(rf"[^\deE+\-{mark}]", "", cell).replace(mark, "."))
    return number if math.isfinite(number) else math.nan


def is_number(cell: str) -> bool:
    return not all(math.isnan(_number(cell, mark)) for mark in _NUMBER)


class NumberColumn:
    """Reads a column with either decimal mark, until a cell rules one out."""

    def __init__(self, decimal: str | None, delimiter: str) -> None:
        if decimal not in (None, *_NUMBER):
            raise ValueError(f"decimal must be '.' or ',', got {decimal!r}")
        self._readings = {mark: array("d") for mark in decimal or _NUMBER}
        self._delimiter = delimiter
        self._doubts: list[str] = []

    def add(self, cell: str, line: int, *, optional: bool) -> None:
        cell = cell.strip().replace("\N{MINUS SIGN}", "-")
        if (cell.isascii() and cell.isdigit() and len(cell) < 300) or (optional and not cell):
            for reading in self._readings.values():
                reading.append(float(cell or "nan"))
            return
        numbers = {mark: number for mark in self._readings if not math.isnan(number := _number(cell, mark))}
        if not numbers:
            problem = f"'{cell[:30]}' is not a finite number like those above it" if cell else "its value is empty"
            raise ValueError(f"line {line}: {problem}; leave out the rows that have no value")
        if len(numbers) < len(self._readings):
            self._readings = {mark: self._readings[mark] for mark in numbers}
        # A point is a decimal mark unless semicolons, which go with decimal commas, separate the fields.
        if len(set(numbers.values())) > 1 and not self._doubts and ("," in cell or self._delimiter == ";"):
            self._doubts.append(f"line {line}: '{cell}' may be {numbers['.']:g} or {numbers[',']:g}")
        for mark, number in numbers.items():
            self._readings[mark].append(number)

    def finish(self) -> Array:
        if len(self._readings) > 1 and self._doubts:
            raise ValueError(f"{self._doubts[0]}; give the decimal mark with decimal= (--decimal)")
        return np.asarray(next(iter(self._readings.values())))
