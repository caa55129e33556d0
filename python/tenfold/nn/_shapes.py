"""Splits feature counts into modes."""

import itertools
import math
from functools import cache
from typing import TypeAlias

Modes: TypeAlias = tuple[int, ...]


@cache
def _factors(size: int, order: int) -> Modes:
    """The rising factors whose largest is least."""
    if order == 1:
        return (size,)
    divisors = [first for first in range(1, math.floor(size ** (1 / order) + 1e-9) + 1) if size % first == 0]
    choices = [tuple(sorted((first, *_factors(size // first, order - 1)))) for first in divisors]
    return min(choices, key=lambda modes: modes[::-1])


def even_modes(features: int, order: int) -> Modes:
    """Extents within a factor of four of each other, with as little padding as that allows."""
    paddings = (_factors(size, order) for size in itertools.count(features))
    return next(modes for modes in paddings if modes[-1] <= 4 * modes[0])


def candidate_shapes(in_features: int, out_features: int) -> list[tuple[Modes, Modes]]:
    """Input and output modes worth trying. The first pair makes a plain low-rank matrix."""
    orders = [order for order in (2, 3, 4) if 4**order <= max(in_features, out_features)]
    even = [(even_modes(in_features, order), even_modes(out_features, order)) for order in orders]
    return [((in_features, 1), (1, out_features)), *even]
