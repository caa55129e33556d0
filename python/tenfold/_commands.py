"""What each command does. Each returns its report."""

import sys
import tempfile
import time
import warnings
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from . import ht, tt, tucker
from ._arrays import library_of
from ._calls import ToleranceWarning, devices, warn_unmet
from ._disk import read_array, replacing, split_source
from ._files import Result, format_of, load, write
from ._plot import plot_ranks

Report: TypeAlias = dict[str, Any]


def _device(requested: str | None) -> str:
    return requested or devices()[:2][-1]


def _refuse_same_file(source: Path, target: Path) -> None:
    if target.exists() and source.samefile(target):
        raise ValueError(f"{target} is the input; choose another name for the output")


def _describe(result: Result, path: Path) -> Report:
    return {
        "format": format_of(result),
        "shape": result.shape,
        "dtype": str(result.dtype),
        **({"tree": result.tree} if isinstance(result, ht.HierarchicalTucker) else {}),
        "ranks": result.ranks,
        "error": result.error,
        "tol_met": result.tol_met,
        "compression": result.compression,
        "file_bytes": path.stat().st_size,
    }


def _decompose(array: Any, device: str, arguments: Namespace) -> Result:
    methods: dict[str, Callable[..., Result]] = {
        "tt": tt.decompose,
        "ht": partial(ht.decompose, tree=arguments.tree),
        "tucker": tucker.decompose,
    }
    limits = arguments.tol, arguments.max_rank
    options = {"device": device, "seed": arguments.seed, "progress": sys.stderr.isatty()}
    if arguments.format != "auto":
        return methods[arguments.format](array, *limits, **options)

    array = np.asarray(library_of(array).prepare(array), order="C")  # once, for all the formats
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ToleranceWarning)
        results = (method(array, *limits, **options) for method in methods.values())
        best = min(results, key=lambda result: (0, -result.compression) if result.tol_met else (1, result.error))
    if not best.tol_met:
        warn_unmet("compress", *limits, best.error)
    return best


def _compress(array: Any, target: Path, arguments: Namespace) -> Report:
    device = _device(arguments.device)
    with replacing(target, overwrite=arguments.force) as file:
        start = time.perf_counter()
        result = _decompose(array, device, arguments)
        seconds = time.perf_counter() - start
        write(file, result)
    return _describe(result, target) | {"input_bytes": array.nbytes, "device": device, "seconds": seconds}


def compress(arguments: Namespace) -> Report:
    if arguments.tol is None and arguments.max_rank is None:
        raise ValueError("give --tol, --max-rank or both")
    if arguments.format == "auto" and arguments.tol is None:
        raise ValueError("--format auto keeps the smallest result that meets --tol, so give --tol")
    if arguments.tree is not None and arguments.format not in ("ht", "auto"):
        raise ValueError("--tree is for --format ht")
    source, key = split_source(arguments.input)
    if key and arguments.key:
        raise ValueError(f"the array is named twice, as '{key}' and by --key")
    _refuse_same_file(source, arguments.output)
    return _compress(read_array(source, key or arguments.key), arguments.output, arguments)


def decompress(arguments: Namespace) -> Report:
    _refuse_same_file(arguments.input, arguments.output)
    result = load(arguments.input)
    device = _device(arguments.device)
    with replacing(arguments.output, overwrite=arguments.force) as file:
        start = time.perf_counter()
        dense = result.slice(arguments.slice, device=device, progress=sys.stderr.isatty())
        seconds = time.perf_counter() - start
        (np.savez if arguments.output.suffix == ".npz" else np.save)(file, dense)
    size = arguments.output.stat().st_size
    return {"shape": dense.shape, "dtype": str(dense.dtype), "file_bytes": size, "device": device, "seconds": seconds}


def info(arguments: Namespace) -> Report:
    result = load(arguments.input)
    if arguments.plot:
        _refuse_same_file(arguments.input, arguments.plot)
        with replacing(arguments.plot, overwrite=arguments.force) as file:
            plot_ranks(result, file, arguments.plot.suffix[1:] or "png")
    return _describe(result, arguments.input)


def demo(arguments: Namespace) -> Report:
    """Compresses a damped spherical wave to a temporary file, reads it back, and measures the true error."""
    axis = np.linspace(-1, 1, 256, dtype=np.float32)
    x, y, z = np.meshgrid(axis, axis + 0.3, axis - 0.2, indexing="ij", sparse=True)
    radius = np.sqrt(x * x + y * y + z * z)
    wave = np.cos(20 * radius) / (1 + 4 * radius)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "wave.npz")
        report = _compress(wave, path, arguments)
        difference = load(path).full(device=report["device"]) - wave
    lost, whole = (np.square(array).sum(dtype=np.float64) for array in (difference, wave))
    return {
        "input": "a damped spherical wave",
        "tol": arguments.tol,
        **report,
        "measured_error": float(np.sqrt(lost / whole)),
    }
