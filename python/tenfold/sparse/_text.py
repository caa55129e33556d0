"""Sparse tensors as text files: FROSTT's .tns, and CSV."""

import gzip
import zlib
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import IO, BinaryIO, Literal

import numpy as np

from .. import _core
from .._arrays import library_of
from .._calls import plain_context
from .._disk import PathLike, replacing
from ._csv import Dialect, read_csv, write_csv
from ._model import Model
from ._tensor import SparseTensor

_OWN_HEADER = b"# tenfold shape:"  # its indices start at 1, whatever those of a model's own file did


def _is_gzip(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".gz"


def _suffix(path: PathLike) -> str:
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def _is_table(path: PathLike) -> bool:
    return _suffix(path) in (".csv", ".tsv")


def _read_tns(contents: bytes, index_base: int | None, order: int | None) -> SparseTensor:
    coords, values, shape, base = _core.parse_tns(contents, index_base, order, plain_context(None, None))
    library = library_of(None)
    return SparseTensor(
        library.adopt(coords.export(np.zeros(1, np.int64))), library.receive(values), shape, index_base=base
    )


def read(
    path: PathLike,
    *,
    like: Model | None = None,
    index_base: int | None = None,
    value: str | None = None,
    modes: Sequence[str] | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8-sig",
) -> SparseTensor:
    """Reads a table if the name ends in .csv or .tsv, and otherwise FROSTT's .tns. Either may end in .gz.

    Args:
        path: The file.
        like: A model to read entries for. Its first index, or its columns, are used, and absent values are NaN.
        index_base: The first index of a .tns file. By default it is 0 if every mode has a 0, and 1 if none has.
        value: The name of a table's column of values; by default "rating", "value", "count", "score" or the last.
        modes: The names of its columns of labels; by default, all the others.
        decimal: Its decimal mark, where the file leaves that unclear.
        encoding: Its encoding.
    """
    if _is_table(path) and index_base is not None:
        raise ValueError("index_base is for .tns files; a table has labels")
    if not _is_table(path) and (value, modes, decimal) != (None, None, None):
        raise ValueError("value, modes and decimal are for .csv and .tsv files")
    if like is not None and _is_table(path) != (like.labels is not None):
        needed = "with labels, so it needs a table" if like.labels else "without labels, so it needs a .tns file"
        raise ValueError(f"the model was fitted {needed}")
    try:
        with gzip.open(path) if _is_gzip(path) else Path(path).open("rb") as file:
            if _is_table(path):
                return read_csv(file, Dialect(value, modes, decimal, encoding), like.labels if like else None)
            contents = file.read()
            if index_base is None and contents.startswith(_OWN_HEADER):
                index_base = 1
            if index_base is None and like is not None:
                index_base = like.index_base
            return _read_tns(contents, index_base, None if like is None else len(like.shape))
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is truncated or damaged ({error})") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _write_tns(file: IO[bytes] | gzip.GzipFile, x: SparseTensor, index_base: int | None) -> None:
    if x.labels is not None:
        raise ValueError("a .tns file cannot hold labels; write a .csv file")
    if index_base is None:
        file.write(b"%s %s\n" % (_OWN_HEADER, " ".join(map(str, x.shape)).encode()))
        index_base = 1
    for first in range(0, len(x), 1 << 20):
        part = slice(first, first + (1 << 20))
        file.write(_core.format_tns(_core.RawTensor(x.coords[part]), _core.Tensor(x.values[part]), x.shape, index_base))


def write_into(file: BinaryIO, path: PathLike, x: SparseTensor, index_base: int | None = None) -> None:
    """Writes to an open file, in the format that `path` names. With `index_base`, a .tns file has entries alone."""
    library = library_of(x.values)
    x = SparseTensor(library.to_numpy(x.coords), library.to_numpy(x.values), x.shape, labels=x.labels)
    with gzip.GzipFile("", "wb", 3, file) if _is_gzip(path) else nullcontext(file) as stream:
        if _is_table(path):
            write_csv(stream, x, "\t" if _suffix(path) == ".tsv" else ",", 1 if index_base is None else index_base)
        else:
            _write_tns(stream, x, index_base)


def write(path: PathLike, x: SparseTensor) -> None:
    """Writes what `read` reads, with indices from 1. An existing file is replaced only once the new one is whole."""
    with replacing(path, overwrite=True) as file:
        write_into(file, path, x)
