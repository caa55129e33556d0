"""The accuracy contract, over the shapes and spectra that reach each of the engine's methods."""

import warnings

import numpy as np
import pytest
import tenfold
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import SPECTRA, check, check_svd, check_train, eps, gaussian, train_like, wide, with_spectrum


def decompose_and_check(x, device, **limits):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tenfold.ToleranceWarning)
        train = tenfold.tt.decompose(x, device=device, **limits)
    check_train(x, train, **limits)
    return train


def tolerances(dtype):
    return [0.3, 1e-2, 1e-4, 2e-6] if eps(dtype) > 1e-10 else [0.3, 1e-2, 1e-5, 1e-8, 1e-12]


@settings(max_examples=60)
@given(data=st.data())
def test_small_trains(device, dtype, data):
    shape = data.draw(st.lists(st.integers(1, 9), min_size=1, max_size=5))
    rng = np.random.default_rng(data.draw(st.integers(0, 1000)))
    spectrum, noise = data.draw(st.sampled_from(list(SPECTRA))), data.draw(st.sampled_from([0, 1e-9, 1e-3]))
    x = train_like(rng, shape, data.draw(st.integers(1, 12)), spectrum, dtype, noise)
    tol = data.draw(st.sampled_from([None, *tolerances(dtype)]))
    max_rank = data.draw(st.integers(1, 12) if tol is None else st.none() | st.integers(1, 12))
    decompose_and_check(x, device, tol=tol, max_rank=max_rank)


@settings(max_examples=25)
@given(data=st.data())
def test_any_shape_spectrum_scale_and_tol(decompose, device, dtype, data):
    rng = np.random.default_rng(data.draw(st.integers(0, 10**6)))
    shares = rng.dirichlet(np.ones(data.draw(st.integers(2, 5))))
    shape = np.rint(2 ** (shares * rng.uniform(8, 16))).astype(int).tolist()
    x = train_like(rng, shape, rng.integers(1, 30), data.draw(st.sampled_from(list(SPECTRA))), dtype)
    single = eps(dtype) > 1e-10
    scale = 10 ** rng.uniform(*((-25, 25) if single else (-140, 140)))
    x = (scale * (wide(x) + 10 ** rng.uniform(-14, -1) * gaussian(rng, shape, dtype))).astype(dtype)
    tol = 10 ** rng.uniform(-5.5 if single else -12.5, -0.3)
    check(x, decompose(x, tol=tol, device=device), tol=tol)
    rank = int(rng.integers(1, 30))
    check(x, decompose(x, max_rank=rank, device=device), max_rank=rank)


@pytest.mark.parametrize("shape", [(121, 130), (400, 900), (3, 150, 200)])
@pytest.mark.parametrize("floor", [1e-7, 1e-9, 1e-12])
def test_a_flat_tail_that_a_gram_matrix_cannot_resolve(device, dtype, rng, shape, floor):
    *batch, m, n = shape
    left, right = (np.linalg.qr(wide(gaussian(rng, (*batch, side, m), dtype)))[0] for side in (m, n))
    for head in (np.logspace(0, np.log10(floor), 25), np.logspace(0, -3, 12)):
        values = np.concatenate([head, floor * np.linspace(1, 0.3, m - len(head))])
        a = (left * values @ right.swapaxes(-1, -2)).astype(dtype)
        for limits in [{"max_rank": 12}, {"max_rank": 20}, {"tol": max(1.2 * floor * m**0.5, 20 * eps(dtype))}]:
            u, s, vh = tenfold.svd(a, device=device, **limits)
            for entry in np.ndindex(*batch):
                check_svd(a[entry], (u[entry], s[entry], vh[entry]), **limits)


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("shape", [(45, 70), (120, 100), (300, 411)])
def test_matrices(device, dtype, rng, shape, spectrum):
    a = with_spectrum(rng, shape, spectrum, dtype)
    for limits in [{}, {"max_rank": 5}, {"max_rank": 40}, *({"tol": tol} for tol in tolerances(dtype))]:
        check_svd(a, tenfold.svd(a, device=device, **limits), **limits)
        if limits:
            decompose_and_check(a, device, **limits)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("values", [np.logspace(0, -17, 300), np.repeat([1, 3e-3, 1e-5, 1e-11, 0], 60)])
def test_spectra_over_the_whole_range_of_double_precision(device, dtype, rng, values):
    u, v = (np.linalg.qr(gaussian(rng, (extent, 300), dtype))[0] for extent in (300, 1300))
    a = (u * values) @ v.conj().T
    check_svd(a, tenfold.svd(a, device=device))
    for limits in [{"tol": 1e-13}, {"max_rank": 200}]:
        decompose_and_check(a, device, **limits)


@pytest.mark.parametrize("spectrum", ["fast", "power", "flat", "plateau", "floor"])
@pytest.mark.parametrize("shape", [(70, 17001), (17001, 70)])
def test_matrices_long_enough_to_sketch(device, dtype, rng, shape, spectrum):
    a = with_spectrum(rng, shape, spectrum, dtype)
    for limits in [{"max_rank": 14}, {"tol": 3e-2}, {"tol": tolerances(dtype)[-1]}]:
        decompose_and_check(a, device, **limits)


