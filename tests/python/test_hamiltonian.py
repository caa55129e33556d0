import itertools
import pickle

import numpy as np
import pytest
from exact import dense, random_terms, summed
from hypothesis import given, settings
from hypothesis import strategies as st
from tenfold import physics
from tenfold.physics import Hamiltonian
from tenfold.tt import TensorTrain


@settings(max_examples=60)
@given(
    st.lists(st.integers(1, 4), min_size=1, max_size=5),
    st.integers(1, 30),
    st.sampled_from([1e-200, 1, 1e200]),
    st.integers(0, 999),
)
def test_the_compiled_operator_is_the_sum_of_the_terms(shape, count, scale, seed):
    terms = [*random_terms(np.random.default_rng(seed), shape, count)[::2], (0.5j,), (1, ("Sp", 0), ("Sy", 0))]
    ham = summed(shape, [(scale * coefficient, *factors) for coefficient, *factors in terms])
    expected = dense(shape, terms)
    np.testing.assert_allclose(ham.to_tt_matrix().full() / scale, expected, atol=1e-12 * np.abs(expected).max())


def test_ranks_are_the_least_and_real_sums_are_real():
    def largest_rank(ham):
        assert ham.to_tt_matrix().dtype == np.float64
        return max(ham.to_tt_matrix().ranks)

    def all_pairs(coupling):
        pairs = itertools.combinations(range(40), 2)
        return summed([2] * 40, [(coupling(j - i), ("Sy", i), ("Sy", j)) for i, j in pairs])

    assert largest_rank(physics.heisenberg(100)) == largest_rank(physics.heisenberg(9, site="spin-5/2")) == 5
    assert largest_rank(physics.heisenberg(20, periodic=True)) == 8
    assert largest_rank(physics.heisenberg((8, 4), periodic=(False, True))) == 14
    assert largest_rank(physics.ising(20)) == 3
    assert largest_rank(all_pairs(lambda _: 1)) == largest_rank(all_pairs(lambda distance: 0.7**distance)) == 3
    assert largest_rank(all_pairs(lambda distance: distance**-3)) <= 16


@pytest.mark.parametrize(
    ("sites", "periodic", "bonds"),
    [
        (4, False, "01 12 23"),
        (4, True, "01 12 23 30"),
        (2, True, "01"),
        ((2, 3), (False, True), "01 12 20 34 45 53 03 14 25"),
        ((3, 2), True, "01 23 45 02 24 40 13 35 51"),
    ],
)
def test_named_models_have_the_stated_terms(sites, periodic, bonds):
    count = int(np.prod(sites))
    pairs = [(int(i), int(j)) for i, j in bonds.split()]
    terms = [
        (2 * weight, (name, i), (name, j)) for i, j in pairs for name, weight in (("Sx", 1), ("Sy", 1), ("Sz", 0.3))
    ]
    ham = physics.xxz(sites, 0.3, coupling=2, field=0.7, site="spin-1", periodic=periodic)
    expected = dense([3] * count, terms + [(-0.7, ("Sz", i)) for i in range(count)])
    np.testing.assert_allclose(ham.to_tt_matrix().full(), expected, atol=1e-13)
    terms = [(-2, ("Z", i), ("Z", j)) for i, j in pairs] + [(-0.7, ("X", i)) for i in range(count)]
    ham = physics.ising(sites, coupling=2, field=0.7, periodic=periodic)
    np.testing.assert_allclose(ham.to_tt_matrix().full(), dense([2] * count, terms), atol=1e-13)


def test_a_long_string_keeps_its_weight_beside_short_terms():
    ham = summed([2] * 200, [(3, *[(np.full((2, 2), 0.5), site) for site in range(200)]), (1, ("X", 7))])
    assert physics.energy(ham, TensorTrain([np.ones((1, 2, 1))] * 200)) == pytest.approx(4, abs=1e-11)


@pytest.mark.parametrize(
    ("term", "error", "message"),
    [
        ((1.5, ("Sz", 0), ("Sq", 1)), ValueError, r"1.5 Sz\[0\] Sq\[1\].*'Sq' is unknown"),
        ((2, ("Sz", 3)), ValueError, r"2 Sz\[3\].*outside 0 to 2"),
        ((2, ("Sz", -1)), ValueError, r"Sz\[-1\].*outside"),
        ((1, ("X", 2)), ValueError, "needs a site of 2 states, not 3"),
        ((1, (np.eye(3), 0)), ValueError, r"matrix\[0\].*2 x 2"),
        ((1, (np.ones((1, 4)), 0)), ValueError, "square"),
        ((1, (np.diag([np.nan, 1]), 0)), ValueError, "NaN"),
        ((np.inf, ("Sz", 0)), ValueError, "coefficient"),
        ((1, "Sz", 0), TypeError, "operator and an integer site"),
        ((1, ("Sz", 0.5)), TypeError, "integer site"),
        ((("Sz", 0), ("Sz", 1)), TypeError, "coefficient"),
    ],
)
def test_a_bad_term_is_named_and_adds_nothing(term, error, message):
    ham = Hamiltonian(3, site=["spin-1/2", 2, "spin-1"])
    with pytest.raises(error, match=message):
        ham.add(*term)
    assert not ham.to_tt_matrix().full().any()


@pytest.mark.parametrize(
    "terms",
    [
        [(1, ("Sp", 2), ("Sm", 3))],
        [(1j, ("Z", 0), ("Z", 3))],
        [(1j, ("Sp", 0), ("Sm", 3)), (1j, ("Sm", 0), ("Sp", 3))],
        [(1, ("Sp", 1)), (1 + 1e-9, ("Sm", 1))],
        [(1, ("X", 1), ("Y", 1))],
        [(1j,)],
    ],
)
def test_a_sum_that_is_not_hermitian_is_refused(terms):
    with pytest.raises(ValueError, match="not Hermitian"):
        physics.dmrg(summed([2] * 4, [(1, ("X", 0), ("X", 1)), *terms]), 4)


def test_terms_need_be_hermitian_only_in_sum():
    terms = [(1, ("Sp", 0), ("Sz", 2)), (1, ("Sx", 0), ("Sz", 2)), (-1j, ("Sy", 0), ("Sz", 2)), (1j, ("I", 1)), (-1j,)]
    assert physics.dmrg(summed([2] * 3, terms), 4).energy == pytest.approx(-0.5, abs=1e-13)


def test_bad_sites_are_refused():
    for arguments in [(0,), (10**12,), (3, "fermion"), (3, 0), (3, 10**6), (3, [2, 2])]:
        with pytest.raises(ValueError, match="site"):
            Hamiltonian(*arguments)
    with pytest.raises(ValueError, match="one or two sides"):
        physics.ising((2, 2, 2))


def test_it_pickles(rng):
    ham = summed([2, 3, 2], [(2.0,), *random_terms(rng, [2, 3, 2], 3)])
    assert np.array_equal(pickle.loads(pickle.dumps(ham)).to_tt_matrix().full(), ham.to_tt_matrix().full())
