"""Truncation and completion."""

import pickle
import warnings

import numpy as np
import pytest
import tenfold
from reference import SPECTRA, eps, gaussian, relative_error, t_product, t_transpose, tubal_with_spectra, wide
from tenfold import tubal


def squared_values(a):
    """Of every frequency, as shares of the whole."""
    values = np.linalg.svd(np.fft.fft(wide(a)).transpose(2, 0, 1), compute_uv=False) ** 2
    return values / values.sum()


def check_truncations(a, device, tol=None, max_rank=None):
    values = squared_values(a)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tenfold.ToleranceWarning)
        result = tubal.compress(a, tol, max_rank, device=device)
        u, s, v = tubal.svd(a, tol, max_rank, device=device)
    full = result.full(device=device)
    error, svd_error = relative_error(full, a), relative_error(t_product(t_product(u, s), t_transpose(v)), a)
    assert (full.dtype, result.dtype, u.dtype) == (a.dtype,) * 3
    assert abs(result.error - error) <= max(0.05 * error, 20 * eps(a.dtype))
    assert np.abs(t_product(t_transpose(u), u)[..., 0] - np.eye(len(s))).max() < 2e-5
    assert max(*result.ranks, len(s)) <= (max_rank or np.inf)
    capped = np.sqrt(values[:, max_rank or a.size :].sum())
    if tol is None or not result.tol_met:
        assert max(error, svd_error) <= 1.01 * capped + 20 * eps(a.dtype)
        assert tol is None or capped > 0.98 * tol
        return
    assert max(error, svd_error) <= tol
    if max_rank is None:
        k = a.shape[2]
        ranks = [result.ranks[f if a.dtype.kind == "c" else min(f, k - f)] for f in range(k)]
        assert sum(ranks) <= 1.05 * np.sum(np.cumsum(np.sort(values.ravel())) > tol**2) + 2
        assert len(s) <= 1.05 * np.sum(np.cumsum(values.sum(0)[::-1]) > tol**2) + 1


@pytest.mark.parametrize("spectrum", ["fast", "power", "flat", "plateau"])
@pytest.mark.parametrize("shape", [(9, 14, 1), (30, 20, 6), (160, 230, 5), (230, 160, 4)])
def test_truncation_meets_the_contract(device, dtype, rng, shape, spectrum):
    a = tubal_with_spectra(rng, shape, SPECTRA[spectrum](np.arange(min(shape[:2]))), dtype, decay=0.4)
    tight = 2e-5 if eps(dtype) > 1e-10 else 1e-11
    for limits in [{"max_rank": 7}, {"tol": 0.6}, {"tol": 0.03}, {"tol": tight}, {"tol": 0.03, "max_rank": 10}]:
        check_truncations(a, device, **limits)


def test_a_compressed_tensor(device, dtype, rng, tmp_path):
    a = tubal_with_spectra(rng, (12, 17, 8), SPECTRA["fast"](np.arange(12)), dtype, decay=0.1)
    result = tubal.compress(a, tol=0.01, device=device)
    assert result.ranks[0] > result.ranks[4] == 0
    assert result.compression == a.nbytes / sum(core.nbytes for core in result.cores)
    assert sum(map(len, result.cores)) == sum(result.ranks)
    tenfold.save(tmp_path / "x.npz", result)
    for other in (tenfold.load(tmp_path / "x.npz"), pickle.loads(pickle.dumps(result))):
        assert np.array_equal(other.full(), result.full())
    for key in [(3, slice(None, None, -2)), (..., 5), (1, 2, 3), slice(0)]:
        np.testing.assert_allclose(result.slice(key, device=device), result.full()[key], atol=1e-5)
    zero = tubal.compress(0 * a, tol=0.1, device=device)
    assert (max(zero.ranks), zero.error, zero.full(device=device).any()) == (0, 0, False)


