import itertools

import numpy as np
import pytest
from exact import dense, named, pauli_terms, random_terms, summed
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import gaussian
from tenfold import physics
from tenfold.physics import dmrg
from tenfold.tt import TensorTrain


def product_state(states):
    return TensorTrain(np.eye(2)[state].reshape(1, 2, 1) for state in states)


def random_state(rng, shape, rank, dtype):
    ranks = [1, *[rank] * (len(shape) - 1), 1]
    return TensorTrain(gaussian(rng, (ranks[i], n, ranks[i + 1]), dtype) for i, n in enumerate(shape))


def vector_of(state):
    vector = np.asarray(state).ravel().astype(complex)
    return vector / np.linalg.norm(vector)


def xx_chain(sites):
    return summed([2] * sites, [(1, (name, i), (name, i + 1)) for i in range(sites - 1) for name in "XY"])


KNOWN = {
    "heisenberg 2": (lambda: physics.heisenberg(2), 4, -0.75, 1e-14),
    "heisenberg 10": (lambda: physics.heisenberg(10), 32, -4.2580352072829, 1e-12),
    "heisenberg 20": (lambda: physics.heisenberg(20), 128, -8.682473334399, 1e-11),
    "ising 60": (lambda: physics.ising(60), 64, 1 - 1 / np.sin(np.pi / 242), 1e-10),
    "xx 30": (lambda: xx_chain(30), 100, np.minimum(4 * np.cos(np.pi * np.arange(1, 31) / 31), 0).sum(), 1e-9),
}

LARGE = {
    "heisenberg 100": (lambda: physics.heisenberg(100), 256, -44.127739893, 1e-8),
    "heisenberg 4x4": (lambda: physics.heisenberg((4, 4), periodic=True), 256, -11.228483208429, 1e-11),
    "spin-1 100": (lambda: physics.heisenberg(100, site="spin-1"), 400, -138.9400861665, 1e-9),
}


@pytest.mark.parametrize("sites", [1, 2])
@pytest.mark.parametrize("name", KNOWN)
def test_known_energies(name, sites, device):
    ham, rank, energy, tolerance = KNOWN[name]
    result = dmrg(ham(), rank, sites=sites, device=device)
    assert result.converged and result.state.dtype == np.float64 and max(result.state.ranks) <= rank
    assert result.energy == pytest.approx(energy, abs=tolerance)
    assert result.variance < 100 * tolerance


@pytest.mark.parametrize("name", LARGE)
def test_known_energies_of_large_systems(name, device):
    if device == "cpu" and name.startswith("spin-1"):
        pytest.skip("takes minutes on a CPU")
    ham, rank, energy, tolerance = LARGE[name]
    assert dmrg(ham(), rank, device=device).energy == pytest.approx(energy, abs=tolerance)


@settings(max_examples=25)
@given(
    st.lists(st.integers(1, 3), min_size=1, max_size=6),
    st.sampled_from([np.float64, np.complex128]),
    st.integers(1, 2),
    st.integers(0, 999),
)
def test_random_sums_match_exact_diagonalisation(device, shape, dtype, sites, seed):
    terms = random_terms(np.random.default_rng(seed), shape, 2 * len(shape), dtype)
    matrix = dense(shape, terms)
    result = dmrg(summed(shape, terms), 27, sites=sites, device=device, seed=seed)
    vector = vector_of(result.state)
    assert result.energy == pytest.approx(np.linalg.eigvalsh(matrix)[0], abs=1e-9)
    assert result.energy == pytest.approx((vector.conj() @ matrix @ vector).real, abs=1e-12)
    assert result.state.norm() == pytest.approx(1, abs=1e-13)


@pytest.mark.parametrize(
    ("sites", "names", "seed"), [(12, "Z", 0), (12, "Z", 1), (11, "XZ", 2), (10, "XYZ", 3), (10, "XY", 4)]
)
def test_frustrated_couplings_at_any_range(device, sites, names, seed):
    terms = pauli_terms(np.random.default_rng(seed), sites, 2 * sites, names)
    matrix = dense([2] * sites, terms)
    lowest = np.diag(matrix).min() if names == "Z" else np.linalg.eigvalsh(matrix)[0]
    assert dmrg(summed([2] * sites, terms), 64, device=device).energy == pytest.approx(lowest, abs=1e-8)


@pytest.mark.parametrize("sites", [1, 2])
@pytest.mark.parametrize("rank", [1, 2, 16])
@pytest.mark.parametrize("start", [[0, 1] * 5, [0] * 5 + [1] * 5])
def test_it_escapes_an_eigenstate(device, sites, rank, start):
    result = dmrg(physics.ising(10, field=0), rank, initial=product_state(start), sites=sites, device=device)
    assert result.energy == pytest.approx(-9, abs=1e-12) and max(result.state.ranks) <= rank


