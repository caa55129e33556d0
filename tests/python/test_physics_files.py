import json
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tenfold
from exact import random_terms, summed
from tenfold import physics
from tenfold.cli import main

SAVED = Path(__file__).parent / "saved"


@pytest.fixture(autouse=True)
def _fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_results_come_back_whole(rng):
    result = physics.dmrg(summed([2, 3, 2, 2], random_terms(rng, [2, 3, 2, 2], 8)), 2, sweeps=2)
    tenfold.save("x.npz", result)
    loaded = tenfold.load("x.npz")
    assert (loaded.history, loaded.converged, loaded.variance) == (result.history, result.converged, result.variance)
    tree = physics.uniform_ttn(np.diag([1.0, -1, -1, 2]), 4, 3, sweeps=5)
    tenfold.save("x.npz", tree)
    loaded = tenfold.load("x.npz")
    assert (loaded.history, loaded.expectation("X")) == (tree.history, tree.expectation("X"))


def test_version_4_opens():
    result = tenfold.load(SAVED / "ground-state-version-4.npz")
    assert result.converged and result.variance < 1e-12
    assert (
        result.energy
        == pytest.approx(physics.energy(physics.heisenberg(4), result.state))
        == pytest.approx(-0.75 - 3**0.5 / 2)
    )
    tree = tenfold.load(SAVED / "uniform-tree-version-4.npz")
    assert tree.ranks == (3, 3) and tree.expectation("Z") == pytest.approx(1) == pytest.approx(-tree.energy_per_site)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("ground-state", {"history": np.zeros((0, 4))}),
        ("ground-state", {"factors": [[0, 0, 9]]}),
        ("ground-state", {"matrix_sides": [3]}),
        ("ground-state", {"shape": [2, 2, 2]}),
        ("uniform-tree", {"core_1": np.ones((3, 3, 2))}),
        ("uniform-tree", {"history": 1.0}),
    ],
)
def test_damage_is_refused(name, change):
    with np.load(SAVED / f"{name}-version-4.npz") as saved:
        np.savez("x.npz", **{**saved, **change})
    with pytest.raises(ValueError, match="damaged"):
        tenfold.load("x.npz")


@pytest.mark.parametrize(
    ("command", "ham"),
    [
        ("heisenberg 5 --spin 1 --coupling 2", lambda: physics.heisenberg(5, site="spin-1", coupling=2)),
        (
            "xxz 2x3 --anisotropy -0.5 --field 0.2 --boundary cylinder",
            lambda: physics.xxz((2, 3), -0.5, field=0.2, periodic=(False, True)),
        ),
        ("ising 8 --boundary periodic --sites 1", lambda: physics.ising(8, periodic=True)),
    ],
)
def test_the_command_solves_named_models(capsys, device, command, ham):
    model, size, *options = command.split()
    assert (
        main(["dmrg", model, size, *f"x.npz --max-rank 16 --device {device} --plot x.png --json".split(), *options])
        == 0
    )
    out, err = capsys.readouterr()
    report = json.loads(out)
    assert report["energy"] == pytest.approx(np.linalg.eigvalsh(ham().to_tt_matrix().full())[0], abs=1e-11)
    assert report["converged"] and len(err.splitlines()) == report["sweeps"]
    assert tenfold.load("x.npz").energy == report["energy"] and Path("x.png").read_bytes().startswith(b"\x89PNG")


def test_other_commands_read_the_results(capsys):
    for name in ("uniform-tree", "ground-state"):
        assert main(["info", str(SAVED / f"{name}-version-4.npz"), "--plot", f"{name}.png"]) == 0
    assert "-1.616025403784" in capsys.readouterr().out
    assert main(["decompress", str(SAVED / "ground-state-version-4.npz"), "x.npy"]) == 0
    assert np.linalg.norm(np.load("x.npy")) == pytest.approx(1)
    assert main(["decompress", str(SAVED / "uniform-tree-version-4.npz"), "y.npy"]) == 1


def test_the_example_draws_its_picture(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["example", "x.png", "--sites", "20"])
    runpy.run_path(SAVED.parents[2] / "examples" / "heisenberg_chain.py", run_name="__main__")
    assert "-8.6824733344" in capsys.readouterr().out and Path("x.png").stat().st_size > 10000


def test_an_interrupted_run_resumes_from_its_checkpoint(capsys):
    command = ["dmrg", "heisenberg", "20", "x.npz", "--max-rank", "80", "--device", "cpu", "--resume"]
    with subprocess.Popen(
        [sys.executable, "-m", "tenfold", *command, "--sweeps", "9999"], stderr=subprocess.PIPE
    ) as run:
        run.stderr.readline()
        run.send_signal(signal.SIGTERM)
        assert run.wait() == 130
    done = len(tenfold.load("x.npz").history)
    assert main([*command, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["sweeps"] > done and report["energy"] == pytest.approx(-8.682473334399, abs=1e-10)
    assert [path.name for path in Path().iterdir()] == ["x.npz"]


def test_every_checkpoint_can_be_resumed():
    checkpoints = []
    physics.dmrg(physics.heisenberg(12), 4, on_sweep=checkpoints.append)
    for checkpoint in checkpoints:
        tenfold.save("x.npz", checkpoint)
        assert main(["dmrg", "heisenberg", "12", "x.npz", "--max-rank", "4", "--resume", "--device", "cpu"]) == 0
        assert max(tenfold.load("x.npz").state.ranks) == 4


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("heisenberg 12 x.npz", "exists"),
        ("ising 12 x.npz --resume", "another model"),
        ("heisenberg 12 x.npz --resume --coupling 2", "another model"),
        ("heisenberg 12 x.npz --resume", "would cut"),
        ("xxz 12 y.npz", "--anisotropy"),
        ("ising 12 y.npz --spin 1", "Pauli"),
        ("heisenberg 12 y.npz --spin 0.5", "spin-1/2"),
        ("heisenberg 12 y.npz --boundary cylinder", "12x4"),
        ("heisenberg 0 y.npz", "at least 1"),
        ("heisenberg 12 y.npz --plot y.doc", "image format"),
    ],
)
def test_the_command_refuses_and_loses_nothing(capsys, command, message):
    tenfold.save("x.npz", physics.dmrg(physics.heisenberg(12), 40, sweeps=1))
    before = Path("x.npz").read_bytes()
    assert main(["dmrg", *command.split(), "--max-rank", "8"]) == 1
    assert message in capsys.readouterr().err
    assert [path.read_bytes() for path in Path().iterdir()] == [before]
