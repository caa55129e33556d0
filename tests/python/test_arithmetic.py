"""Arithmetic on trains and on hierarchical Tucker tensors."""

import math
import warnings

import numpy as np
import pytest
import tenfold
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import (
    SPECTRA,
    check_train,
    check_tree,
    dense,
    eps,
    gaussian,
    orthogonality,
    random_network,
    random_tree,
    relative_error,
)
from tenfold import ht, tt

SHAPE = (4, 5, 3, 6, 2)


@pytest.fixture(params=["tt", "ht"])
def make(request, rng, device):
    """Makes random networks of one format, whose cores live on the device."""

    def network(dtype, shape=SHAPE, rank=3, spectrum="flat"):
        seeded = np.random.default_rng(len(shape))
        tree = random_tree(seeded, seeded.permutation(len(shape))) if request.param == "ht" else None
        return on(device, random_network(rng, shape, rank, dtype, tree, spectrum))

    return network


def with_cores(x, cores):
    return (
        tt.TensorTrain(cores, x.error, x.tol_met)
        if isinstance(x, tt.TensorTrain)
        else ht.HierarchicalTucker(cores, x.tree, x.error, x.tol_met)
    )


def on(device, x):
    if device == "cpu":
        return x
    torch = pytest.importorskip("torch")
    return with_cores(x, [torch.from_numpy(core).to(device) for core in x.cores])


def host(x):
    return x if x.device == "cpu" else with_cores(x, [core.cpu().numpy() for core in x.cores])


def values(x):
    return dense(host(x))


@pytest.mark.parametrize("shape", [SHAPE, (7,), (3, 4), (1, 5, 1)])
def test_exact_operations(make, dtype, shape):
    a, b = make(dtype, shape), make(dtype, shape, rank=2)
    x, y = values(a), values(b)
    for result, expected in [
        (a + b, x + y),
        (a - b, x - y),
        (a * b, x * y),
        (-a, -x),
        (2.5 * a, 2.5 * x),
        (np.float32(3) * a / 4, 0.75 * x),
        (a * 1e30 * 1e30 * 1e-20 if len(shape) > 3 else a, 1e40 * x if len(shape) > 3 else x),
        (a * (1 - 2j), x * (1 - 2j)),
        (a.conj(), x.conj()),
    ]:
        assert type(result) is type(a)
        assert relative_error(values(result), expected) < 30 * eps(dtype)
    assert (a + b).dtype == (a * 2.0).dtype == a.dtype
    assert set((a + b).ranks) <= {5}
    assert set((a * b).ranks) <= {6}
    assert a.dot(b) == pytest.approx(np.vdot(x, y), rel=1e-11)
    assert isinstance(a.dot(b), complex if dtype.kind == "c" else float)
    assert a.norm() == pytest.approx(np.linalg.norm(x.ravel()), rel=1e-13)
    assert a.log_norm() == pytest.approx(math.log(a.norm()), abs=1e-13)
    assert np.array_equal(values(a), x)


def test_dtypes_are_promoted(make):
    a, b = make(np.float64), make(np.complex64)
    assert relative_error(values(a + b), values(a) + values(b)) < 1e-14
    assert b.dot(a) == pytest.approx(np.vdot(values(b), values(a)), rel=1e-12)


def test_entries(make, dtype, rng):
    a = make(dtype, rank=9)
    x = values(a)
    for count in [(0,), (), (3, 4), (30000,)]:
        coords = rng.integers(np.negative(SHAPE), SHAPE, (*count, 5))
        actual = np.array(a.entries(coords).tolist()).reshape(count)
        np.testing.assert_allclose(actual, x[tuple(np.moveaxis(coords, -1, 0))], atol=20 * eps(dtype) * np.abs(x).max())
    with pytest.raises(IndexError, match="index 3 is outside mode 2"):
        a.entries([[0, 0, 3, 0, 0]])
    with pytest.raises(ValueError, match=r"shape \(\.\.\., 5\)"):
        a.entries([[0, 0]])
    with pytest.raises(TypeError, match="integers"):
        a.entries(np.zeros((1, 5)))


def smooth(a):
    """The same tree with nearly collinear vectors at every node, which is hardest for a Cholesky QR."""
    cores = []
    for core in host(a).cores:
        rows, columns = np.ogrid[: core.shape[0] * core.shape[1], : core.shape[2]]
        cores.append((core[0, 0, 0] / (1 + 0.3 * rows + 0.3 * columns)).reshape(core.shape).astype(core.dtype))
    return on("cpu" if a.device == "cpu" else "cuda", with_cores(a, cores))


