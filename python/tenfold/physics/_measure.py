"""Measurements on a state that is a tensor train, of any norm. Results are on the host, in double precision."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from .. import _core
from .._arrays import Array
from .._calls import integers
from .._train import TensorTrain
from ._hamiltonian import Hamiltonian, Operator, handle_of, local_operator

Sites: TypeAlias = int | Sequence[int] | None


def train_of(caller: str, state: Any) -> TensorTrain:
    """A state, or that of a result of `dmrg`."""
    train = getattr(state, "state", state)
    if not isinstance(train, TensorTrain):
        raise TypeError(f"{caller}: a state must be a TensorTrain, got {type(state).__name__}")
    return train


def real_if_close(values: Array) -> Array:
    """Drops imaginary parts if they are all rounding error."""
    negligible = np.abs(values.imag) <= 1e-12 * max(1e-2, np.abs(values).max(initial=0))
    return values.real if negligible.all() else values


def _chosen(sites: Sites, train: TensorTrain) -> tuple[list[int], tuple[int, ...]]:
    """The sites as a list, and the modes that they give a result."""
    chosen = list(range(len(train.shape))) if sites is None else integers(sites)
    return chosen, () if sites is not None and np.ndim(sites) == 0 else (len(chosen),)


def energy(ham: Hamiltonian, state: TensorTrain, *, device: str | None = None) -> float:
    """The expectation of a Hermitian sum."""
    train = train_of("energy", state)
    with train._context(device) as where:
        return _core.energy(handle_of("energy", ham), train._handle, where)


def variance(ham: Hamiltonian, state: TensorTrain, *, device: str | None = None) -> float:
    """``<H^2> - <H>^2``, which is 0 for an eigenstate."""
    train = train_of("variance", state)
    with train._context(device) as where:
        return _core.variance(handle_of("variance", ham), train._handle, where)


def expectation(state: TensorTrain, operator: Operator, sites: Sites = None, *, device: str | None = None) -> Array:
    """The operator's value on each of `sites`, by default all. It is complex only if it must be."""
    train = train_of("expectation", state)
    chosen, shape = _chosen(sites, train)
    with train._context(device) as where:
        values = _core.expectation(train._handle, local_operator(operator), chosen, where)
    return real_if_close(np.array(values, complex)).reshape(shape)[()]


def correlation(
    state: TensorTrain,
    a: Operator,
    b: Operator,
    rows: Sites = None,
    columns: Sites = None,
    *,
    device: str | None = None,
) -> Array:
    """The matrix of ``<a_i b_j>``, for sites i in `rows` and j in `columns`. One row costs a single pass."""
    train = train_of("correlation", state)
    (left, height), (right, width) = _chosen(rows, train), _chosen(columns, train)
    with train._context(device) as where:
        values = _core.correlation(train._handle, local_operator(a), local_operator(b), left, right, where)
    return real_if_close(np.array(values, complex)).reshape(height + width)[()]


def entropy(state: TensorTrain, *, device: str | None = None) -> Array:
    """The von Neumann entropy at each bond, with natural logarithms."""
    train = train_of("entropy", state)
    with train._context(device) as where:
        return np.array(_core.entropy(train._handle, where))