def planted(rng, shape, rank, dtype):
    m, n, k = shape
    return t_product(gaussian(rng, (m, rank, k), dtype), gaussian(rng, (rank, n, k), dtype)).astype(dtype)


@pytest.mark.parametrize("rank", [3, None])
@pytest.mark.parametrize("tubes", [False, True])
@pytest.mark.parametrize("shape", [(50, 60, 8), (90, 40, 5)])
def test_planted_tensors_are_recovered(device, dtype, rng, shape, tubes, rank):
    a = planted(rng, shape, 3, dtype)
    mask = rng.random(shape[:2] if tubes else shape) < 0.5
    result = tubal.complete(a, mask, rank, device=device)
    assert (result.rank, result.converged, result.full().dtype) == (3, True, dtype)
    assert relative_error(result.full(device=device), a) < 1e-4
    assert np.array_equal(result.full()[mask], a[mask])


def test_hidden_entries_do_not_matter(device, rng, tmp_path):
    a = planted(rng, (30, 30, 4), 2, np.float32)
    mask = rng.random(a.shape) < 0.6
    fills = [tubal.complete(np.where(mask, a, hidden), mask, 2, device=device) for hidden in (0, 1e6, np.nan, np.inf)]
    fills += [tubal.complete(x, rank=2, device=device) for x in (np.where(mask, a, np.nan), np.ma.array(a, mask=~mask))]
    tenfold.save(tmp_path / "x.npz", fills[0])
    assert np.array_equal(tenfold.load(tmp_path / "x.npz").full(), fills[0].full())
    assert all(np.array_equal(fill.full(), fills[0].full()) for fill in fills)
    for scale in (np.float32(1e-25), np.float32(1e30)):
        assert relative_error(tubal.complete(a * scale, mask, 2, device=device).full(), a * scale) < 1e-4


@pytest.mark.parametrize("rank", [None, 20])
def test_noise_is_not_fitted(device, rng, rank):
    a = planted(rng, (80, 80, 6), 3, np.float32)
    noisy = a + 0.2 * a.std() * gaussian(rng, a.shape, np.float32)
    result = tubal.complete(noisy, rng.random(a.shape) < 0.6, rank, device=device)
    assert result.rank == (rank or 3)
    assert relative_error(result.model.full(), a) < 0.1
    assert result.held_out_error == pytest.approx(0.21, rel=0.2)


def test_what_cannot_be_determined_is_named(device, rng):
    a = planted(rng, (40, 40, 4), 2, np.float64)
    mask = rng.random(a.shape) < 0.7
    mask[7], mask[1:, 30] = False, False
    with pytest.warns(tubal.CompletionWarning, match="rows 7; columns 30"):
        result = tubal.complete(a, mask, 2, device=device)
    assert (result.undetermined_rows, result.undetermined_columns) == ((7,), (30,))
    assert relative_error(result.full()[8:, :30], a[8:, :30]) < 1e-4
    with pytest.warns(tubal.CompletionWarning, match="not converged after 2"):
        assert not tubal.complete(a, rng.random(a.shape) < 0.7, 2, max_iterations=2, device=device).converged


def test_tiny_and_zero_tensors(device):
    a = np.arange(1.0, 7)[:, None, None] * np.ones((6, 5, 2))
    mask = np.arange(60).reshape(a.shape) != 17
    assert relative_error(tubal.complete(a, mask, device=device).full(), a) < 1e-4
    assert not tubal.complete(0 * a, mask, device=device).full().any()


def test_refusals():
    a = np.ones((4, 5, 3))
    for arguments, message in [
        ((a, a == 0), "mask is empty"),
        ((a * np.nan,), "mask is empty"),
        ((a, a[0] == 1), r"mask of shape \(5, 3\)"),
        ((a, a / 2), "only True and False"),
        ((a * np.nan, a == 1), "observed is NaN"),
        ((a * np.inf, a == 1), "infinite"),
        ((a, a == 1, 0), "rank must be at least 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            tubal.complete(*arguments)
