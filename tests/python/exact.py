"""Spin operators and their sums as plain matrices, for exact diagonalisation."""

from functools import reduce

import numpy as np
from reference import gaussian
from tenfold.physics import Hamiltonian

PAULI = {"X": np.array([[0, 1], [1, 0]]), "Y": np.array([[0, -1j], [1j, 0]]), "Z": np.diag([1, -1])}


def named(name, extent):
    if not isinstance(name, str):
        return name
    spin = (extent - 1) / 2
    m = spin - np.arange(extent)
    up = np.diag(np.sqrt(spin * (spin + 1) - m[1:] * (m[1:] + 1)), 1)
    spins = {"Sp": up, "Sm": up.T, "Sx": (up + up.T) / 2, "Sy": (up - up.T) / 2j, "Sz": np.diag(m), "I": np.eye(extent)}
    return (spins | PAULI)[name]


def dense(shape, terms):
    total = 0
    for coefficient, *factors in terms:
        matrices = [np.eye(extent) for extent in shape]
        for name, site in factors:
            matrices[site] = matrices[site] @ named(name, shape[site])
        halves = matrices[: len(shape) // 2], matrices[len(shape) // 2 :]
        total = total + np.kron(
            *(reduce(np.kron, half, np.eye(1) * weight) for half, weight in zip(halves, (coefficient, 1), strict=True))
        )
    return total


def summed(shape, terms):
    ham = Hamiltonian(len(shape), site=shape)
    for term in terms:
        ham.add(*term)
    return ham


def random_terms(rng, shape, count, dtype=np.complex128):
    """Products of up to three random matrices on any sites, each with its adjoint."""
    terms = []
    for _ in range(count):
        sites = rng.choice(len(shape), rng.integers(1, min(3, len(shape)) + 1), replace=False)
        coefficient = gaussian(rng, (), dtype).item()
        factors = [(gaussian(rng, (shape[site],) * 2, dtype) / shape[site], int(site)) for site in sites]
        terms += [(coefficient, *factors), (np.conj(coefficient), *[(a.conj().T, site) for a, site in factors])]
    return terms


def pauli_terms(rng, sites, count, names="XYZ"):
    """Couplings of two or three Pauli matrices, at any range, which leave many symmetries and local minima."""
    return [
        (
            rng.normal(),
            *[
                (str(rng.choice(list(names))), int(site))
                for site in rng.choice(sites, rng.integers(2, 4), replace=False)
            ],
        )
        for _ in range(count)
    ]
