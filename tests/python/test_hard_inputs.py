"""Inputs that break other libraries, and inputs that must be refused."""

import numpy as np
import pytest
import tenfold
from reference import check, check_svd, dense, eps, gaussian, orthogonality, relative_error, train_like, with_spectrum
from tenfold import tt


@pytest.mark.parametrize("limits", [{"tol": 1e-3}, {"max_rank": 5}])
def test_zeros(decompose, device, dtype, limits):
    for shape in [(16, 4), (3, 4, 5), (7,), *((side, 50) for side in range(1, 41))]:
        result = decompose(np.zeros(shape, dtype), device=device, **limits)
        assert (result.ranks, result.error, result.tol_met) == ((1,) * (len(result.cores) - 1), 0, True)
        assert not result.full().any()
    u, s, vh = tenfold.svd(np.zeros((16, 4), dtype), device=device, **limits)
    assert s.tolist() == [0]
    assert max(orthogonality(u), orthogonality(vh.T)) < 1e-6


def test_rank_deficient_matrices(decompose, device, dtype, rng):
    single = np.zeros((26, 13), dtype)
    single[7, 3] = 1
    rank_two = gaussian(rng, (4, 2), dtype) @ gaussian(rng, (2, 4), dtype)
    block = np.pad(gaussian(rng, (2, 2), dtype), ((100, 98), (0, 298)))
    check_svd(np.ones((200, 300), dtype), tenfold.svd(np.ones((200, 300), dtype), device=device))
    for a in (single, single.T, rank_two, block, np.eye(150, dtype=dtype)[:, :3]):
        check_svd(a, tenfold.svd(a, device=device))
        check_svd(a, tenfold.svd(a, max_rank=3, device=device), max_rank=3)
        assert relative_error(decompose(a, max_rank=3, device=device).full(), a) < 20 * eps(dtype)


@pytest.mark.parametrize("seed", range(6))
def test_a_long_mode_that_keeps_every_nearly_dependent_column(device, seed):
    rng = np.random.default_rng(seed)
    x = with_spectrum(rng, (109, 3360), "plateau", np.float64) + 1e-13 * rng.standard_normal((109, 3360))
    result = tenfold.tucker.decompose(x, max_rank=109, device=device)
    assert relative_error(dense(result), x) < result.error + 8 * eps(x.dtype)


@pytest.mark.parametrize("seed", range(4))
def test_a_truncated_svd_of_a_cluster_near_rounding(device, seed):
    rng = np.random.default_rng(seed)
    left, right = (np.linalg.qr(rng.standard_normal((side, 200)))[0] for side in (200, 250))
    a = left * np.concatenate([[1], 2e-14 * 0.97 ** np.arange(199)]) @ right.T
    check_svd(a, tenfold.svd(a, max_rank=70, device=device), max_rank=70)
    u, s, vh = tenfold.svd(a, tol=2e-14, device=device)
    assert relative_error(u * s @ vh, a) <= 2e-14


@pytest.mark.parametrize("rank", [70, 92, 110, 140])
def test_a_truncated_svd_beyond_the_numerical_rank(device, rng, rank):
    left, right = (np.linalg.qr(gaussian(rng, (side, 40), np.complex128))[0] for side in (296, 906))
    for decades in (9, 10, 11, 12):
        a = left * np.logspace(0, -decades, 40) @ right.T
        u, s, vh = tenfold.svd(a, max_rank=rank, device=device)
        check_svd(a, (u, s, vh), max_rank=rank)
        assert relative_error(u * s @ vh, a) < 14 * eps(a.dtype)


