"""What each command does. Each returns its report."""

import math
import sys
import tempfile
import time
import warnings
from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from . import _video, ht, physics, sparse, tt, tubal, tucker
from ._arrays import library_of
from ._calls import ToleranceWarning, devices, warn_unmet
from ._disk import Archive, read_array, replacing, split_source
from ._files import Model, Result, checking, format_of, holds_video, load, opened, result_of, write
from ._permute import permute_inplace
from ._plot import new_figure, plot_convergence, plot_history, plot_ranks

Report: TypeAlias = dict[str, Any]


def chosen_device(requested: str | None) -> str:
    return requested or devices()[:2][-1]


def refuse_same_file(source: Path, target: Path) -> None:
    if target.exists() and source.samefile(target):
        raise ValueError(f"{target} is the input; choose another name for the output")


def opened_plot(arguments: Namespace, overwrite: bool) -> AbstractContextManager[BinaryIO | None]:
    """The file for --plot, if any. Whatever is wrong with it is said before the work."""
    if not arguments.plot:
        return nullcontext()
    if arguments.plot.resolve() == arguments.output.resolve():
        raise ValueError("the plot and the model need different names")
    new_figure(arguments.plot)
    return replacing(arguments.plot, overwrite=overwrite)


def _read_input(arguments: Namespace, *, mapped: bool = True) -> Any:
    source, key = split_source(arguments.input)
    if key and arguments.key:
        raise ValueError(f"the array is named twice, as '{key}' and by --key")
    refuse_same_file(source, arguments.output)
    return read_array(source, key or arguments.key, mapped=mapped)


def _describe_fit(result: tubal.Completion) -> Report:
    return {
        "shape": result.shape,
        "rank": result.rank,
        "iterations": len(result.history),
        "converged": result.converged,
        "fitted_error": result.error,
        "held_out_error": None if math.isnan(result.held_out_error) else result.held_out_error,
        "undetermined_rows": result.undetermined_rows,
        "undetermined_columns": result.undetermined_columns,
    }


def _describe_clip(clip: _video.Clip, path: Path) -> Report:
    size = path.stat().st_size
    return {
        "format": "tubal-video",
        "shape": clip.shape,
        "frame_rate": float(clip.rate),
        "error": clip.error,
        "psnr_db": clip.psnr if math.isfinite(clip.psnr) else None,
        "tol_met": clip.tol_met,
        "ratio_to_raw": math.prod(clip.shape) / size,
        "file_bytes": size,
    }


def _describe_sparse(model: sparse.Model) -> Report:
    return {
        "shape": model.shape,
        **({"modes": model.labels.modes, "value": model.labels.value} if model.labels else {}),
        "rank": model.rank,
        "core_rank": model.core_rank,
        "method": model.method,
        "epochs": len(model.history),
        "best_epoch": model.best_epoch,
        "held_out_rmse": None if math.isnan(model.held_out_rmse) else model.held_out_rmse,
    }


def _describe_physics(result: physics.GroundState | physics.UniformTree) -> Report:
    found: Report
    if isinstance(result, physics.UniformTree):
        found = {"layers": len(result.shape), "ranks": result.ranks, "energy_per_site": result.energy_per_site}
    else:
        found = {
            "sites": len(result.shape),
            "rank": result.history[-1].rank,
            "energy": result.energy,
            "discarded_weight": result.discarded_weight,
        }
    return found | {"sweeps": len(result.history), "converged": result.converged}


def describe(result: Result, path: Path) -> Report:
    if isinstance(result, physics.GroundState | physics.UniformTree):
        return {"format": format_of(result), **_describe_physics(result), "file_bytes": path.stat().st_size}
    if isinstance(result, sparse.Model):
        return {"format": format_of(result), **_describe_sparse(result), "file_bytes": path.stat().st_size}
    if isinstance(result, tubal.Completion):
        return {"format": format_of(result), **_describe_fit(result), "file_bytes": path.stat().st_size}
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


def _decompose(array: Any, device: str, arguments: Namespace) -> Model:
    methods: dict[str, Callable[..., Model]] = {
        "tt": tt.decompose,
        "ht": partial(ht.decompose, tree=arguments.tree),
        "tucker": tucker.decompose,
    }
    limits = arguments.tol, arguments.max_rank
    options = {"device": device, "seed": arguments.seed, "progress": sys.stderr.isatty()}
    if arguments.format != "auto":
        return (methods | {"tubal": tubal.compress})[arguments.format or "tt"](array, *limits, **options)

    array = np.asarray(library_of(array).prepare(array), order="C")  # once, for all the formats
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ToleranceWarning)
        results = (method(array, *limits, **options) for method in methods.values())
        best = min(results, key=lambda result: (0, -result.compression) if result.tol_met else (1, result.error))
    if not best.tol_met:
        warn_unmet("compress", *limits, best.error)
    return best


def _compress(array: Any, target: Path, arguments: Namespace) -> Report:
    device = chosen_device(arguments.device)
    with replacing(target, overwrite=arguments.force) as file:
        start = time.perf_counter()
        result = _decompose(array, device, arguments)
        seconds = time.perf_counter() - start
        write(file, result)
    return describe(result, target) | {"input_bytes": array.nbytes, "device": device, "seconds": seconds}


