"""Chooses the modes in which a dense weight is best decomposed."""

import itertools
import math
import warnings
from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import torch
from torch import Tensor

from .._calls import ToleranceWarning, truncation_options
from .._network import Network

Modes: TypeAlias = tuple[int, ...]
Shapes: TypeAlias = tuple[Modes, Modes]
"""Of the input, and of the output."""


def check_limits(caller: str, tol: float | None, max_rank: int | None, seed: int) -> None:
    truncation_options(caller, tol, max_rank, seed)
    if tol is None and max_rank is None:
        raise ValueError(f"{caller}: give tol, max_rank or both")


@cache
def _factors(size: int, order: int) -> Modes:
    """The rising factors whose largest is least."""
    if order == 1:
        return (size,)
    divisors = [first for first in range(1, math.floor(size ** (1 / order) + 1e-9) + 1) if size % first == 0]
    choices = [tuple(sorted((first, *_factors(size // first, order - 1)))) for first in divisors]
    return min(choices, key=lambda modes: modes[::-1])


def _even_modes(features: int, order: int) -> Modes:
    """Extents within a factor of four of each other, with as little padding as that allows."""
    paddings = (_factors(size, order) for size in itertools.count(features))
    return next(modes for modes in paddings if modes[-1] <= 4 * modes[0])


def candidate_shapes(in_features: int, out_features: int) -> list[Shapes]:
    """Those worth trying. The first make a plain low-rank matrix."""
    orders = [order for order in (2, 3, 4) if 4**order <= max(in_features, out_features)]
    even = [(_even_modes(in_features, order), _even_modes(out_features, order)) for order in orders]
    return [((in_features, 1), (1, out_features)), *even]


def _budget(caller: str, tol: float | None, dtype: torch.dtype, order: int) -> float | None:
    """What is left of `tol` if the cores will be rounded to half precision, each by some 0.2 epsilons."""
    if tol is None or dtype.itemsize >= 4:
        return tol
    rounding = torch.finfo(dtype).eps * math.sqrt(order / 2)
    if not tol > rounding:
        raise ValueError(f"{caller}: tol must be above {rounding:.2g} in {dtype}, got {tol}")
    return math.sqrt(tol**2 - rounding**2)


def _paired(weight: Tensor, in_shape: Modes, out_shape: Modes) -> Tensor:
    """Padded with zeros, with one mode for each pair of digits."""
    padding = 0, math.prod(in_shape) - weight.shape[1], 0, math.prod(out_shape) - weight.shape[0]
    digits = torch.nn.functional.pad(weight, padding).reshape(out_shape + in_shape)
    order = len(in_shape)
    pairs = digits.permute([axis for mode in range(order) for axis in (mode, order + mode)])
    return pairs.reshape([math.prod(pair) for pair in zip(in_shape, out_shape, strict=True)])


def best_decomposition(
    caller: str, decompose: Callable[..., Network], weight: Tensor, candidates: list[Shapes], tol: float | None
) -> tuple[Network, Shapes]:
    """The smallest of those that meet `tol`, or else of those with the least error."""
    budget = _budget(caller, tol, weight.dtype, max(len(in_shape) for in_shape, _ in candidates))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ToleranceWarning)
        tried = [(decompose(_paired(weight, *shapes), budget), shapes) for shapes in candidates]
    least = min(network.error for network, _ in tried)
    rounding = 20 * torch.finfo(tried[0][0].cores[0].dtype).eps
    fitting = [each for each in tried if tol is not None and each[0].tol_met]
    fitting = fitting or [each for each in tried if each[0].error <= 1.001 * least + rounding]
    return min(fitting, key=lambda each: sum(core.numel() for core in each[0].cores))
