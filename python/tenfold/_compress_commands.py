"""The commands that compress arrays and videos, and rebuild them."""

import errno
import math
import shutil
import sys
import tempfile
import time
import warnings
from argparse import Namespace
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from . import _video, ht, physics, sparse, tt, tubal, tucker
from ._arrays import library_of
from ._calls import ToleranceWarning, devices, warn_unmet
from ._commands import (
    Report,
    chosen_device,
    contents_of,
    describe,
    describe_clip,
    read_input,
    refuse_same_file,
    refuse_video,
)
from ._disk import check_writable, replacing, write_pieces
from ._files import Model, load, opened, write
from ._indexing import resolve
from ._shards import Shards, launched, together
from ._streaming import is_large


def _options(arguments: Namespace, device: str) -> dict[str, Any]:
    return {
        "device": device,
        "seed": arguments.seed,
        "progress": sys.stderr.isatty(),
        "memory_limit": arguments.memory_limit,
    }


def _decompose(array: Any, device: str, arguments: Namespace, shards: Shards | None) -> Model:
    methods: dict[str, Callable[..., Model]] = {
        "tt": tt.decompose,
        "ht": partial(ht.decompose, tree=arguments.tree),
        "tucker": tucker.decompose,
    }
    limits = arguments.tol, arguments.max_rank
    options = _options(arguments, device)
    if shards:
        options |= {"comm": shards.comm, "shard_mode": None}
    if arguments.format != "auto":
        return (methods | {"tubal": tubal.compress})[arguments.format or "tt"](array, *limits, **options)

    if not (is_large(array) or arguments.memory_limit or shards):
        array = np.asarray(library_of(array).prepare(array), order="C")  # once, for all the formats
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ToleranceWarning)
        results = (method(array, *limits, **options) for method in methods.values())
        best = min(results, key=lambda result: (0, -result.compression) if result.tol_met else (1, result.error))
    if not best.tol_met:
        warn_unmet("compress", *limits, best.error)
    return best


def _compress(array: Any, target: Path, arguments: Namespace, shards: Shards | None = None) -> Report | None:
    """Only the first shard writes, and reports."""
    writes = shards is None or shards.own == 0
    with together(shards):
        if writes:
            check_writable(target, arguments.force)
        device = chosen_device(arguments.device)
        if shards and arguments.device in (None, "cuda") and len(devices()) > 1:
            device = shards.own_gpu()
    start = time.perf_counter()
    with warnings.catch_warnings():
        if not writes:
            warnings.simplefilter("ignore", ToleranceWarning)
        result = _decompose(array, device, arguments, shards)
    seconds = time.perf_counter() - start
    with together(shards):
        if writes:
            with replacing(target, overwrite=arguments.force) as file:
                write(file, result)
    if not writes:
        return None
    report = describe(result, target) | {"input_bytes": array.nbytes, "device": device, "seconds": seconds}
    if result.usage and (result.usage.reads or shards):
        report |= result.usage._asdict()
    return report | ({"shards": shards.count} if shards else {})


def _compress_video(arguments: Namespace) -> Report:
    if arguments.format not in (None, "tubal"):
        raise ValueError("a video needs --format tubal")
    refuse_same_file(arguments.input, arguments.output)
    device = chosen_device(arguments.device)
    compress_group = partial(tubal.compress, max_rank=arguments.max_rank, **_options(arguments, device))
    start = time.perf_counter()
    with replacing(arguments.output, overwrite=arguments.force) as file:
        _video.compress(arguments.input, file, arguments.tol, compress_group)
    with opened(arguments.output) as archive:
        report = describe_clip(_video.Clip.read(archive), arguments.output)
    sizes = {"input_bytes": arguments.input.stat().st_size}
    return report | sizes | {"device": device, "seconds": time.perf_counter() - start}


def _check_shared(arguments: Namespace, shards: Shards) -> None:
    """Jobs that differ were meant to run alone, and must not be mixed into one result."""
    jobs = shards.gathered(f"{arguments.input} {arguments.output} --format {arguments.format} --key {arguments.key}")
    for shard, job in enumerate(jobs):
        if job != jobs[0]:
            raise ValueError(
                f"the shards disagree: '{jobs[0]}' on shard 0, but '{job}' on shard {shard}; "
                "pass --alone to run separate jobs"
            )
    if arguments.format == "tubal" or _video.is_video(arguments.input):
        raise ValueError("only tt, ht and tucker can be shared among processes")


def compress(arguments: Namespace) -> Report | None:
    with nullcontext() if arguments.alone else launched() as shards:
        if shards:
            _check_shared(arguments, shards)
        with together(shards):
            if arguments.tol is None and arguments.max_rank is None:
                raise ValueError("give --tol, --max-rank or both")
            if arguments.format == "auto" and arguments.tol is None:
                raise ValueError("--format auto keeps the smallest result that meets --tol, so give --tol")
            if arguments.tree is not None and arguments.format not in ("ht", "auto"):
                raise ValueError("--tree is for --format ht")
            if _video.is_video(arguments.input):
                return _compress_video(arguments)
            array = read_input(arguments, lazy=True, memory_limit=arguments.memory_limit)
        return _compress(array, arguments.output, arguments, shards)


def decompress(arguments: Namespace) -> Report:
    refuse_same_file(arguments.input, arguments.output)
    device, progress = chosen_device(arguments.device), sys.stderr.isatty()
    with opened(arguments.input) as archive, replacing(arguments.output, overwrite=arguments.force) as file:
        result = contents_of(archive)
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
            shape, dtype = result.shape, np.dtype(np.uint8)
        else:
            refuse_video(arguments.output)
            shape = tuple(resolve(arguments.slice, result.shape)[1])
            if isinstance(result, tubal.Completion):
                dtype, pieces = (
                    result.model.dtype,
                    iter([result.slice(arguments.slice, device=device, progress=progress)]),
                )
            else:
                dtype = result.dtype
                pieces = (
                    piece for _, piece in result._pieces(arguments.slice, device, progress, arguments.memory_limit)
                )
            _require_disk(arguments.output, math.prod(shape) * dtype.itemsize)
            write_pieces(file, shape, dtype, pieces, zipped=arguments.output.suffix == ".npz")
        seconds = time.perf_counter() - start
    size = arguments.output.stat().st_size
    return {"shape": shape, "dtype": str(dtype), "file_bytes": size, "device": device, "seconds": seconds}


def _require_disk(path: Path, size: int) -> None:
    """A small file can stand for an array that would fill any disk, slowly."""
    if size > (free := shutil.disk_usage(path.resolve().parent).free):
        raise OSError(errno.ENOSPC, f"the array needs {size} bytes, but the disk has {free} free", str(path))


def demo(arguments: Namespace) -> Report:
    """Compresses a damped spherical wave to a temporary file, reads it back, and measures the true error."""
    axis = np.linspace(-1, 1, 256, dtype=np.float32)
    x, y, z = np.meshgrid(axis, axis + 0.3, axis - 0.2, indexing="ij", sparse=True)
    radius = np.sqrt(x * x + y * y + z * z)
    wave = np.cos(20 * radius) / (1 + 4 * radius)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "wave.npz")
        report = _compress(wave, path, arguments) or {}
        difference = load(path).full(device=report["device"]) - wave
    lost, whole = (np.square(array).sum(dtype=np.float64) for array in (difference, wave))
    return {
        "input": "a damped spherical wave",
        "tol": arguments.tol,
        **report,
        "measured_error": float(np.sqrt(lost / whole)),
    }