def test_orthogonalize(make, dtype):
    limit = 2e-5 if eps(dtype) > 1e-10 else 1e-12
    plain = make(dtype, (9, 8, 30, 9), rank=20)
    for a in (plain, plain + plain, smooth(plain), 0 * plain):
        result = host(a.orthogonalize())
        assert relative_error(dense(result), values(a)) < limit
        assert max(orthogonality(core.reshape(-1, core.shape[2])) for core in result.cores[:-1]) < limit


@pytest.mark.parametrize(("shape", "rank"), [((2,) * 20, 24), ((110, 3, 2, 110), 105), ((30, 70, 30), 28)])
def test_sweeps_over_nearly_dependent_columns(device, dtype, rng, shape, rank):
    limit = 2e-5 if eps(dtype) > 1e-10 else 1e-12
    cores = random_network(rng, shape, rank, dtype).cores
    mixing = np.linalg.qr(rng.standard_normal((rank, rank)))[0] * np.logspace(0, -20, rank)
    a = on(device, tt.TensorTrain([*((core @ mixing @ mixing.T).astype(dtype) for core in cores[:-1]), cores[-1]]))
    result, expected = host(a.orthogonalize()), values(a)
    assert relative_error(dense(result), expected) < limit
    assert max(orthogonality(core.reshape(-1, core.shape[2])) for core in result.cores[:-1]) < limit
    assert a.norm() == pytest.approx(np.linalg.norm(expected), rel=limit)


def test_results_own_their_cores(make, dtype):
    a = make(dtype, (3,) * 140)
    b = a * 2
    for before, after in zip(host(a).cores[:-1], host(b).cores, strict=False):
        assert np.array_equal(before, after)
    b.cores[0][...] = 0
    assert (b.log_norm(), math.isfinite(a.log_norm())) == (-math.inf, True)


def test_cores_first_seen_in_inference_mode_can_be_trained():
    torch = pytest.importorskip("torch")
    train = tt.decompose(torch.ones(3, 4, 5), max_rank=1)
    with torch.inference_mode():
        cores = train.cores
    assert not any(core.is_inference() for core in cores)


@pytest.mark.parametrize("center", [0, 2, -1])
def test_mixed_canonical_form(device, dtype, rng, center):
    a = random_network(rng, SHAPE, 7, dtype)
    result = a.orthogonalize(center, device=device)
    assert relative_error(dense(result), dense(a)) < 30 * eps(dtype)
    for mode, core in enumerate(result.cores):
        columns = core.reshape(-1, core.shape[2]) if mode < center % 5 else core.reshape(len(core), -1).T
        assert mode == center % 5 or orthogonality(columns) < 30 * eps(dtype)


def round_and_check(a, **limits):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tenfold.ToleranceWarning)
        result = host(a.round(**limits))
    (check_train if isinstance(a, tt.TensorTrain) else check_tree)(values(a), result, **limits, dtype=result.dtype)
    assert result.dtype == host(a).dtype
    return result


@settings(max_examples=30)
@given(data=st.data())
def test_rounding_meets_the_contract(make, dtype, data):
    shape = data.draw(st.lists(st.integers(1, 7), min_size=1, max_size=5))
    a, b = (make(dtype, shape, data.draw(st.integers(1, 9)), data.draw(st.sampled_from(list(SPECTRA)))) for _ in "ab")
    x = data.draw(
        st.sampled_from([lambda: a, lambda: a + b, lambda: a + 0.3 * a + b, lambda: a * b, lambda: smooth(a)])
    )()
    tol = data.draw(st.sampled_from([None, 0.3, 1e-2, 1e-4, 1e-11 if eps(dtype) < 1e-10 else 3e-6]))
    max_rank = data.draw(st.integers(1, 12) if tol is None else st.none() | st.integers(1, 12))
    round_and_check(x, tol=tol, max_rank=max_rank)


def test_rounding_at_large_ranks(device, dtype, rng):
    a = on(device, random_network(rng, (290, 3, 290), 140, dtype, spectrum="slow"))
    assert round_and_check(a + a, tol=1e-5).ranks == (140, 140)
    assert round_and_check(a + a, max_rank=200).ranks == (140, 140)
    round_and_check(a + a, max_rank=60)