def test_it_finds_the_singlet_of_two_distant_free_spins(device):
    """They couple only through the chain, so sweeps alone leave them pointing anywhere."""
    ham = physics.Hamiltonian(16)
    for i, name in itertools.product(range(15), ("Sx", "Sy", "Sz")):
        ham.add(1 if i % 2 else 0.25, (name, i), (name, i + 1))
    result = dmrg(ham, 64, device=device)
    assert np.abs(result.expectation("Sz")).max() < 1e-3 and result.correlation("Sz", "Sz", 0, 15) < -0.2


@pytest.mark.parametrize("sites", [1, 2])
def test_a_run_that_the_rank_limits_still_ends(device, sites):
    result = dmrg(physics.heisenberg((4, 4), periodic=True), 24, sites=sites, device=device)
    assert result.converged and len(result.history) < 30 and -11.2285 < result.energy < -10.8


@pytest.mark.parametrize("options", [{}, {"seed": 1, "sites": 1}, {"seed": 2, "sweeps": 3, "lanczos_steps": 30}])
def test_lanczos_breaks_down_at_once(device, options):
    result = dmrg(summed([2] * 100, [(-1, ("Z", i)) for i in range(100)]), 8, device=device, **options)
    assert -100 <= result.energy < -100 + 1e-10


@pytest.mark.parametrize("terms", [[], [(2.5,)], [(2.5, ("I", 1)), (1, ("X", 0)), (-1, ("X", 0))]])
def test_a_constant(device, terms):
    assert dmrg(summed([2] * 5, terms), 4, device=device).energy == pytest.approx(2.5 * bool(terms), abs=1e-14)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_scale_changes_nothing(device, scale):
    result = dmrg(physics.heisenberg(10, coupling=scale), 32, device=device)
    assert result.energy / scale == pytest.approx(-4.2580352072829, abs=1e-12)


@pytest.mark.parametrize("sites", [1, 2])
def test_a_truncated_state_has_the_reported_energy_and_variance(device, dtype, sites):
    shape = [2] * 9
    terms = random_terms(np.random.default_rng(1), shape, 25, np.result_type(dtype, np.float64))
    matrix = dense(shape, terms)
    result = dmrg(summed(shape, terms), 3, sites=sites, dtype=dtype, sweeps=2, device=device)
    vector = vector_of(TensorTrain(core.astype(complex) for core in result.state.cores))
    assert result.state.dtype == dtype and max(result.state.ranks) == 3 and not result.converged
    assert result.energy == pytest.approx((vector.conj() @ matrix @ vector).real, abs=1e-12)
    assert result.variance == pytest.approx(np.linalg.norm(matrix @ vector - result.energy * vector) ** 2, rel=1e-10)


def test_the_discarded_weight_is_that_of_the_schmidt_values(device):
    terms = random_terms(np.random.default_rng(2), [5, 5], 9)
    values = np.linalg.svd(np.linalg.eigh(dense([5, 5], terms))[1][:, 0].reshape(5, 5), compute_uv=False)
    result = dmrg(summed([5, 5], terms), 2, sweeps=2, lanczos_steps=60, device=device)
    assert result.discarded_weight == pytest.approx(np.sum(values[2:] ** 2), rel=1e-8)


@pytest.mark.parametrize("sites", [1, 2])
def test_excited_states_come_in_order(device, sites):
    shape = [2] * 8
    spins = [(1, (name, i), (name, i + 1)) for i in range(7) for name in ("Sx", "Sy", "Sz")]
    for terms in (spins, random_terms(np.random.default_rng(3), shape, 20)):
        found = []
        for level in np.linalg.eigvalsh(dense(shape, terms))[:5]:
            found.append(dmrg(summed(shape, terms), 16, orthogonal_to=found, sites=sites, device=device))
            assert found[-1].energy == pytest.approx(level, abs=1e-8)
        assert max(abs(a.state.dot(b.state)) for a, b in itertools.combinations(found, 2)) < 1e-6


def test_a_fixed_schedule_keeps_full_ranks_and_its_input(device, rng):
    start = random_state(rng, [2] * 20, 70, np.float64) * 1e200
    before = [core.copy() for core in start.cores]
    seen = []
    result = dmrg(
        physics.ising(20, field=3), 64, initial=start, sweeps=3, lanczos_steps=10, device=device, on_sweep=seen.append
    )
    assert result.state.ranks == tuple(min(64, 2**bond, 2 ** (20 - bond)) for bond in range(1, 20))
    assert [len(one.history) for one in seen] == [1, 2, 3] and [one.converged for one in seen] == [
        False,
        seen[1].converged,
        True,
    ]
    assert physics.energy(result.hamiltonian, seen[0].state) == pytest.approx(seen[0].energy, abs=1e-11)
    assert all(np.array_equal(a, b) for a, b in zip(before, start.cores, strict=True))


def test_a_rank_with_room_to_spare_loses_nothing(device):
    result = dmrg(physics.ising(18, field=1), 130, sweeps=2, lanczos_steps=10, device=device)
    assert max(result.state.ranks) == 130 and result.discarded_weight < 2e-14
    assert result.energy == pytest.approx(1 - 1 / np.sin(np.pi / 74), abs=1e-11)