@pytest.mark.parametrize("spectrum", ["gentle", "power", "slow", "floor"])
@pytest.mark.parametrize(("shape", "limits"), [((600, 2100), {"max_rank": 6}), ((1400, 1300), {"tol": 0.06})])
def test_matrices_too_large_to_square(device, dtype, rng, shape, limits, spectrum):
    a = with_spectrum(rng, shape, spectrum, dtype)
    check_svd(a, tenfold.svd(a, device=device, **limits), **limits)


@pytest.mark.parametrize("shape", [(3500, 5001), (5000, 3500)])
def test_matrices_too_large_for_a_gpu_to_square(device, dtype, rng, shape):
    u, v = (np.linalg.qr(wide(gaussian(rng, (extent, 100), dtype)))[0] for extent in shape)
    values = SPECTRA["power"](np.arange(100))
    a = ((u * values) @ v.conj().T).astype(dtype)
    train = tenfold.tt.decompose(a, max_rank=20, device=device)
    error = np.linalg.norm(wide(train.full() - a)) / np.linalg.norm(values)
    assert error <= 1.01 * np.linalg.norm(values[20:]) / np.linalg.norm(values)
    assert train.error == pytest.approx(error, rel=0.05)


@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize("shape", [(2,) * 18, (3, 5, 2, 4, 7, 3, 5, 16), (9, 9, 20, 900)])
def test_fused_modes(device, dtype, rng, shape, noise):
    x = train_like(rng, shape, 10, "power", dtype, noise)
    for limits in [{"max_rank": 6}, {"max_rank": 12}, {"tol": 2e-2}, {"tol": 1e-3, "max_rank": 5}]:
        decompose_and_check(x, device, **limits)
    if not noise:
        assert max(decompose_and_check(x, device, tol=tolerances(dtype)[-1]).ranks) == 10


@pytest.mark.parametrize("seed", range(4))
def test_energy_in_a_few_columns_survives_the_sketch(device, rng, seed):
    a = 1e-4 * gaussian(rng, (96, 40000), np.float32)
    a[np.arange(40), 4096 * rng.integers(0, 9, 40) + rng.integers(0, 64, 40)] = np.linspace(1, 2, 40)
    check_train(a, tenfold.tt.decompose(a, max_rank=40, seed=seed, device=device), max_rank=40)


@pytest.mark.parametrize("spread", [0, 1.5, 2.5])
@pytest.mark.parametrize(("spectrum", "rank"), [("steps", 28), ("fast", 10), ("power", 12)])
def test_uneven_columns_and_clusters_at_the_cut(device, rng, spectrum, rank, spread):
    rows = gaussian(rng, (70, 30000), np.float64) * np.exp(spread * rng.standard_normal(30000))
    a = SPECTRA[spectrum](np.arange(70))[:, None] * rows / np.linalg.norm(rows, axis=1, keepdims=True)
    gram = a @ a.T
    optimum = np.linalg.eigvalsh(gram)[:-rank].sum()
    for seed in range(40):
        basis = tenfold.tt.decompose(a, max_rank=rank, seed=seed, device=device).cores[0][0]
        assert np.trace(gram) - np.trace(basis.T @ gram @ basis) <= 1.01**2 * optimum


def test_a_large_mean_does_not_hide_the_error(device, rng):
    x = (1.1 + 0.012 * train_like(rng, (100, 170, 100), 30, "slow", np.float32)).astype(np.float32)
    decompose_and_check(x, device, max_rank=4)
    decompose_and_check(x, device, tol=8e-3)


def test_smooth_function_passes_the_single_precision_gram_floor(device):
    axis = np.linspace(0, 1, 128, dtype=np.float32)
    x = 1 / (1 + axis[:, None, None] + axis[:, None] + axis)
    assert decompose_and_check(x, device, max_rank=8).error < 1e-6


@pytest.mark.parametrize("shape", [(3, 2, 30, 11), (500, 4, 6), (3, 150, 140)])
def test_batches(device, dtype, rng, shape):
    a = gaussian(rng, (*shape[:-1], 3), dtype) @ gaussian(rng, (*shape[:-2], 3, shape[-1]), dtype)
    a[0] *= 1e-30
    a[1] = 0
    check_svd(a, tenfold.svd(a, device=device))
    u, s, vh = tenfold.svd(a, tol=1e-4, device=device)
    assert s.shape == (*shape[:-2], 3)
    for entry in range(3):
        check_svd(a[entry][None], (u[entry][None], s[entry][None], vh[entry][None]), tol=1e-4)


def test_the_same_seed_gives_the_same_bits(device, dtype, rng):
    x = train_like(rng, (80, 150, 120), 30, "power", dtype, 1e-3)
    first, second = (tenfold.tt.decompose(x, max_rank=8, seed=3, device=device) for _ in range(2))
    assert all(np.array_equal(a, b) for a, b in zip(first.cores, second.cores, strict=True))
