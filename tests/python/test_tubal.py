"""Tubal algebra, against the block-circulant definition."""

import numpy as np
import pytest
import tenfold
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import eps, gaussian, relative_error, t_product, t_transpose, tubal_with_spectra, wide
from tenfold import tubal


def limit(dtype):
    return 2e-5 if eps(dtype) > 1e-10 else 1e-12


def block_circulant(a):
    k = a.shape[2]
    return np.block([[wide(a)[:, :, (row - column) % k] for column in range(k)] for row in range(k)])


def unit(n, k):
    return np.eye(n)[:, :, None] * (np.arange(k) == 0)


def check_orthogonal(q):
    assert np.abs(t_product(t_transpose(q), q) - unit(*q.shape[1:])).max() < limit(q.dtype)


def check_factorisations(a, device):
    m, n, k = a.shape
    side = min(m, n)
    q, r = tubal.qr(a, device=device)
    assert (q.shape, r.shape, q.dtype, r.dtype) == ((m, side, k), (side, n, k), a.dtype, a.dtype)
    assert not r[np.tril(np.ones((side, n), bool), -1)].any()
    assert relative_error(t_product(q, r), a) < limit(a.dtype)
    u, s, v = tubal.svd(a, device=device)
    assert (u.shape, s.shape, v.shape, s.dtype) == ((m, side, k), (side, side, k), (n, side, k), a.dtype)
    assert not s[~np.eye(side, dtype=bool)].any()
    assert relative_error(t_product(t_product(u, s), t_transpose(v)), a) < limit(a.dtype)
    exact = np.linalg.svd(np.fft.fft(wide(a)).transpose(2, 0, 1), compute_uv=False)
    assert relative_error(np.fft.fft(wide(s)).diagonal(), exact) < limit(a.dtype)
    for factor in (q, u, v):
        check_orthogonal(factor)


def test_known_values(device):
    np.testing.assert_allclose(tubal.product([[[1, 2, 3]]], [[[4, 5, 6]]], device=device), [[[31, 31, 28]]])
    np.testing.assert_allclose(tubal.product([[[1, 2j, 3]]], [[[0, 1, 0]]], device=device), [[[3, 1, 2j]]], atol=1e-14)
    np.testing.assert_allclose(tubal.inverse([[[2, 1]]], device=device), [[[2 / 3, -1 / 3]]])
    assert np.array_equal(tubal.identity(3, 4), unit(3, 4))
    assert tubal.identity(1, 1, np.complex64).dtype == np.complex64