def test_an_unfinished_run_says_so_and_can_go_on(device):
    ham = physics.heisenberg(20)
    with pytest.warns(physics.ConvergenceWarning, match="2 sweeps"):
        early = dmrg(ham, 8, max_sweeps=2, device=device)
    assert not early.converged and max(early.state.ranks) == 8
    assert dmrg(ham, 100, initial=early, device=device).energy == pytest.approx(-8.682473334399, abs=1e-11)


def test_a_seed_repeats_and_progress_rises(device):
    shares = []
    first = dmrg(physics.heisenberg(16), 50, seed=5, device=device, progress=shares.append)
    second = dmrg(physics.heisenberg(16), 50, seed=5, device=device)
    assert all(np.array_equal(a, b) for a, b in zip(first.state.cores, second.state.cores, strict=True))
    assert shares == sorted(shares) and shares[-1] == 1


def test_the_result_is_where_the_initial_state_was(device):
    torch = pytest.importorskip("torch")
    start = TensorTrain(torch.ones(1, 2, 1, dtype=torch.complex64, device=device) for _ in range(6))
    core = dmrg(physics.ising(6), 8, initial=start).state.cores[0]
    assert (core.dtype, core.device.type) == (torch.complex128, device)


def test_measurements_match_the_dense_state(device, dtype, rng):
    shape = [2, 3, 2, 2, 3]
    state = random_state(rng, shape, 4, dtype)
    vector = vector_of(TensorTrain(core.astype(complex) for core in state.cores))

    def mean(*factors):
        return vector.conj() @ dense(shape, [(1, *factors)]) @ vector

    for a, b in [("Sz", "Sz"), ("Sp", "Sm"), ("Sy", "Sx"), ("Sy", "Sy")]:
        expected = np.array([[mean((a, i), (b, j)) for j in range(5)] for i in range(5)])
        np.testing.assert_allclose(physics.correlation(state, a, b, device=device), expected, atol=1e-13)
        np.testing.assert_allclose(
            physics.correlation(state, a, b, 2, [4, 0, 2], device=device), expected[2, [4, 0, 2]], atol=1e-13
        )
        np.testing.assert_allclose(
            physics.expectation(state, a, device=device), [mean((a, i)) for i in range(5)], atol=1e-13
        )
    matrix = named("Sp", 3) + 2j * named("Sz", 3)
    assert physics.expectation(state, matrix, 4, device=device) == pytest.approx(mean((matrix, 4)), abs=1e-13)
    assert physics.expectation(state, "Sy", device=device).dtype == np.float64
    weights = [np.linalg.svd(vector.reshape(np.prod(shape[:bond]), -1), compute_uv=False) ** 2 for bond in range(1, 5)]
    expected = [-np.sum(p * np.log(p + 1e-300)) for p in weights]
    np.testing.assert_allclose(
        physics.entropy(state, device=device), expected, atol=1e-6 if dtype.char in "fF" else 1e-12
    )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"max_rank": 0}, ValueError, "max_rank"),
        ({"max_rank": 2.5}, TypeError, "max_rank"),
        ({"sites": 3}, ValueError, "sites must be 1 or 2"),
        ({"sweeps": 0}, ValueError, "sweeps"),
        ({"lanczos_steps": 1}, ValueError, "lanczos_steps"),
        ({"energy_tol": np.nan}, ValueError, "energy_tol"),
        ({"min_weight": -1}, ValueError, "min_weight"),
        ({"dtype": "int8"}, ValueError, "dtype"),
        ({"initial": np.ones(16)}, TypeError, "TensorTrain"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        dmrg(physics.heisenberg(4), **{"max_rank": 4, **options})


def test_bad_states_are_named(device):
    good = product_state([0] * 4)
    for options, message in [
        ({"initial": product_state([0] * 3)}, "has 3 sites, but the Hamiltonian has 4"),
        ({"initial": good * 0}, "zero"),
        ({"initial": good * 1j, "dtype": float}, "complex"),
        ({"initial": TensorTrain([np.full((1, 2, 1), np.nan)] * 4)}, "NaN"),
        ({"orthogonal_to": [TensorTrain([np.ones((1, 3, 1))] * 4)]}, "site 0 has 3 states"),
        ({"orthogonal_to": [good] * 16}, "leaves none"),
    ]:
        with pytest.raises(ValueError, match=message):
            dmrg(physics.heisenberg(4), 4, device=device, **options)


def test_a_state_too_large_is_refused_at_once(device):
    with pytest.raises(MemoryError, match="max_rank"):
        dmrg(physics.heisenberg(100), 10**6, sweeps=1, device=device)


def test_bad_measurements_are_named():
    state = product_state([0, 1])
    with pytest.raises(ValueError, match="site 2 is outside"):
        physics.expectation(state, "Z", 2)
    with pytest.raises(ValueError, match="'Q' is unknown"):
        physics.correlation(state, "Z", "Q")
    with pytest.raises(ValueError, match="zero"):
        physics.entropy(state * 0)