def _compress_video(arguments: Namespace) -> Report:
    if arguments.format not in (None, "tubal"):
        raise ValueError("a video needs --format tubal")
    refuse_same_file(arguments.input, arguments.output)
    device = chosen_device(arguments.device)
    options = {
        "max_rank": arguments.max_rank,
        "device": device,
        "seed": arguments.seed,
        "progress": sys.stderr.isatty(),
    }
    start = time.perf_counter()
    with replacing(arguments.output, overwrite=arguments.force) as file:
        _video.compress(arguments.input, file, arguments.tol, partial(tubal.compress, **options))
    with opened(arguments.output) as archive:
        report = _describe_clip(_video.Clip.read(archive), arguments.output)
    sizes = {"input_bytes": arguments.input.stat().st_size}
    return report | sizes | {"device": device, "seconds": time.perf_counter() - start}


def compress(arguments: Namespace) -> Report:
    if arguments.tol is None and arguments.max_rank is None:
        raise ValueError("give --tol, --max-rank or both")
    if arguments.format == "auto" and arguments.tol is None:
        raise ValueError("--format auto keeps the smallest result that meets --tol, so give --tol")
    if arguments.tree is not None and arguments.format not in ("ht", "auto"):
        raise ValueError("--tree is for --format ht")
    if _video.is_video(arguments.input):
        return _compress_video(arguments)
    return _compress(_read_input(arguments), arguments.output, arguments)


def _array_writer(path: Path) -> Callable[[BinaryIO, Any], None]:
    if _video.is_video(path):
        raise ValueError(f"{path} names a video, but the result is an array")
    return np.savez if path.suffix == ".npz" else np.save


def _contents(archive: Archive) -> Result | _video.Clip:
    if holds_video(archive):
        return _video.Clip.read(archive)
    with checking(archive.path):
        return result_of(archive)


def decompress(arguments: Namespace) -> Report:
    refuse_same_file(arguments.input, arguments.output)
    device = chosen_device(arguments.device)
    with opened(arguments.input) as archive, replacing(arguments.output, overwrite=arguments.force) as file:
        result = _contents(archive)
        if isinstance(result, sparse.Model):
            raise ValueError(f"{arguments.input} is a sparse model; `tenfold predict` gives its entries")
        if isinstance(result, physics.UniformTree):
            raise ValueError(f"{arguments.input} is a uniform tree, which stands for no array")
        if isinstance(result, physics.GroundState):
            result = result.state
        start = time.perf_counter()
        if isinstance(result, _video.Clip):
            if arguments.slice is not ...:
                raise ValueError("--slice is for arrays; a video is rebuilt whole")
            _video.decompress(result, file, arguments.output.suffix.lower(), device)
            shape, dtype, seconds = result.shape, "uint8", time.perf_counter() - start
        else:
            save = _array_writer(arguments.output)
            dense = result.slice(arguments.slice, device=device, progress=sys.stderr.isatty())
            shape, dtype, seconds = dense.shape, str(dense.dtype), time.perf_counter() - start
            save(file, dense)
    size = arguments.output.stat().st_size
    return {"shape": shape, "dtype": dtype, "file_bytes": size, "device": device, "seconds": seconds}


def info(arguments: Namespace) -> Report:
    with opened(arguments.input) as archive:
        result = _contents(archive)
        if arguments.plot:
            refuse_same_file(arguments.input, arguments.plot)
            drawn = result.group(0) if isinstance(result, _video.Clip) else result
            with replacing(arguments.plot, overwrite=arguments.force) as file:
                if isinstance(drawn, sparse.Model):
                    plot_history(drawn, file, arguments.plot)
                elif isinstance(drawn, physics.GroundState | physics.UniformTree):
                    plot_convergence(drawn, file, arguments.plot)
                else:
                    plot_ranks(drawn.model if isinstance(drawn, tubal.Completion) else drawn, file, arguments.plot)
    return (
        _describe_clip(result, arguments.input)
        if isinstance(result, _video.Clip)
        else describe(result, arguments.input)
    )


def complete(arguments: Namespace) -> Report:
    save = _array_writer(arguments.output)
    array = _read_input(arguments)
    device = chosen_device(arguments.device)
    with replacing(arguments.output, overwrite=arguments.force) as file:
        start = time.perf_counter()
        options = {"max_iterations": arguments.max_iterations, "seed": arguments.seed, "progress": sys.stderr.isatty()}
        result = tubal.complete(array, rank=arguments.rank, device=device, **options)
        filled = result.full(device=device)
        seconds = time.perf_counter() - start
        save(file, filled)
    missing = float(np.isnan(result.observed).mean())
    return {"missing_share": missing, **_describe_fit(result), "device": device, "seconds": seconds}


def permute(arguments: Namespace) -> Report:
    save = _array_writer(arguments.output)
    with replacing(arguments.output, overwrite=arguments.force) as file:
        array = _read_input(arguments, mapped=False)
        start = time.perf_counter()
        array = permute_inplace(array, arguments.axes, device=arguments.device)
        seconds = time.perf_counter() - start
        save(file, array)
    size = arguments.output.stat().st_size
    return {
        "shape": array.shape,
        "dtype": str(array.dtype),
        "file_bytes": size,
        "device": arguments.device,
        "seconds": seconds,
    }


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
