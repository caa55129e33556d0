import math
import signal
from pathlib import Path

import numpy as np
import pytest
import tenfold
from hypothesis import given, settings
from hypothesis import strategies as st
from tenfold import sparse


@pytest.fixture(params=["als", "sgd"], scope="session")
def method(request):
    return request.param


def planted(shape, count, rank, noise, mean=1.0, skew=2, dtype="float64"):
    """Training and test entries of a sum of products whose factors have this mean."""
    rng = np.random.default_rng(1)
    coords = (rng.random((count, len(shape))) ** skew * shape).astype(int)
    factors = [rng.normal(mean, 1, (extent, rank)) / math.hypot(mean, 1) for extent in shape]
    terms = math.prod(factor[column] for factor, column in zip(factors, coords.T, strict=True))
    values = 3 + terms @ (-1.0) ** np.arange(rank) / math.sqrt(rank) + noise * rng.standard_normal(count)
    x = sparse.SparseTensor(coords, values.astype(dtype), shape)
    return x[count // 10 :], x[: count // 10]


def rmse(model, x, device=None):
    return math.sqrt(np.mean((model.predict(x.coords, device=device) - x.values) ** 2))


def by_definition(model, coords):
    parts = list(zip(model.biases, model.factors, model.cores, coords.T, strict=True))
    terms = math.prod((factor @ core)[column] for _, factor, core, column in parts)
    return model.mean + sum(bias[column] for bias, _, _, column in parts) + terms.sum(axis=1)


@pytest.mark.parametrize(
    ("shape", "rank", "mean", "skew"),
    [
        ((300, 200), 4, 0, 1),
        ((300, 60, 20), 4, 1, 2),
        ((100, 80, 60), 3, 0, 1),
        ((3, 40, 1, 30, 20), 2, 1, 2),
        ((6,) * 10, 2, 2, 1),
    ],
)
def test_defaults_come_close_to_the_noise(device, method, shape, rank, mean, skew):
    train, test = planted(shape, 40000, rank, 0.1, mean, skew)
    model = sparse.fit(train, method=method, device=device)
    assert rmse(model, test, device) < 0.11
    assert model.held_out_rmse == pytest.approx(rmse(model, test), rel=0.1)
    assert len(model.history) < 200 * (3 if method == "sgd" else 1)


def test_a_fit_that_has_come_to_rest_stops(device):
    train, test = planted((100, 100), 200_000, 4, 0.5)
    model = sparse.fit(train, device=device)
    assert len(model.history) < 18
    assert rmse(model, test) < 1.001 * rmse(sparse.fit(train, epochs=40, device=device), test)


def test_exact_data_is_fitted_exactly(device):
    train, test = planted((40, 30, 20), 10000, 3, 0, mean=0, skew=1)
    assert rmse(sparse.fit(train, device=device), test) < 1e-4


def test_noise_is_not_fitted(device, method):
    train, test = planted((400, 300, 50), 20000, 1, 100)
    assert rmse(sparse.fit(train, method=method, device=device), test) < 1.005 * test.values.std()


@pytest.mark.parametrize("seed", range(3))
def test_rare_spikes_are_not_taken_for_structure(device, seed):
    rng = np.random.default_rng(seed)
    x = sparse.SparseTensor(rng.integers((400, 300, 20), size=(80000, 3)), rng.random(80000) < 0.002)
    assert rmse(sparse.fit(x[:36000], device=device), x[36000:]) < 1.05 * x[36000:].values.std()


@pytest.mark.parametrize(("rank", "core_rank"), [(3, 12), (9, 5), (21, None), (64, None), (70, None)])
def test_ranks_are_chosen_at_run_time(device, rank, core_rank):
    train, test = planted((40, 30, 20), 10000, 2, 0.1, skew=1, dtype="float32")
    model = sparse.fit(train, rank, core_rank=core_rank, epochs=12 if rank <= 64 else 40, device=device)
    assert [factor.shape for factor in model.factors] == [(extent, rank) for extent in train.shape]
    assert {(core.shape, core.dtype) for core in model.cores} == {((rank, core_rank or rank), np.dtype("float32"))}
    assert (model.method, len(model.history)) == (("als", 12) if rank <= 64 else ("sgd", 40))
    assert rmse(model, test) < 0.12


@settings(max_examples=25)
@given(
    shape=st.lists(st.integers(1, 40), min_size=2, max_size=10),
    count=st.sampled_from([1, 2, 33, 999, 1500]),
    rank=st.integers(1, 20),
    core_rank=st.integers(1, 20),
    dtype=st.sampled_from(["float32", "float64"]),
)
def test_predictions_follow_the_definition(device, method, shape, count, rank, core_rank, dtype):
    x, _ = planted(shape, count, 2, 0.3, dtype=dtype)
    model = sparse.fit(x, rank, core_rank=core_rank, method=method, epochs=5, device=device)
    coords = np.random.default_rng(0).integers(shape, size=(50, len(shape)))
    predicted = model.predict(coords, device=device)
    assert predicted.dtype == dtype
    np.testing.assert_allclose(
        predicted, by_definition(model, coords), atol=1e-3 if dtype == "float32" else 1e-9, equal_nan=False
    )
    assert all(
        math.isfinite(epoch.train_rmse) and math.isnan(epoch.held_out_rmse) == (len(x) < 1000)
        for epoch in model.history
    )


@pytest.mark.parametrize(("scale", "offset"), [(1e6, 0), (1e-200, 0), (-1e200, 0), (1, 1e9)])
def test_the_units_do_not_matter(device, method, scale, offset):
    train, test = planted((40, 30, 20), 6000, 2, 0.1)
    plain = rmse(sparse.fit(train, method=method, device=device), test)
    model = sparse.fit(sparse.SparseTensor(train.coords, train.values * scale + offset), method=method, device=device)
    assert np.std((model.predict(test.coords) - offset) / scale - test.values) == pytest.approx(plain, rel=0.05)


@pytest.mark.parametrize("value", [0, 7.5])
def test_constant_values(device, method, value):
    x, _ = planted((40, 30, 20), 3000, 1, 0)
    model = sparse.fit(sparse.SparseTensor(x.coords, np.full(len(x), value)), method=method, device=device)
    np.testing.assert_array_equal(model.predict(x.coords), value)


def test_repeats_and_zeros_are_observations(device):
    coords = np.tile([[0, 0], [0, 0], [0, 0], [1, 1]], (200, 1))
    model = sparse.fit(sparse.SparseTensor(coords, np.tile([0, 0, 3, 10], 200)), device=device)
    np.testing.assert_allclose(model.predict([[0, 0], [1, 1]]), [1, 10], atol=0.05)


@pytest.mark.parametrize("step", [30, 1e9])
def test_a_step_far_too_long_is_recovered_from(device, step):
    train, test = planted((60, 40, 20), 10000, 2, 0.1)
    model = sparse.fit(train, step=step, device=device)
    assert model.method == "sgd"
    assert rmse(model, test) < 0.12
    assert np.isfinite(model.history).all()


def test_an_unseen_index_is_predicted_from_the_other_modes(device, rng):
    effects = rng.normal(0, 1, 30)
    coords = rng.integers((200, 30), size=(5000, 2)) * (1000, 1)
    model = sparse.fit(sparse.SparseTensor(coords, 5 + effects[coords[:, 1]] + rng.normal(0, 0.1, 5000)), device=device)
    for unseen in (1, 10**6, 2**62):
        np.testing.assert_allclose(
            model.predict([[unseen, j] for j in range(30)], device=device), 5 + effects, atol=0.05
        )


def test_results_repeat_whatever_the_layout(device):
    x, _ = planted((300, 5, 40), 20000, 2, 0.1)
    coords = x.coords.copy()
    first = sparse.fit(x, epochs=4, device=device)
    for other in (np.asfortranarray(coords), coords.astype(">u2"), np.repeat(coords.astype("i4"), 2, axis=1)[:, ::2]):
        again = sparse.fit(sparse.SparseTensor(other, x.values.astype(">f8"), x.shape), epochs=4, device=device)
        assert all(map(np.array_equal, first.factors, again.factors))
    assert not np.array_equal(first.factors[0], sparse.fit(x, epochs=4, seed=1, device=device).factors[0])
    np.testing.assert_array_equal(x.coords, coords)


def test_bad_input_is_named(device):
    coords, values = np.array([[0, 1], [2, 3]]), np.array([1.0, 2.0])
    for arguments, options, error, message in [
        ((coords, [1, np.nan]), {}, ValueError, "entry 1 is nan"),
        ((coords, values, (3, 3)), {}, ValueError, "entry 1 has index 3 in mode 1, whose extent is 3"),
        ((-coords, values, (3, 4)), {}, ValueError, "entry 0 has index -1"),
        ((coords * 1.0, values), {}, TypeError, "integers"),
        ((coords, values[:1]), {}, ValueError, "2 coordinates"),
        ((coords, values * 1j), {}, ValueError, "real"),
        ((coords[:0], values[:0], (3, 4)), {}, ValueError, "entries, got 0"),
        ((coords[:, :1], values), {}, ValueError, "order must be from 2 to 10"),
        ((np.zeros((2, 11), int), values), {}, ValueError, "order must be from 2 to 10"),
        ((coords, values), {"rank": 0}, ValueError, "rank must be"),
        ((coords, values), {"rank": 2.5}, TypeError, "rank must be an integer"),
        ((coords, values), {"rank": 129}, ValueError, "core_rank"),
        ((coords, values), {"rank": 65, "method": "als"}, ValueError, "at most 64"),
        ((coords, values), {"method": "newton"}, ValueError, "method"),
        ((coords, values), {"method": "als", "step": 1}, ValueError, "step is for"),
        ((coords, values), {"step": np.nan}, ValueError, "step must be positive"),
        ((coords, values), {"epochs": 0}, ValueError, "epochs"),
        ((coords, values, (10**12, 10**12)), {}, MemoryError, "688000000000000 more bytes are needed for the factors"),
    ]:
        with pytest.raises(error, match=message):
            sparse.fit(sparse.SparseTensor(*arguments), device=device, **options)
    model = sparse.fit(sparse.SparseTensor(coords, values), device=device)
    assert model.predict([], device=device).shape == (0,)
    for wrong, message in [
        ([[0, -1]], "index -1"),
        ([[0, 1, 2]], r"shape \(count, 2\)"),
        ([["a", "b"]], "without labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(wrong, device=device)


def test_progress_and_ctrl_c(device):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    x, _ = planted((40, 30, 20), 5000, 2, 0.1)
    with pytest.raises(KeyboardInterrupt):
        sparse.fit(x, device=device, progress=lambda _: signal.raise_signal(signal.SIGINT))
    seen = []
    sparse.fit(x, device=device, progress=seen.append)
    assert seen == sorted(seen)
    assert seen[0] < seen[-1] == 1


def test_a_model_saves_and_loads(device, tmp_path):
    x, test = planted((3, 2, 20), 2000, 2, 0.1, dtype="float32")
    labels = sparse.Labels(("a", "b", "c"), "value", (("007", "é\0", ""), ("x", "y"), tuple("abcdefghijklmnopqrst")))
    model = sparse.fit(sparse.SparseTensor(x.coords, x.values, x.shape, labels=labels), 4, core_rank=6, device=device)
    tenfold.save(tmp_path / "m.npz", model)
    loaded = tenfold.load(tmp_path / "m.npz")
    assert (loaded.history, loaded.best_epoch, loaded.labels) == (model.history, model.best_epoch, labels)
    np.testing.assert_array_equal(loaded.predict(test), model.predict(test))
    with np.load(tmp_path / "m.npz") as saved:
        for change in (
            {"core_1": np.ones((4, 5), "f4")},
            {"mean": np.nan},
            {"best_epoch": 999},
            {"labels": np.frombuffer(b"[1]", "u1")},
            {"history": np.ones(4)},
        ):
            np.savez(tmp_path / "bad.npz", **{**saved, **change})
            with pytest.raises(ValueError, match="damaged"):
                tenfold.load(tmp_path / "bad.npz")


def test_version_3_opens():
    model = tenfold.load(Path(__file__).parent / "saved" / "sparse-tucker-version-3.npz")
    np.testing.assert_allclose(model.predict([["2", "3"], ["4", "5"]]), [6, 20], atol=0.01)
    assert (model.labels.modes, model.labels.value, model.method) == (("row", "column"), "product", "als")
