"""Sums of terms, and the named models."""

import math
import numbers
import re
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .. import _core
from .._arrays import Array, library_of
from .._calls import integer, integers
from .._tt_matrix import TTMatrix

Site: TypeAlias = str | int
"""A spin, such as "spin-1/2" or "spin-1", or a number of states."""

Operator: TypeAlias = str | Array
"""Sx, Sy, Sz, Sp, Sm, I, Pauli's X, Y or Z; or a square matrix."""


def _extent(site: Site) -> int:
    if not isinstance(site, str):
        return integer("Hamiltonian", "a site's number of states", site)
    spin = re.fullmatch(r"spin-(\d{1,6})(/2)?", site)
    if spin is None:
        raise ValueError(f"a site is 'spin-1/2', 'spin-1', 'spin-3/2' and so on, or a number of states; got {site!r}")
    return int(spin[1]) * (1 if spin[2] else 2) + 1


def local_operator(operator: Operator) -> str | list[complex]:
    """As the library takes it."""
    if isinstance(operator, str):
        return operator
    matrix = library_of(operator).to_numpy(operator)
    if matrix.dtype.kind not in "biufc" or matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"an operator is a name or a square matrix of numbers, got {matrix.dtype} of shape {matrix.shape}"
        )
    return list(matrix.astype(complex).ravel().tolist())


def _placed(factor: Any) -> tuple[str | list[complex], int]:
    if not isinstance(factor, tuple | list) or len(factor) != 2 or not isinstance(factor[1], numbers.Integral):
        raise TypeError("each factor is an operator and an integer site, such as ('Sz', 0)")
    return local_operator(factor[0]), integer("Hamiltonian", "a site", factor[1])


class Hamiltonian:
    """A sum of products of operators on single sites.

    Args:
        sites: How many there are.
        site: What each is, or a list with one for each. State 0 has the highest Sz.

    Example:
        >>> ham = Hamiltonian(10, site="spin-1/2")
        >>> for i in range(9):
        ...     for name in ("Sx", "Sy", "Sz"):
        ...         ham.add(1.0, (name, i), (name, i + 1))
        >>> max(ham.to_tt_matrix().ranks)
        5
    """

    def __init__(self, sites: int, site: Site | Sequence[Site] = "spin-1/2") -> None:
        count = integer("Hamiltonian", "sites", sites)
        if isinstance(site, str) or not isinstance(site, Iterable):
            self._handle = _core.Hamiltonian(count, _extent(site))
        elif len(site) == count:
            self._handle = _core.Hamiltonian([_extent(one) for one in site])
        else:
            raise ValueError(f"Hamiltonian: there are {count} sites, but site lists {len(site)}")

    @classmethod
    def _adopt(cls, handle: _core.Hamiltonian) -> "Hamiltonian":
        self = cls.__new__(cls)
        self._handle = handle
        return self

    def add(self, coefficient: complex, *factors: tuple[Operator, int]) -> None:
        """Adds a term. Factors may be on any sites; those on one site are multiplied in the order given."""
        try:
            if not isinstance(coefficient, numbers.Complex):
                raise TypeError("the coefficient must be a number")
            placed = [_placed(factor) for factor in factors]
        except (TypeError, ValueError) as error:
            raise type(error)(f"Hamiltonian: in the term {(coefficient, *factors)!r}, {error}") from None
        self._handle.add(complex(coefficient), placed)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of states of each site."""
        return tuple(self._handle.extents)

    def copy(self) -> "Hamiltonian":
        return self._adopt(self._handle.copy())

    def to_tt_matrix(self) -> TTMatrix:
        """The compiled operator, as NumPy cores. Site 0 is the slowest digit."""
        return TTMatrix._adopt(self._handle.to_tt_matrix(), library_of(None))

    def _arrays(self) -> dict[str, Any]:
        """The terms, as docs/files.md describes them."""
        terms = self._handle.terms()
        factors = [(number, *factor) for number, (_, placed) in enumerate(terms) for factor in placed]
        matrices = self._handle.matrices
        return {
            "coefficients": np.array([coefficient for coefficient, _ in terms], complex),
            "factors": np.array(factors, np.int64).reshape(-1, 3),
            "matrix_sides": np.array([math.isqrt(len(matrix)) for matrix in matrices], np.int64),
            "matrices": np.array([entry for matrix in matrices for entry in matrix], complex),
        }

    @classmethod
    def _from_arrays(cls, shape: Sequence[int], arrays: Any) -> "Hamiltonian":
        self = cls(len(shape), shape)
        matrices = [part.tolist() for part in np.split(arrays["matrices"], np.cumsum(arrays["matrix_sides"] ** 2)[:-1])]
        coefficients = arrays["coefficients"].tolist()
        placed: list[list[tuple[str | list[complex], int]]] = [[] for _ in coefficients]
        for term, matrix, site in arrays["factors"].tolist():
            placed[term].append((matrices[matrix], site))
        for coefficient, factors in zip(coefficients, placed, strict=True):
            self._handle.add(coefficient, factors)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_arrays, (self.shape, self._arrays())

    def __repr__(self) -> str:
        return f"Hamiltonian(sites={len(self.shape)}, terms={self._handle.term_count})"


def handle_of(caller: str, ham: Hamiltonian) -> _core.Hamiltonian:
    """A copy, which no other thread can add to while the library reads it."""
    if not isinstance(ham, Hamiltonian):
        raise TypeError(f"{caller}: the first argument must be a Hamiltonian, got {type(ham).__name__}")
    return ham._handle.copy()


def _lattice(sites: int | Sequence[int], periodic: bool | Sequence[bool]) -> _core.Lattice:
    sides = integers(sites)
    wraps = list(periodic) if isinstance(periodic, Iterable) else [periodic] * len(sides)
    if len(sides) not in (1, 2) or len(wraps) != len(sides):
        raise ValueError(f"a lattice has one or two sides, each periodic or not; got {sites} and periodic={periodic}")
    return _core.Lattice(sides[0], (*sides, 1)[1], bool(wraps[0]), bool((*wraps, False)[1]))


def xxz(
    sites: int | Sequence[int],
    anisotropy: float,
    *,
    coupling: float = 1.0,
    field: float = 0.0,
    site: Site = "spin-1/2",
    periodic: bool | Sequence[bool] = False,
) -> Hamiltonian:
    """``coupling * sum(Sx Sx + Sy Sy + anisotropy * Sz Sz) - field * sum(Sz)``, over nearest neighbours.

    Args:
        sites: The length of a chain, or the length and width of a lattice, whose site (x, y) is ``x * width + y``.
        periodic: For all sides, or for each. A cylinder is ``(False, True)``. A side of 2 has one bond either way.
    """
    return Hamiltonian._adopt(_core.xxz(_lattice(sites, periodic), anisotropy, coupling, field, _extent(site)))


def heisenberg(
    sites: int | Sequence[int],
    *,
    coupling: float = 1.0,
    field: float = 0.0,
    site: Site = "spin-1/2",
    periodic: bool | Sequence[bool] = False,
) -> Hamiltonian:
    """`xxz` with an anisotropy of 1."""
    return xxz(sites, 1.0, coupling=coupling, field=field, site=site, periodic=periodic)


def ising(
    sites: int | Sequence[int], *, coupling: float = 1.0, field: float = 1.0, periodic: bool | Sequence[bool] = False
) -> Hamiltonian:
    """``-coupling * sum(Z Z) - field * sum(X)`` with Pauli matrices, on a lattice as in `xxz`."""
    return Hamiltonian._adopt(_core.ising(_lattice(sites, periodic), coupling, field))
