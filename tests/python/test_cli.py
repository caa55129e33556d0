import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tenfold
from reference import relative_error, train_like
from tenfold.cli import main


@pytest.fixture
def x(tmp_path, monkeypatch, rng):
    """An array, saved as x.npy and compressed as t.npz in a fresh working folder."""
    monkeypatch.chdir(tmp_path)
    array = train_like(rng, (20, 30, 25), 8, "fast", np.float32, 1e-4)
    np.save("x.npy", array)
    tenfold.save("t.npz", tenfold.tt.decompose(array, tol=0.01))
    return array


@pytest.fixture
def run(capsys):
    def run_for_report(command):
        assert main([*command.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run_for_report


def folder():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("name", ["tt", "ht", "tucker", "tubal"])
def test_compress_and_decompress(x, run, device, name):
    report = run(f"compress x.npy y.npz --tol 0.01 --format {name} --device {device}")
    assert report["format"] == name
    run(f"decompress y.npz y.npy --device {device}")
    assert relative_error(np.load("y.npy"), x) == pytest.approx(report["error"], rel=0.05)
    assert report["error"] <= 0.01
    assert run("info y.npz").items() <= report.items()
    run(f"decompress y.npz part.npy --slice=-3,:,10:20:2 --device {device}")
    np.testing.assert_allclose(np.load("part.npy"), np.load("y.npy")[-3, :, 10:20:2], atol=1e-5)


def test_permute_leaves_its_input(x, run, device, capsys):
    np.save("counts.npy", np.asfortranarray((x * 100).astype(">i2")))
    before = folder()
    assert run(f"permute counts.npy y.npy --axes 2,0,1 --device {device}")["shape"] == [25, 20, 30]
    np.testing.assert_array_equal(np.load("y.npy"), np.load("counts.npy").transpose(2, 0, 1), strict=True)
    Path("y.npy").unlink()
    for command, message in [("counts.npy --axes 1,0,2 --force", "is the input"), ("y.npy --axes 1,0", "needs 3 axes")]:
        assert main(["permute", "counts.npy", *command.split()]) == 1
        assert message in capsys.readouterr().err
    assert folder() == before


def test_arrays_as_users_save_them(x, run):
    np.save("fortran.npy", np.asfortranarray(x.astype(">f4")))
    np.savez_compressed("one.npz", x)
    np.savez("two.npz", other=np.ones(3), field=x)
    for source in ("fortran.npy", "one.npz", "two.npz --key field"):
        assert run(f"compress {source} y.npz --tol 0.01 --force")["ranks"] == run("info t.npz")["ranks"]


def test_auto_keeps_the_smallest_that_meets_tol(x, run, rng, device):
    np.save(
        "tucker.npy", np.einsum("abc,ia,jb,kc", *rng.standard_normal((1, 3, 3, 3)), *rng.standard_normal((3, 40, 3)))
    )
    np.save("train.npy", train_like(rng, (2,) * 12, 2, "flat", np.float64))
    winners = set()
    for source in ("tucker.npy", "train.npy"):
        command = f"compress {source} y.npz --force --tol 1e-3 --device {device} --format"
        best = max((run(f"{command} {name}") for name in ("tt", "ht", "tucker")), key=lambda r: r["compression"])
        assert run(f"{command} auto")["format"] == run("info y.npz")["format"] == best["format"]
        winners.add(best["format"])
    assert winners == {"tt", "tucker"}
    np.save("ranked.npy", train_like(rng, (9, 9, 9), 2, "flat", np.float64))
    assert run(f"compress ranked.npy z.npz --tol 1e-3 --max-rank 2 --format auto --device {device}")["format"] == "tt"


def test_complete(x, run, rng, device):
    a = np.einsum("ir,jr,kr->ijk", *(rng.standard_normal((extent, 2)) for extent in (40, 30, 6)))
    np.save("gaps.npy", np.where(rng.random(a.shape) < 0.4, np.nan, a))
    report = run(f"complete gaps.npy filled.npy --device {device}")
    assert (report["rank"], report["converged"], report["undetermined_rows"]) == (2, True, [])
    assert relative_error(np.load("filled.npy"), a) < 1e-4


def test_a_tree(x, run):
    assert run("compress x.npy y.npz --tol 0.01 --format ht --tree (1,(2,0))")["tree"] == [1, [2, 0]]


def test_hdf5(x, run, capsys):
    h5py = pytest.importorskip("h5py")
    with h5py.File("one.h5", "w") as file:
        file.create_dataset("run 1/field", data=x.astype(">f4"), chunks=True, compression="gzip")
    with h5py.File("two.hdf5", "w") as file:
        file["a/b:c"], file["words"] = x, ["x", "y"]
    Path("cut.h5").write_bytes(Path("one.h5").read_bytes()[:999])
    Path("x.h5:y.npy").write_bytes(Path("x.npy").read_bytes())
    for source in ("one.h5", "two.hdf5:a/b:c", "two.hdf5:/a/b:c", "two.hdf5 --key a/b:c", "x.h5:y.npy"):
        assert run(f"compress {source} y.npz --tol 0.01 --force")["ranks"] == run("info t.npz")["ranks"]
    before = folder()
    for arguments, message in [
        ("two.hdf5 y.npz", "holds the arrays [a/b:c, words]"),
        ("two.hdf5:a y.npz", "holds the arrays"),
        ("two.hdf5:words y.npz", "must hold numbers"),
        ("absent.h5:x y.npz", "absent.h5: No such file"),
        ("cut.h5:x y.npz", "cannot be read as HDF5"),
        ("two.hdf5:a/b:c two.hdf5", "is the input"),
    ]:
        assert main(f"compress {arguments} --tol 0.1 --force".split()) == 1
        assert message in capsys.readouterr().err
    assert folder() == before


def test_plot(x, run):
    tenfold.save("ht.npz", tenfold.ht.decompose(x, tol=0.1))
    tenfold.save("tucker.npz", tenfold.tucker.decompose(x, tol=0.1))
    tenfold.save("zero.npz", tenfold.tt.decompose(np.zeros((3, 3)), tol=0.1))
    tenfold.save("vector.npz", tenfold.tt.decompose(np.ones(3), tol=0.1))
    for name in ("t", "ht", "tucker", "zero", "vector"):
        run(f"info {name}.npz --plot {name}.png")
        assert Path(f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_demo(run, device):
    report = run(f"demo --device {device}")
    assert report["measured_error"] <= report["tol"]
    assert report["compression"] > 10


def test_an_unmet_tol_is_said(x, capsys):
    assert main(["compress", "x.npy", "y.npz", "--tol", "1e-4", "--max-rank", "2"]) == 0
    output = capsys.readouterr()
    assert "warning: tt.decompose: max_rank=2 prevents" in output.err
    assert "tol met         no" in output.out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("compress x.npy t.npz --tol 0.1", "t.npz exists; pass --force"),
        ("compress x.npy x.npy --tol 0.1 --force", "is the input"),
        ("compress x.npy y.npz", "give --tol"),
        ("compress x.npy y.npz --max-rank 3 --format auto", "so give --tol"),
        ("compress x.npy y.npz --tol 0.1 --format ht --tree (0,1)", "omits mode 2"),
        ("compress x.npy y.npz --tol 0.1 --tree (0,1)", "--tree is for --format ht"),
        ("compress x.npy absent/y.npz --tol 0.1", "absent/y.npz: No such file"),
        ("compress x.npy . --tol 0.1 --force", "not a regular file"),
        ("compress absent.npy t.npz --tol 0.1 --force", "absent.npy: No such file"),
        ("compress cut.npy t.npz --tol 0.1 --force", "cut.npy is truncated"),
        ("compress cut.npz t.npz --tol 0.1 --force", "cut.npz is truncated"),
        ("compress empty.npy t.npz --tol 0.1 --force", "empty.npy is truncated"),
        ("compress text.npy t.npz --tol 0.1 --force", "not a .npy or .npz file"),
        ("compress words.npy t.npz --tol 0.1 --force", "must hold numbers"),
        ("compress nan.npy t.npz --tol 0.1 --force", "NaN or infinity"),
        ("compress t.npz y.npz --tol 0.1", "choose one with --key"),
        ("compress x.npy t.npz --tol 0.1 --force --device cuda:99", "usable GPU"),
        ("decompress t.npz x.npy", "x.npy exists"),
        ("decompress x.npy y.npy", "not a Tenfold file"),
        ("decompress t.npz x.npy --force --slice 99", "index 99 is outside mode 0"),
        ("info cut.npz", "cut.npz is truncated"),
        ("info t.npz --plot x.npy", "x.npy exists"),
    ],
)
def test_failures_are_one_line_and_lose_nothing(x, capsys, command, message):
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-9])
    Path("cut.npz").write_bytes(Path("t.npz").read_bytes()[:-90])
    Path("empty.npy").touch()
    Path("text.npy").write_text("1,2,3\n4,5,6\n")
    np.save("words.npy", np.array([["a", "b"]]))
    np.save("nan.npy", np.full((3, 3), np.nan))
    before = folder()
    assert main(command.split()) == 1
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert message in output.err
    assert folder() == before


def test_bad_arguments_are_one_line():
    command = [sys.executable, "-m", "tenfold", "decompress", "a", "b", "--slice", "1:x"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "'1:x' is not a slice" in done.stderr
