"""Real processes under real launchers. On a machine with one GPU, they share it."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import tenfold
from launchers import launch
from reference import train_like

TENFOLD = [sys.executable, "-m", "tenfold"]


@pytest.fixture(scope="module")
def big(tmp_path_factory):
    """A sixth-order tensor of 64 MiB."""
    path = tmp_path_factory.mktemp("shards") / "x.npy"
    np.save(path, train_like(np.random.default_rng(0), (16,) * 6, 4, "gentle", np.float32))
    return path


@pytest.fixture
def folder(big, tmp_path):
    (tmp_path / "x.npy").symlink_to(big)
    return tmp_path


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(("engine", "count"), [("mpi", 2), ("mpi", 3), ("gloo", 3), ("nccl", 1)])
def test_the_library(device, folder, engine, count):
    if (engine, device) == ("nccl", "cpu"):
        pytest.skip("NCCL is for GPUs")
    done = launch(engine, count, sys.executable, Path(__file__).with_name("shard_cases.py"), engine, device, folder)
    assert done.returncode == 0, done.stderr
    assert len(list(folder.glob("passed-*"))) == count


@pytest.mark.parametrize(("engine", "count", "family"), [("mpi", 2, "tt"), ("mpi", 3, "auto"), ("gloo", 2, "ht")])
def test_the_command_line(device, folder, engine, count, family):
    command = f"compress x.npy y.npz --tol 1e-3 --format {family} --memory-limit 8MiB --device {device} --json"
    done = launch(engine, count, *TENFOLD, *command.split(), cwd=folder)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert (report["shards"], report["reads"], names(folder)) == (count, 2, ["x.npy", "y.npz"])
    x = np.load(folder / "x.npy")
    assert np.linalg.norm(tenfold.load(folder / "y.npz").full() - x) <= 1e-3 * np.linalg.norm(x)


def test_a_bad_file_on_one_machine_ends_all(folder):
    (folder / "other").mkdir()
    (folder / "other" / "x.npy").write_text("no array")
    command = [*TENFOLD, "compress", "x.npy", "y.npz", "--tol", "1e-3"]
    done = launch("mpi", 1, *command, ":", "-n", 1, "--wdir", folder / "other", *command, cwd=folder)
    assert done.returncode != 0
    assert "x.npy is not a .npy or .npz file of numbers (on shard 1)" in done.stderr
    assert names(folder) == ["other", "x.npy"]


def test_different_jobs_are_not_mixed(folder):
    def two_jobs(*options):
        first, second = ([*TENFOLD, "compress", "x.npy", name, "--max-rank", 4, *options] for name in "ab")
        return launch("mpi", 1, *first, ":", "-n", 1, *second, cwd=folder)

    assert "pass --alone" in two_jobs().stderr
    assert names(folder) == ["x.npy"]
    assert two_jobs("--alone").returncode == 0
    assert names(folder) == ["a", "b", "x.npy"]


KILLED = """
import itertools, os, signal, sys
from tenfold import _shards, cli

def dying(sum, sums=itertools.count()):
    def counted(self, values):
        if self.own == 1 and len(values) > 100 and next(sums) == 0:
            print("killed", flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
        sum(self, values)
    return counted

for engine in _shards.Shards.__subclasses__():
    engine.sum = dying(engine.sum)
sys.exit(cli.main())
"""


@pytest.mark.parametrize("engine", ["mpi", "gloo"])
def test_a_killed_shard_ends_the_job_and_keeps_the_old_output(folder, engine):
    (folder / "y.npz").write_text("old")
    command = ["compress", "x.npy", "y.npz", "--tol", "1e-3", "--force"]
    done = launch(engine, 2, sys.executable, "-c", KILLED, *command, cwd=folder)
    assert (done.returncode != 0, done.stdout.split()[0]) == (True, "killed")
    assert ((folder / "y.npz").read_text(), names(folder)) == ("old", ["x.npy", "y.npz"])


def test_comm_must_be_a_communicator():
    with pytest.raises(TypeError, match=r"mpi4py communicator or a torch\.distributed group, got str"):
        tenfold.tt.decompose(np.ones((3, 3)), tol=0.1, comm="world")