def test_scale_changes_nothing(decompose, device, dtype, rng):
    x = train_like(rng, (12, 13, 14, 9), 8, "fast", dtype, 1e-5)
    plain = decompose(x, tol=1e-2, device=device)
    for scale in [1e-15, 1e20, 1e-33, 3e37] if eps(dtype) > 1e-10 else [1e-15, 1e20, 1e-300, 1e307]:
        scaled = x * x.real.dtype.type(scale)
        result = decompose(scaled, tol=1e-2, device=device)
        assert result.ranks == plain.ranks
        assert result.error == pytest.approx(plain.error, rel=1e-3)
        assert relative_error(result.full(device=device), scaled) == pytest.approx(plain.error, rel=1e-3)


@pytest.mark.parametrize("shape", [(2_000_000, 1), (1_000_000, 3), (3, 1_000_000)])
def test_long_sums_of_like_terms(decompose, device, dtype, shape):
    x = np.full(shape, 0.1, dtype)
    tol = (60 if decompose is tenfold.tucker.decompose else 50) * eps(dtype)  # just within reach
    check(x, decompose(x, tol=tol, device=device), tol=tol)
    u, s, vh = tenfold.svd(x, tol=tol, device=device)
    assert relative_error(u * s @ vh, x) <= tol


@pytest.mark.parametrize("shape", [(150, 40000), (3500, 5000)])
def test_single_precision_products_work_at_every_scale(device, rng, shape):
    columns = gaussian(rng, (60, shape[1]), np.float32) * np.logspace(0, -9, shape[1], dtype=np.float32)
    a = gaussian(rng, (shape[0], 60), np.float32) / np.arange(1, 61, dtype=np.float32) @ columns
    a /= np.linalg.norm(a)
    expected = tt.decompose(a.astype(np.float64), max_rank=20, device=device).error
    for scale in [1e-21, 1e-14, 2e-10, 9e16, 1e21]:
        scaled = a * np.float32(scale)
        train = tt.decompose(scaled, max_rank=20, device=device)
        assert train.error == pytest.approx(expected, rel=0.01)
        assert relative_error(train.full(), scaled) == pytest.approx(train.error, rel=1e-3)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("shape", [(9,), (2, 3), (30, 4, 5), (70, 17000), (2,) * 18, (700, 700)])
def test_values_that_are_not_finite(decompose, device, dtype, shape, bad):
    x = np.ones(shape, dtype)
    x.flat[-2] = bad
    with pytest.raises(ValueError, match=r"\.decompose: .*NaN or infinity"):
        decompose(x, max_rank=4, device=device)
    if x.ndim > 1:
        with pytest.raises(ValueError, match=r"svd: .*NaN or infinity"):
            tenfold.svd(x, device=device)


@pytest.mark.parametrize(("tol", "rank"), [(1e-3, 3), (1e-6, 5), (1e-10, 7)])
def test_exponential_kernel(decompose, device, tol, rank):
    grid = np.linspace(0, 1, 64)
    assert set(decompose(np.exp(-np.outer(grid, grid)), tol=tol, device=device).ranks) == {rank}


@pytest.mark.parametrize("shape", [(1,), (6,), (4, 5), (5, 3, 4), (3, 4, 2, 5), (3, 2, 4, 2, 3), (1, 5, 1, 4, 1)])
def test_no_truncation_is_exact(decompose, device, dtype, rng, shape):
    x = gaussian(rng, shape, dtype)
    for limits in ({"max_rank": 10**30}, {"tol": 1e-5}):
        result = decompose(x, device=device, **limits)
        assert relative_error(result.full(device=device), x) < 20 * eps(dtype)
        assert not any(np.shares_memory(core, x) for core in result.cores)


