"""The saved form of results: a plain, versioned .npz file, described in docs/files.md."""

from typing import Any, BinaryIO, TypeAlias

import numpy as np

from . import _core
from ._arrays import library_of
from ._disk import PathLike, read_archive, replacing
from .ht import HierarchicalTucker, tree_from_postfix
from .tt import TensorTrain, TTMatrix
from .tucker import Tucker

Result: TypeAlias = TensorTrain | TTMatrix | HierarchicalTucker | Tucker

FORMATS: dict[type, str] = {TensorTrain: "tt", TTMatrix: "tt-matrix", HierarchicalTucker: "ht", Tucker: "tucker"}

VERSION = 2


def format_of(result: object) -> str:
    for kind, name in FORMATS.items():
        if isinstance(result, kind):
            return name
    kinds = ", ".join(kind.__name__ for kind in FORMATS)
    raise TypeError(f"save: the result must be a {kinds}; got {type(result).__name__}")


def write(file: BinaryIO, result: Result) -> None:
    name = format_of(result)
    arrays = {f"core_{number}": library_of(core).to_numpy(core) for number, core in enumerate(result.cores)}
    if isinstance(result, HierarchicalTucker):
        arrays["tree"] = _core.node_modes(result._handle)
    np.savez(
        file,
        tenfold_version=1 if name == "tt" else VERSION,  # the oldest that describes the file
        format=name,
        shape=_stored_shape(result),
        error=result.error,
        tol_met=result.tol_met,
        **arrays,
    )


def _stored_shape(result: Result) -> list[Any]:
    return [list(result.row_shape), list(result.col_shape)] if isinstance(result, TTMatrix) else list(result.shape)


def save(path: PathLike, result: Result) -> None:
    """Writes a result to exactly `path`. An existing file is replaced only once the new one is whole."""
    with replacing(path, overwrite=True) as file:
        write(file, result)


def load(path: PathLike) -> Result:
    """Reads a result that `save` wrote, as NumPy arrays."""
    arrays = read_archive(path)
    version = arrays.get("tenfold_version")
    if version is None or version.shape != () or version.dtype.kind != "i":
        raise ValueError(f"{path} is not a Tenfold file")
    if version > VERSION:
        raise ValueError(f"{path} has format version {version}, and this Tenfold reads up to {VERSION}; upgrade it")
    try:
        result = _result(arrays)
        if _stored_shape(result) != arrays["shape"].tolist():
            raise ValueError(f"its cores have extents {_stored_shape(result)}, not {arrays['shape'].tolist()}")
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks {error}") from error
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    return result


def _result(arrays: dict[str, Any]) -> Result:
    def cores(count: int) -> list[Any]:
        return [arrays[f"core_{number}"] for number in range(count)]

    order = arrays["shape"].shape[-1]
    accuracy = float(arrays["error"]), bool(arrays["tol_met"])
    match str(arrays["format"]):
        case "tt":
            return TensorTrain(cores(order), *accuracy)
        case "tt-matrix":
            return TTMatrix(cores(order), *accuracy)
        case "ht":
            return HierarchicalTucker(cores(2 * order - 1), tree_from_postfix(arrays["tree"].tolist()), *accuracy)
        case "tucker":
            return Tucker(arrays[f"core_{order}"], cores(order), *accuracy)
        case other:
            raise ValueError(f"its format is '{other}', not one of {', '.join(FORMATS.values())}")
