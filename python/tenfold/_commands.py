"""What the commands share, and those that need no file of their own. Each returns its report."""

import math
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from . import _video, ht, physics, sparse, tubal
from ._calls import devices
from ._disk import Archive, read_array, replacing, split_source
from ._files import Result, checking, format_of, holds_video, opened, result_of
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


def read_input(arguments: Namespace, *, lazy: bool = False, memory_limit: int | None = None) -> Any:
    source, key = split_source(arguments.input)
    if key and arguments.key:
        raise ValueError(f"the array is named twice, as '{key}' and by --key")
    refuse_same_file(source, arguments.output)
    return read_array(source, key or arguments.key, lazy=lazy, memory_limit=memory_limit)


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


def describe_clip(clip: _video.Clip, path: Path) -> Report:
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


def refuse_video(path: Path) -> None:
    if _video.is_video(path):
        raise ValueError(f"{path} names a video, but the result is an array")


def _array_writer(path: Path) -> Callable[[BinaryIO, Any], None]:
    refuse_video(path)
    return np.savez if path.suffix == ".npz" else np.save


def contents_of(archive: Archive) -> Result | _video.Clip:
    if holds_video(archive):
        return _video.Clip.read(archive)
    with checking(archive.path):
        return result_of(archive)


def info(arguments: Namespace) -> Report:
    with opened(arguments.input) as archive:
        result = contents_of(archive)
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
        describe_clip(result, arguments.input) if isinstance(result, _video.Clip) else describe(result, arguments.input)
    )


def complete(arguments: Namespace) -> Report:
    save = _array_writer(arguments.output)
    array = read_input(arguments)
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
        array = read_input(arguments)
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
