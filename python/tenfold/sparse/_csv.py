"""Tables with a header, a column of labels for each mode, and a column of values."""

import csv
import io
import itertools
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._cells import NumberColumn, as_text, from_text, is_number
from ._tensor import Labels, SparseTensor

_VALUE_NAMES = ("rating", "value", "count", "score")


@dataclass(frozen=True)
class Dialect:
    value: str | None
    modes: Sequence[str] | None
    decimal: str | None
    encoding: str


def _rows(lines: Iterator[str]) -> tuple[str, Iterator[tuple[int, list[str]]]]:
    """The delimiter that splits the header most, and each row that is not empty, with the number of its line."""
    skipped, header = next(((n, line) for n, line in enumerate(lines) if line.strip(',;\t \r\n"')), (0, ""))
    if header.lower().startswith("sep=") and len(header.rstrip("\r\n")) == 5:  # Excel's own way to say it
        delimiter, skipped, source = header[4], skipped + 1, lines
    else:
        delimiter = max(",;\t", key=lambda mark: len(next(csv.reader([header], delimiter=mark), [])))
        source = itertools.chain([header], lines)
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)

    def numbered() -> Iterator[tuple[int, list[str]]]:
        try:
            yield from ((skipped + reader.line_num, row) for row in reader if "".join(row).strip())
        except csv.Error as error:
            raise ValueError(f"line {skipped + reader.line_num}: {error}; check the quotes") from error

    return delimiter, numbered()


def _choose_columns(
    header: list[str], line: int, dialect: Dialect, like: Labels | None
) -> tuple[list[str], str | None]:
    """The names of the modes, and of the values if there are any."""
    if len(header) < 2 or (like is None and dialect.value is None and is_number(header[-1])):
        raise ValueError(f"line {line}: the first row must be a header that names each column, got {header[:12]}")
    if like is not None:
        value = dialect.value or (like.value if like.value in header else None)
        modes = list(dialect.modes or like.modes)
    else:
        others = [name for name in header if name and name not in (dialect.modes or ())]
        likely = [name for name in others if name.lower() in _VALUE_NAMES]
        if dialect.value is None and len(likely) > 1:
            raise ValueError(f"the values may be in any of {likely}; choose with value= (--value)")
        value = dialect.value or (likely or others or header)[-1]
        modes = list(dialect.modes or (name for name in others if name != value))
    if not modes:
        raise ValueError(f"line {line}: there must be a column of labels beside the values, got {header}")
    for name in [*modes, *filter(None, [value])]:
        if header.count(name) != 1 or [*modes, value].count(name) != 1:
            raise ValueError(f"line {line}: '{name}' must name one column and be used once; the columns are {header}")
    return modes, value


def _read_table(lines: Iterator[str], dialect: Dialect, like: Labels | None) -> SparseTensor:
    delimiter, rows = _rows(lines)
    line, header = next(rows, (1, []))
    header = [from_text(name) for name in header]
    while header and not header[-1]:
        header.pop()
    modes, value = _choose_columns(header, line, dialect, like)
    places = [header.index(name) for name in modes]
    value_place = None if value is None else header.index(value)

    unnamed = [] if like or dialect.modes else [place for place, name in enumerate(header) if not name]

    # Each distinct cell is looked at once.
    labels: list[dict[str, int]] = [{} for _ in modes]
    cells: list[dict[str, int]] = [{} for _ in modes]
    coords, numbers = array("q"), NumberColumn(dialect.decimal, delimiter)
    for line, row in rows:
        if len(row) != len(header) and (len(row) < len(header) or "".join(row[len(header) :]).strip()):
            raise ValueError(f"line {line}: it has {len(row)} fields, and the header has {len(header)}")
        if unnamed and any(row[place].strip() for place in unnamed):
            raise ValueError(f"line {line}: a column has no name; name it, or list the modes with modes= (--modes)")
        for place, known, of_mode in zip(places, cells, labels, strict=True):
            index = known.get(row[place])
            if index is None:
                if not (label := from_text(row[place])):
                    raise ValueError(
                        f"line {line}: its '{header[place]}' is empty; fill it, or list the modes with modes= (--modes)"
                    )
                index = known[row[place]] = of_mode.setdefault(label, len(of_mode))
            coords.append(index)
        if value_place is not None:
            numbers.add(row[value_place], line, optional=like is not None)
    if not coords:
        raise ValueError("it holds no entries")
    values = np.full(len(coords) // len(modes), np.nan) if value is None else numbers.finish()
    text = Labels(
        like.modes if like and len(like.modes) == len(modes) else tuple(modes), value or "", tuple(map(tuple, labels))
    )
    return SparseTensor(np.asarray(coords).reshape(-1, len(modes)), values, [*map(len, labels)], labels=text)


def read_csv(file: Any, dialect: Dialect, like: Labels | None) -> SparseTensor:
    try:
        return _read_table(io.TextIOWrapper(file, dialect.encoding, newline=""), dialect, like)
    except UnicodeError as error:
        raise ValueError(
            f"it is not {dialect.encoding} text; name its own with encoding= (--encoding), such as cp1252 or utf-16"
        ) from error
    except (LookupError, csv.Error) as error:
        raise ValueError(str(error)) from error


def write_csv(file: Any, x: SparseTensor, delimiter: str, index_base: int) -> None:
    """Indices that have no labels are written as numbers from `index_base`."""
    if x.values.dtype.kind == "c" or not np.isfinite(x.values).all():
        raise ValueError("write: values must be real and finite")
    if ((x.coords < 0) | (x.coords >= x.shape)).any():
        raise ValueError(f"write: an index is outside the shape {x.shape}")
    names = (*x.labels.modes, x.labels.value) if x.labels else (*(f"mode_{n}" for n in range(len(x.shape))), "value")
    texts = [np.array([*map(as_text, labels)], object) for labels in x.labels.indices] if x.labels else None
    stream = io.TextIOWrapper(file, "utf-8-sig", newline="")  # Excel needs the mark to read UTF-8
    writer = csv.writer(stream, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(as_text, names))
    for first in range(0, len(x), 1 << 16):
        coords, values = x.coords[first : first + (1 << 16)].T, x.values[first : first + (1 << 16)]
        columns = (
            [labels[column] for labels, column in zip(texts, coords, strict=True)] if texts else coords + index_base
        )
        writer.writerows(
            zip(*(column.tolist() for column in columns), values.astype(str).astype(float).tolist(), strict=True)
        )
    stream.detach()
