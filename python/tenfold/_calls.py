"""The arguments that every computing function shares."""

import numbers
import operator
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias

from . import _core

Progress: TypeAlias = Callable[[float], object] | bool | None
"""True for a bar on long work, or a function that receives the share done."""


class ToleranceWarning(UserWarning):
    """`max_rank` prevented `tol`."""


def devices() -> list[str]:
    """The devices that can compute: ``["cpu"]``, or ``["cpu", "cuda:0", ...]``."""
    return _core.devices()


def release_workspace() -> None:
    """Returns to the driver the GPU workspace that is kept between calls."""
    _core.release_workspace()


def integer(caller: str, name: str, value: Any) -> int:
    """Checked, and clamped so that the library can say what is wrong with a huge one."""
    try:
        return max(-(2**62), min(operator.index(value), 2**62))
    except TypeError:
        raise TypeError(f"{caller}: {name} must be an integer, got {value!r}") from None


def number(caller: str, name: str, value: object) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{caller}: {name} must be a number, got {value!r}")
    return float(value)


def seed_of(caller: str, seed: int) -> int:
    integer(caller, "seed", seed)
    return int(seed) % 2**64


def truncation_options(caller: str, tol: float | None, max_rank: int | None, seed: int) -> _core.TruncationOptions:
    return _core.TruncationOptions(
        None if tol is None else number(caller, "tol", tol),
        None if max_rank is None else integer(caller, "max_rank", max_rank),
        seed_of(caller, seed),
    )


def integers(values: Any) -> list[int]:
    """One integer or several, as a list."""
    return list(map(operator.index, values)) if hasattr(values, "__iter__") else [operator.index(values)]


def warn_unmet(caller: str, tol: float | None, max_rank: int | None, error: float, depth: int = 1) -> None:
    """`depth` counts our own functions between this one and the user's call."""
    message = f"{caller}: max_rank={max_rank} prevents tol={tol}; the error is {error:.3g}"
    warnings.warn(message, ToleranceWarning, stacklevel=2 + depth)


def explained(error: BaseException) -> str:
    """An error as a user should read it."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def plain_context(
    device: object,
    stream: int | None,
    progress: Callable[[float], object] | None = None,
    memory_limit: int | None = None,
) -> _core.Context:
    """`stream` is the input's, so None means host input. For GPU input, "cuda" means the input's own GPU."""
    name = None if device is None or (str(device) == "cuda" and stream is not None) else str(device)
    where = _core.Context(name, stream or 0, progress)
    if memory_limit is not None:
        where.memory_limit = byte_count(memory_limit)
    return where


def byte_count(memory_limit: object) -> int:
    if not isinstance(memory_limit, numbers.Real) or isinstance(memory_limit, bool):
        raise TypeError(f"memory_limit must be a number of bytes, got {memory_limit!r}")
    if not float(memory_limit) >= 1:
        raise ValueError(f"memory_limit must be a positive number of bytes, got {memory_limit}")
    return int(min(float(memory_limit), 2.0**59))


@contextmanager
def reporter(progress: Progress) -> Iterator[Callable[[float], object] | None]:
    """What to tell the share done, if anything."""
    if progress is True:
        from tqdm import tqdm

        with tqdm(total=1.0, delay=0.5, leave=False, bar_format="{percentage:3.0f}%|{bar}| {elapsed}") as bar:
            yield lambda share: bar.update(share - bar.n)
    elif not progress or callable(progress):
        yield progress or None
    else:
        raise TypeError(f"progress must be True, False or a function, got {progress!r}")


class context:
    """`plain_context`, for a call that may show a progress bar. A generator would take longer than a small call."""

    def __init__(
        self, device: object, stream: int | None, progress: Progress = None, memory_limit: int | None = None
    ) -> None:
        self._device, self._stream, self._memory_limit = device, stream, memory_limit
        self._reporter = None if progress is None else reporter(progress)

    def __enter__(self) -> _core.Context:
        if self._reporter is None:
            return plain_context(self._device, self._stream, None, self._memory_limit)
        with ExitStack() as stack:
            where = plain_context(self._device, self._stream, stack.enter_context(self._reporter), self._memory_limit)
            stack.pop_all()
        return where

    def __exit__(self, *failure: Any) -> None:
        if self._reporter is not None:
            self._reporter.__exit__(*failure)
