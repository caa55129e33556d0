"""Ground states of quantum lattice models: DMRG, and uniform tree networks."""

from ._dmrg import ConvergenceWarning, GroundState, Sweep, dmrg
from ._hamiltonian import Hamiltonian, heisenberg, ising, xxz
from ._measure import correlation, energy, entropy, expectation, variance
from ._tree import UniformTree, uniform_ttn

__all__ = [
    "ConvergenceWarning",
    "GroundState",
    "Hamiltonian",
    "Sweep",
    "UniformTree",
    "correlation",
    "dmrg",
    "energy",
    "entropy",
    "expectation",
    "heisenberg",
    "ising",
    "uniform_ttn",
    "variance",
    "xxz",
]
