import numpy as np
import pytest
from exact import PAULI
from reference import gaussian
from tenfold import physics
from tenfold.physics import uniform_ttn

ISING = -np.kron(PAULI["Z"], PAULI["Z"]) - np.kron(PAULI["X"], np.eye(2))


def state_of(tree):
    """The dense state, with a mode for each site."""
    state = np.ones(1)
    for w in tree.isometries[::-1]:
        for _ in range(state.ndim):
            state = np.tensordot(state, w, (0, 2))
    return state


def on_ring(matrix, state):
    """The sum over all neighbours of the matrix, applied to the state."""
    total = 0
    for site in range(state.ndim):
        pair = site, (site + 1) % state.ndim
        moved = np.moveaxis(state, pair, (0, 1))
        total = total + np.moveaxis((matrix @ moved.reshape(len(matrix), -1)).reshape(moved.shape), (0, 1), pair)
    return total


def hermitian(rng, extent, dtype):
    matrix = gaussian(rng, (extent**2, extent**2), dtype)
    return matrix + matrix.conj().T


@pytest.mark.parametrize("seed", [0, 1])
def test_the_critical_ising_ring(device, seed):
    tree = uniform_ttn(ISING, layers=13, max_rank=16, device=device, seed=seed)
    assert tree.converged and tree.ranks == (4, *[16] * 11)
    assert 0 < tree.energy_per_site + 4 / np.pi < 1e-5
    assert tree.expectation("X") == pytest.approx(2 / np.pi, abs=5e-3)


@pytest.mark.parametrize(("extent", "layers", "rank"), [(2, 1, 1), (2, 3, 1), (2, 4, 3), (2, 4, 7), (3, 3, 5)])
def test_reports_are_those_of_the_dense_state(device, dtype, rng, extent, layers, rank):
    matrix = hermitian(rng, extent, dtype)
    tree = uniform_ttn(matrix, layers, rank, sweeps=30, device=device)
    state = state_of(tree)
    assert np.linalg.norm(state) == pytest.approx(1, abs=1e-13) and len(tree.history) == 30
    assert tree.energy_per_site == pytest.approx(np.vdot(state, on_ring(matrix, state)).real / state.ndim, abs=1e-12)
    one, two = gaussian(rng, (extent, extent), complex), gaussian(rng, matrix.shape, complex)
    for operator, as_pair in ((one, np.kron(one, np.eye(extent))), (two, two)):
        assert tree.expectation(operator) == pytest.approx(
            np.vdot(state, on_ring(as_pair, state)) / state.ndim, abs=1e-12
        )


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_with_room_for_every_state_it_is_exact(device, dtype, rng, scale):
    matrix = hermitian(rng, 2, dtype)
    whole = np.stack([on_ring(matrix, unit.reshape([2] * 8)).ravel() for unit in np.eye(256)])
    tree = uniform_ttn(scale * matrix, layers=3, max_rank=16, device=device)
    assert tree.energy_per_site / scale == pytest.approx(np.linalg.eigvalsh(whole)[0] / 8, abs=1e-7)


@pytest.mark.parametrize(
    ("matrix", "energy"),
    [
        (np.zeros((4, 4)), 0),
        (np.eye(4), 1),
        (-np.kron(PAULI["Z"], np.eye(2)), -1),
        (-np.kron(PAULI["Z"], PAULI["Z"]), -1),
        (np.kron(PAULI["Z"], PAULI["Z"]), -1),
    ],
)
@pytest.mark.parametrize("layers", [6, 40])
def test_product_states(device, matrix, energy, layers):
    assert energy <= uniform_ttn(matrix, layers, 6, device=device).energy_per_site < energy + 1e-8


def test_an_unfinished_run_says_so():
    with pytest.warns(physics.ConvergenceWarning):
        assert not uniform_ttn(ISING, 8, 8, max_sweeps=25).converged


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.triu(ISING), 4, 4), "not Hermitian"),
        ((np.eye(3), 4, 4), "shape"),
        ((np.ones((2, 2, 2, 2)), 4, 4), "shape"),
        ((ISING * np.nan, 4, 4), "NaN"),
        ((ISING, 0, 4), "layers"),
        ((ISING, 4, 0), "max_rank"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        uniform_ttn(*arguments)
    with pytest.raises(MemoryError):
        uniform_ttn(ISING, 20, 10**5)
