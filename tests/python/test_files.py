from pathlib import Path

import numpy as np
import pytest
import tenfold
from reference import gaussian, rebuild
from tenfold import tt


def test_round_trip_to_exactly_the_named_file(decompose, dtype, rng, tmp_path):
    with pytest.warns(tenfold.ToleranceWarning):
        train = decompose(gaussian(rng, (2,) * 10 + (5, 4), dtype), tol=0.01, max_rank=3)
    tenfold.save(tmp_path / "données 1", train)
    loaded = tenfold.load(tmp_path / "données 1")
    assert type(loaded) is type(train)
    assert (loaded.error, loaded.tol_met, loaded.dtype) == (train.error, False, dtype)
    assert all(np.array_equal(a, b) for a, b in zip(loaded.cores, train.cores, strict=True))
    assert [path.name for path in tmp_path.iterdir()] == ["données 1"]


def test_version_1_opens():
    train = tenfold.load(Path(__file__).parent / "saved" / "tt-version-1.npz")
    assert (train.ranks, train.tol_met) == ((2, 2), True)
    np.testing.assert_allclose(rebuild(train.cores), np.arange(24).reshape(2, 3, 4), atol=1e-12)


@pytest.mark.parametrize("name", ["ht", "tucker", "tt-matrix", "tubal", "tubal-completion"])
def test_version_2_opens(name):
    result = tenfold.load(Path(__file__).parent / "saved" / f"{name}-version-2.npz")
    expected = np.arange(24).reshape((4, 6) if name == "tt-matrix" else (2, 3, 4))
    np.testing.assert_allclose(result.full(), expected, atol=1e-12)
    assert name != "ht" or result.tree == ((2, 0), 1)


@pytest.mark.parametrize("tree", [[0, 1, -1, 1, -1], [0, 1, 2, -1], [-1, 0, 1, 2, -1], [0.5, 1, -1, 2, -1], [], 3])
def test_a_damaged_tree_is_refused(tmp_path, tree):
    with np.load(Path(__file__).parent / "saved" / "ht-version-2.npz") as saved:
        np.savez(tmp_path / "x.npz", **{**saved, "tree": tree})
    with pytest.raises(ValueError, match="damaged"):
        tenfold.load(tmp_path / "x.npz")


def test_a_failed_save_keeps_the_old_file(tmp_path):
    (tmp_path / "x.npz").write_bytes(b"old")
    with pytest.raises(TypeError, match="must be a TensorTrain"):
        tenfold.save(tmp_path / "x.npz", np.ones(3))
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tenfold_version": None}, "not a Tenfold file"),
        ({"tenfold_version": 5}, "format version 5"),
        ({"format": "other"}, "format is 'other'"),
        ({"core_1": None}, "lacks 'core_1'"),
        ({"core_1": np.ones((2, 4, 1))}, "left rank"),
        ({"shape": (3,)}, "damaged"),
        ({"shape": (3, 5)}, "extents"),
        ({"core_0": np.array([None])}, "file of numbers"),
    ],
)
def test_inconsistent_files_are_refused(tmp_path, change, message):
    path = tmp_path / "x.npz"
    tenfold.save(path, tt.decompose(np.eye(3, 4), tol=0.1))
    with np.load(path) as saved:
        arrays = {**saved, **change}
    np.savez(path, **{name: value for name, value in arrays.items() if value is not None})
    with pytest.raises(ValueError, match=message):
        tenfold.load(path)