def test_a_sum_in_unlike_gauges_loses_nothing(make, dtype):
    a, b = make(dtype), make(dtype)
    huge = 1e30 if eps(dtype) > 1e-10 else 1e250
    factors = [huge, huge, *[1] * (len(b.cores) - 4), 1 / huge, 1 / huge]
    skewed = with_cores(b, [core * factor for core, factor in zip(b.cores, factors, strict=True)])
    expected = values(a) + 1e-3 * values(b)
    total = a + with_cores(skewed, [*skewed.cores[:-1], 1e-3 * skewed.cores[-1]])
    assert relative_error(values(total.round(tol=1e-5)), expected) < 1e-5
    assert total.norm() == pytest.approx(np.linalg.norm(expected), rel=1e-5)
    assert total.dot(total) == pytest.approx(np.linalg.norm(expected) ** 2, rel=1e-5)


@pytest.mark.parametrize("gap", [1e-4, 1e-8, 1e-12])
@pytest.mark.parametrize("shaped", [lambda a: a, smooth])
def test_the_norm_of_a_small_difference_keeps_its_digits(make, gap, shaped):
    a = shaped(make(np.float64, (9, 8, 30, 9, 7), rank=12))
    c = make(np.float64, a.shape)
    difference = (a.orthogonalize() + gap * a.norm() / c.norm() * c) - a
    assert difference.norm() / a.norm() == pytest.approx(gap, abs=20 * eps(np.float64))
    assert (a - a).norm() < 40 * eps(np.float64) * a.norm()
    assert (a - a).round(tol=1e-8).norm() < 100 * eps(np.float64) * a.norm()


def test_zero(make, dtype):
    zero = 0 * make(dtype)
    assert (zero.norm(), zero.log_norm(), zero.dot(zero)) == (0, -math.inf, 0)
    for limits in ({"tol": 1e-3}, {"max_rank": 2}):
        rounded = zero.round(**limits)
        assert (set(rounded.ranks), rounded.error) == ({1}, 0)
        assert not values(rounded).any()


@pytest.mark.parametrize("size", [30, 1e-3])
def test_hundreds_of_modes(make, dtype, size):
    order = 300
    a = make(dtype, (3,) * order, rank=2)
    ones = with_cores(a, [0 * core + size for core in a.cores])
    bonds = len(a.ranks)
    expected = (bonds + 1) * math.log(dtype.type(size).real) + bonds * math.log(2) + order / 2 * math.log(3)
    assert ones.log_norm() == pytest.approx(expected, rel=1e-12)
    assert set((ones + ones).round(tol=1e-4).ranks) == {1}

    a = with_cores(a, [size * core for core in a.cores])
    rounded = (a + a).round(tol=1e-4)
    assert max(rounded.ranks) == 2
    assert rounded.log_norm() == pytest.approx(a.log_norm() + math.log(2), abs=1e-4)
    assert (rounded - 2 * a).log_norm() < a.log_norm() + math.log(2e-4)
    assert a.norm() == (math.inf if size > 1 else 0)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_values_that_are_not_finite(make, bad):
    a = make(np.float64)
    a.cores[1][0, 0, 0] = bad
    for call in (a.norm, a.log_norm, a.orthogonalize, lambda: a.round(tol=0.1)):
        with pytest.raises(ValueError, match="NaN or infinity"):
            call()
    assert not math.isfinite(a.dot(a))


def test_refusals(rng):
    train = random_network(rng, (3, 4, 5), 2, np.float32)
    trees = [random_network(rng, (3, 4, 5), 2, np.float32, tree) for tree in (((0, 1), 2), ((0, 2), 1))]
    with pytest.raises(ValueError, match="mode 1 has extent 4 in the first operand but 6"):
        train + random_network(rng, (3, 6, 5), 2, np.float32)
    with pytest.raises(ValueError, match="3 and 2 modes"):
        train.dot(random_network(rng, (3, 4), 2, np.float32))
    with pytest.raises(ValueError, match="trees differ, first at the leaf of mode 1"):
        trees[0] * trees[1]
    for other in (trees[0], gaussian(rng, (3, 4, 5), np.float32), "2"):
        with pytest.raises(TypeError, match="must be a TensorTrain"):
            train * other
    with pytest.raises(ValueError, match="give tol, max_rank or both"):
        train.round()
    with pytest.raises(ValueError, match="under the reach of float32"):
        train.round(tol=1e-9)
    with pytest.raises(ValueError, match="has no core 3"):
        train.orthogonalize(3)
    with pytest.warns(tenfold.ToleranceWarning, match="max_rank=1 prevents"):
        assert not train.round(tol=1e-4, max_rank=1).tol_met