@pytest.mark.parametrize(
    "k", [1, 2, 3, 4, 6, 7, 8, 20, 30, 97, 128, 243, 254, 1021, 1024, 1025, 2062, 4099, 17947, 70000, 140001]
)
def test_transforms(device, dtype, rng, k):
    a = gaussian(rng, (3, 47 if k < 300 else 2, k), dtype)
    spectrum = tubal.fft(a, device=device)
    assert relative_error(tubal.fft(a[:1, :1], device=device).slices, spectrum.slices[:, :1, :1]) < 10 * eps(dtype)
    expected = np.fft.fft(wide(a)) if dtype.kind == "c" else np.fft.rfft(wide(a))
    assert relative_error(np.asarray(spectrum), expected) < 10 * eps(dtype)
    assert dtype.kind == "c" or not spectrum.slices[:: k // 2 if k % 2 == 0 else k].imag.any()
    back = tubal.ifft(spectrum, device=device)
    assert (back.dtype, relative_error(back, a) < 12 * eps(dtype)) == (dtype, True)


@pytest.mark.parametrize("k", [31, 62, 111, 149, 307, 2 * 3 * 131])
def test_many_tubes_with_a_large_prime_factor(device, dtype, rng, k):
    a = gaussian(rng, (1 + 600_000 // k, 1, k), dtype)
    spectrum = tubal.fft(a, device=device)
    expected = np.fft.fft(wide(a)) if dtype.kind == "c" else np.fft.rfft(wide(a))
    assert relative_error(np.asarray(spectrum), expected) < 10 * eps(dtype)
    assert dtype.kind == "c" or not spectrum.slices[:: k // 2 if k % 2 == 0 else k].imag.any()
    assert relative_error(tubal.ifft(spectrum, device=device), a) < 12 * eps(dtype)
    assert relative_error(t_product(*tubal.normalize(a, device=device)), a) < limit(dtype)


@settings(max_examples=25)
@given(sizes=st.tuples(*[st.integers(1, 9)] * 4))
def test_small_tensors(device, dtype, sizes):
    m, inner, n, k = sizes
    rng = np.random.default_rng(0)
    a, b = gaussian(rng, (m, inner, k), dtype), gaussian(rng, (n, inner, k), dtype).transpose(1, 0, 2)[::-1]
    product = tubal.product(a, b, device=device)
    assert relative_error(block_circulant(product), block_circulant(a) @ block_circulant(b)) < limit(dtype)
    assert np.array_equal(block_circulant(tubal.transpose(a, device=device)), block_circulant(a).conj().T)
    check_factorisations(a, device)
    square = gaussian(rng, (inner, inner, k), dtype)
    bound = limit(dtype) * np.linalg.cond(block_circulant(square))
    inverse = np.linalg.inv(block_circulant(square))
    assert relative_error(block_circulant(tubal.inverse(square, device=device)), inverse) < bound
    assert relative_error(block_circulant(tubal.solve(square, b, device=device)), inverse @ block_circulant(b)) < bound


@pytest.mark.parametrize("shape", [(2, 2, 1030), (2, 2, 1031), (40, 30, 509), (40, 30, 149)])
def test_tubes_do_not_leak_into_each_other(device, dtype, rng, shape):
    a = gaussian(rng, shape, dtype)
    a[0, 0], a[0, 1, 5] = 0, np.nan
    back = tubal.ifft(tubal.fft(a, device=device), device=device)
    assert not back[0, 0].any()
    assert relative_error(back[1:], a[1:]) < 12 * eps(dtype)


@pytest.mark.parametrize("shape", [(150, 150, 6), (300, 70, 5), (70, 300, 4), (200, 140, 17), (3, 2, 5003)])
@pytest.mark.parametrize("kind", ["condition 1e6", "deficient", "collinear"])
def test_hard_spectra(device, dtype, rng, shape, kind):
    side = min(shape[:2])
    values = np.logspace(0, -6, side) if kind == "condition 1e6" else 1.0 * (np.arange(side) < side // 3 + 1)
    a = tubal_with_spectra(rng, shape, values, dtype)
    if kind == "collinear":
        i, j, k = np.ogrid[: shape[0], : shape[1], : shape[2]]
        a = (a[0, 0, 0] / (1 + 0.1 * i + 0.1 * j + k % 2)).astype(dtype)
    check_factorisations(a, device)


@pytest.mark.parametrize("n", [33, 260, 1030])
def test_large_products_and_inverses(device, dtype, rng, n):
    k = 16 if n < 1000 else 2
    a = tubal_with_spectra(rng, (n, n, k), np.logspace(0, -2, n), dtype)
    assert relative_error(tubal.product(a, a, device=device), t_product(a, a)) < limit(dtype) / 10
    assert relative_error(t_product(a, tubal.inverse(a, device=device)), unit(n, k)) < limit(dtype) * 100


@pytest.mark.parametrize("n", [1, 3, 8, 13, 16, 17, 32, 33, 300])
def test_rows_are_exchanged_where_the_diagonal_is_zero(device, dtype, rng, n):
    a = np.roll(unit(n, 7), 1, 0) + gaussian(rng, (n, n, 7), dtype) * (1 - np.eye(n))[..., None] / (10 * n)
    a = a.astype(dtype)
    assert relative_error(t_product(a, tubal.inverse(a, device=device)), unit(n, 7)) < limit(dtype)
    for columns in (1, 2 * n):
        b = gaussian(rng, (n, columns, 7), dtype)
        assert relative_error(t_product(a, tubal.solve(a, b, device=device)), b) < limit(dtype)


def test_an_inverse_at_condition_1e6(device, dtype, rng):
    for n in (2, 60):
        a = tubal_with_spectra(rng, (n, n, 5), np.logspace(0, -6, n), dtype)
        assert relative_error(t_product(a, tubal.inverse(a, device=device)), unit(n, 5)) < max(
            1e6 * eps(dtype), 1e6 * limit(np.float64)
        )
        x = tubal.solve(a, a[:, :1], device=device)
        assert relative_error(x, unit(n, 5)[:, :1]) < max(1e6 * eps(dtype), 1e6 * limit(np.float64))


def test_singular_frequencies_are_named(device, dtype, rng):
    spectrum = np.fft.rfft(rng.standard_normal((40, 40, 7)))
    spectrum[5, :, 2] = spectrum[6, :, 2] - 3 * spectrum[7, :, 2]
    for a, frequency in [
        ([[[1, 1]]], 1),
        ([[[0.1, 0.1, 0.1]]], "[12]"),
        (np.fft.irfft(spectrum, 7), "[25]"),
        ([[[0]]], 0),
        (np.zeros((20, 20, 3)), 0),
        (np.pad([[[1, 1]]], ((0, 0), (0, 0), (0, 32766))), 16384),
    ]:
        a = np.array(a, dtype)
        with pytest.raises(ValueError, match=f"singular at frequency {frequency}"):
            tubal.inverse(a, device=device)
        with pytest.raises(ValueError, match=f"singular at frequency {frequency}"):
            tubal.solve(a, a[:, :1], device=device)  # which has solutions


@pytest.mark.parametrize("tube", [[1, 1, 1, 1], [1, 0, -1, 0]], ids=str)
def test_a_rank_limit_where_some_frequencies_are_empty(device, dtype, rng, tube):
    a = (gaussian(rng, (9, 3), dtype) @ gaussian(rng, (3, 8), dtype))[..., None] * np.array(tube, dtype)
    u, s, v = tubal.svd(a, max_rank=3, device=device)
    assert relative_error(t_product(t_product(u, s), t_transpose(v)), a) < limit(dtype)
    check_orthogonal(u)
    check_orthogonal(v)


def test_zeros_and_many_tiny_slices(device, dtype, rng):
    check_factorisations(np.zeros((5, 3, 4), dtype), device)
    a = gaussian(rng, (2, 2, 1 << 16), dtype) / 2000 + unit(2, 1 << 16).astype(dtype)
    check_factorisations(a, device)
    assert relative_error(t_product(a, tubal.inverse(a, device=device)), unit(2, 1 << 16)) < limit(dtype)


@pytest.mark.parametrize("k", [1, 6, 7, 1 << 15])
def test_normalize(device, dtype, rng, k):
    plain = gaussian(rng, (50 if k < 10 else 5, 1, k), dtype)
    constant = np.repeat(plain[..., :1], k, -1)  # every frequency but the first is zero
    for x in (plain, constant, 0 * plain):
        v, scale = tubal.normalize(x, device=device)
        check_orthogonal(v)
        assert relative_error(t_product(v, scale), x) < limit(dtype)
        assert relative_error(np.fft.fft(wide(scale))[0], np.linalg.norm(np.fft.fft(wide(x)), axis=0)) < limit(dtype)


def test_scale_changes_nothing(device, dtype, rng):
    a = gaussian(rng, (6, 6, 8), dtype)
    for scale in [1e-30, 1e20, 1e36] if eps(dtype) > 1e-10 else [1e-300, 1e20, 1e305]:
        scaled = a * a.real.dtype.type(scale)
        for function in (tubal.qr, tubal.svd, lambda x, device: tubal.normalize(x[:, :1], device=device)):
            assert (
                relative_error(wide(function(scaled, device=device)[1]) / scale, function(a, device=device)[1]) < 1e-4
            )
        assert relative_error(wide(tubal.inverse(scaled, device=device)) * scale, tubal.inverse(a)) < 1e-3
        assert relative_error(tubal.compress(scaled, tol=1e-4, device=device).full(), scaled) < 1e-4


def test_a_chain_in_the_frequency_domain(device, dtype, rng):
    a, b = gaussian(rng, (7, 7, 10), dtype), gaussian(rng, (7, 1, 10), np.complex64)
    spectrum = tubal.fft(a, device=device)
    before = spectrum.slices.copy()
    u, s, v = tubal.svd(spectrum, device=device)
    q, r = tubal.qr(spectrum, device=device)
    column = tubal.fft(a[:, :1])
    for result, expected in [
        (tubal.product(tubal.product(u, s), tubal.transpose(v), device=device), a),
        (tubal.product(q, r), a),
        (tubal.product(spectrum, b), t_product(a, b)),
        (tubal.product(spectrum, tubal.solve(spectrum, b, device=device)), b),
        (tubal.inverse(tubal.inverse(spectrum), device=device), a),
        (tubal.product(*tubal.normalize(column, device=device)), a[:, :1]),
        (column, a[:, :1]),
    ]:
        assert relative_error(tubal.ifft(result), expected) < 1e-4
    assert np.array_equal(spectrum.slices, before)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_values_that_are_not_finite(device, bad):
    a = np.ones((3, 3, 4))
    a[1, 1, 1] = bad
    for function in (tubal.qr, tubal.svd, tubal.inverse, lambda a, device: tubal.compress(a, tol=0.1, device=device)):
        with pytest.raises(ValueError, match="NaN or infinity"):
            function(a, device=device)
    assert np.isfinite(tubal.product(a, a, device=device)).all(-1).sum() == 4


def test_refusals():
    a = np.ones((2, 3, 4))
    for call, message in [
        (lambda: tubal.product(a, np.ones((3, 2, 5))), "tubes have lengths 4 and 5"),
        (lambda: tubal.product(tubal.fft(a), np.ones((3, 2, 5))), "tubes have lengths 4 and 5"),
        (lambda: tubal.product(a, a), "needs an operand with 3 rows"),
        (lambda: tubal.inverse(a), "must be square"),
        (lambda: tubal.normalize(a), r"shape \(m, 1, k\)"),
        (lambda: tubal.qr(a[0]), r"shape \(m, n, k\)"),
        (lambda: tubal.fft(a[:0]), "no extent of 0"),
        (lambda: tubal.ifft(tubal.Spectrum(a + 0j, 4, True)), "needs 3 complex slices"),
        (lambda: tubal.compress(a), "give tol"),
        (lambda: tubal.compress(a, tol=1e-16), "under the reach"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.warns(tenfold.ToleranceWarning):
        tubal.svd(np.eye(3)[:, :, None], tol=0.1, max_rank=1)