def test_lopsided_shapes_and_clamped_ranks(decompose, device, rng):
    x = gaussian(rng, (512, 3, 3, 512), np.float32)
    check(x, decompose(x, max_rank=4, device=device), max_rank=4)
    tall = gaussian(rng, (50000, 10), np.float32)
    assert set(decompose(tall, max_rank=64, device=device).ranks) == {10}
    check_svd(tall, tenfold.svd(tall, device=device))


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def unaligned(x):
    return np.frombuffer(b"?" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


LAYOUTS = {
    "reversed": lambda x: x[::-1, :, ::-1],
    "stepped": lambda x: x[::2, 1::3],
    "broadcast": lambda x: np.broadcast_to(x[:, :1], x.shape),
    "read-only": read_only,
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "fortran": np.asfortranarray,
    "permuted": lambda x: x.transpose(1, 2, 0),
    "unaligned": unaligned,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_changes_nothing(decompose, device, dtype, rng, layout):
    view = LAYOUTS[layout](train_like(rng, (34, 21, 40), 8, "fast", dtype, 1e-4))
    before = np.array(view, dtype, order="C")
    result, expected = (decompose(x, tol=1e-2, device=device) for x in (view, before))
    assert result.ranks == expected.ranks
    assert relative_error(dense(result), dense(expected)) < 20 * eps(dtype)
    for matrices in (view, view[:, 0], view[0].T):
        check_svd(np.array(matrices, dtype), tenfold.svd(matrices, device=device))
    assert np.array_equal(view, before)


@pytest.mark.parametrize(
    ("given", "computed"),
    [
        ("bool", "float32"),
        ("uint8", "float32"),
        (">u2", "float32"),
        ("float16", "float32"),
        ("int32", "float64"),
        ("uint64", "float64"),
    ],
)
def test_other_dtypes(decompose, device, rng, given, computed):
    x = rng.integers(0, 100, (5, 6, 7)).astype(given)
    check(x.astype(computed), decompose(x, tol=0.1, device=device), tol=0.1)


def test_max_rank_that_prevents_tol_warns(decompose, device, rng):
    x = gaussian(rng, (9, 9, 9), np.float64)
    with pytest.warns(tenfold.ToleranceWarning, match="max_rank=2 prevents tol=0.01"):
        assert not decompose(x, tol=0.01, max_rank=2, device=device).tol_met
    with pytest.warns(tenfold.ToleranceWarning):
        tenfold.svd(x, tol=0.01, max_rank=2, device=device)


@pytest.mark.parametrize(
    ("x", "options", "kind", "message"),
    [
        (np.ones((3, 3)), {}, ValueError, "give tol, max_rank or both"),
        (np.ones((3, 0, 2)), {"tol": 0.1}, ValueError, r"extent must be at least 1, got shape \(3, 0, 2\)"),
        (np.float64(1), {"tol": 0.1}, ValueError, "at least one mode"),
        (np.ones((3, 3), np.float32), {"tol": 1e-9}, ValueError, "under the reach of float32"),
        (np.ones((3, 3)), {"tol": 0}, ValueError, "under the reach of float64"),
        (np.ones((3, 3)), {"tol": np.nan}, ValueError, "between 0 and 1"),
        (np.ones((3, 3)), {"tol": 5}, ValueError, "between 0 and 1"),
        (np.ones((3, 3)), {"tol": "0.1"}, TypeError, "tol must be a number"),
        (np.ones((3, 3)), {"max_rank": 0}, ValueError, "at least 1, got 0"),
        (np.ones((3, 3)), {"max_rank": 2.5}, TypeError, "must be an integer"),
        (np.ones((3, 3)), {"tol": 0.1, "device": "gpu"}, ValueError, "device must be"),
        (np.ones((3, 3)), {"tol": 0.1, "device": "cuda:99"}, RuntimeError, "usable GPU"),
        (np.array([["a"]]), {"tol": 0.1}, TypeError, "must hold numbers"),
        (np.ma.masked_less(np.eye(2), 1), {"tol": 0.1}, ValueError, "masked entries"),
        (np.broadcast_to(1.0, (2**22, 2**22)), {"tol": 0.1}, ValueError, "at most 64 TiB"),
    ],
)
def test_refusals(decompose, x, options, kind, message):
    with pytest.raises(kind, match=message):
        decompose(x, **options)
