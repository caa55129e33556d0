"""The saved form of results: a plain, versioned .npz file, described in docs/files.md."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, TypeAlias

from . import _core, sparse
from ._arrays import library_of
from ._disk import Archive, ArchiveWriter, PathLike, UnreadableError, open_archive, replacing
from .ht import HierarchicalTucker, tree_from_postfix
from .physics import GroundState, UniformTree
from .physics._saved import result_arrays, saved_ground_state, saved_tree
from .sparse._saved import model_arrays, saved_model
from .tt import TensorTrain, TTMatrix
from .tubal import Completion, Compressed
from .tucker import Tucker

Model: TypeAlias = TensorTrain | TTMatrix | HierarchicalTucker | Tucker | Compressed
Result: TypeAlias = Model | Completion | sparse.Model | GroundState | UniformTree

FORMATS: dict[type, str] = {
    TensorTrain: "tt",
    TTMatrix: "tt-matrix",
    HierarchicalTucker: "ht",
    Tucker: "tucker",
    Compressed: "tubal",
    Completion: "tubal-completion",
    sparse.Model: "sparse-tucker",
    GroundState: "ground-state",
    UniformTree: "uniform-tree",
}

VERSION = 4

_REPORTED = ("history", "held_out_error", "converged", "undetermined_rows", "undetermined_columns")


def format_of(result: object) -> str:
    for kind, name in FORMATS.items():
        if isinstance(result, kind):
            return name
    kinds = ", ".join(kind.__name__ for kind in FORMATS)
    raise TypeError(f"save: the result must be a {kinds}; got {type(result).__name__}")


def _stored_shape(result: Result) -> list[Any]:
    return [list(result.row_shape), list(result.col_shape)] if isinstance(result, TTMatrix) else list(result.shape)


def arrays_of(result: Result) -> dict[str, Any]:
    name = format_of(result)
    if isinstance(result, sparse.Model):
        return {"tenfold_version": 3, "format": name, "shape": result.shape, **model_arrays(result)}
    if isinstance(result, GroundState | UniformTree):
        return {"tenfold_version": 4, "format": name, "shape": result.shape, **result_arrays(result)}
    if isinstance(result, Completion):
        observed = library_of(result.observed).to_numpy(result.observed)
        return (
            arrays_of(result.model)
            | {"format": name, "observed": observed}
            | {key: getattr(result, key) for key in _REPORTED}
        )
    arrays = {
        "tenfold_version": 1 if name == "tt" else 2,  # the oldest that describes the file
        "format": name,
        "shape": _stored_shape(result),
        "error": result.error,
        "tol_met": result.tol_met,
        **{f"core_{number}": library_of(core).to_numpy(core) for number, core in enumerate(result.cores)},
    }
    if isinstance(result, HierarchicalTucker):
        arrays["tree"] = _core.node_modes(result._handle)
    if isinstance(result, Compressed):
        arrays |= {"ranks": result.ranks, "real": result.real}
    return arrays


def write(file: BinaryIO, result: Result) -> None:
    with ArchiveWriter(file) as archive:
        archive.add(arrays_of(result))


def save(path: PathLike, result: Result) -> None:
    """Writes a result to exactly `path`. An existing file is replaced only once the new one is whole."""
    with replacing(path, overwrite=True) as file:
        write(file, result)


@contextmanager
def checking(path: PathLike) -> Iterator[None]:
    """Reports arrays that are missing or inconsistent as damage."""
    try:
        yield
    except UnreadableError:
        raise
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks {error}") from error
    except (TypeError, ValueError, IndexError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error


@contextmanager
def opened(path: PathLike) -> Iterator[Archive]:
    """A Tenfold file of a version that we can read."""
    with open_archive(path) as archive:
        version = archive["tenfold_version"] if archive.has("tenfold_version") else None
        if version is None or version.shape != () or version.dtype.kind != "i":
            raise ValueError(f"{path} is not a Tenfold file")
        if version > VERSION:
            raise ValueError(f"{path} has format version {version}, and this Tenfold reads up to {VERSION}; upgrade it")
        yield archive


def holds_video(archive: Archive) -> bool:
    return archive.has("format") and str(archive["format"]) == "tubal-video"


def load(path: PathLike) -> Any:
    """Reads a result that `save` wrote, as NumPy arrays."""
    with opened(path) as archive:
        if holds_video(archive):
            raise ValueError(f"{path} holds a video; `tenfold decompress` gives its frames")
        with checking(path):
            return result_of(archive)


def result_of(arrays: Archive) -> Result:
    arrays.require_room()
    readers: dict[str, Callable[[Archive], Result]] = {
        "sparse-tucker": saved_model,
        "ground-state": saved_ground_state,
        "uniform-tree": saved_tree,
    }
    name, shape = str(arrays["format"]), arrays["shape"]
    result = readers[name](arrays) if name in readers else _model(arrays, name, shape)
    if _stored_shape(result) != shape.tolist():
        raise ValueError(f"its cores have extents {_stored_shape(result)}, not {shape.tolist()}")
    if not isinstance(result, Compressed) or name == "tubal":
        return result
    observed = arrays["observed"]
    if observed.shape != result.shape:
        raise ValueError(f"its observed entries have shape {observed.shape}, not {result.shape}")
    history, held_out, converged, rows, columns = (arrays[key].tolist() for key in _REPORTED)
    return Completion(result, observed, tuple(history), held_out, converged, tuple(rows), tuple(columns))


def _model(arrays: Archive, name: str, shape: Any) -> Model:
    def cores(count: int) -> list[Any]:
        return [arrays[f"core_{number}"] for number in range(count)]

    order = shape.shape[-1]
    accuracy = float(arrays["error"]), bool(arrays["tol_met"])
    match name:
        case "tt":
            return TensorTrain(cores(order), *accuracy)
        case "tt-matrix":
            return TTMatrix(cores(order), *accuracy)
        case "ht":
            return HierarchicalTucker(cores(2 * order - 1), tree_from_postfix(arrays["tree"].tolist()), *accuracy)
        case "tucker":
            return Tucker(arrays[f"core_{order}"], cores(order), *accuracy)
        case "tubal" | "tubal-completion":
            return Compressed(cores(2), shape.tolist(), arrays["ranks"].tolist(), bool(arrays["real"]), *accuracy)
        case other:
            raise ValueError(f"its format is '{other}', not one of {', '.join(FORMATS.values())}")
