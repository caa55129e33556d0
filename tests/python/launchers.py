"""Starts several processes on this machine."""

import os
import shutil
import subprocess
import sys

import pytest


def launch(engine, count, *command, **options):
    """The finished mpirun or torchrun. One that hangs fails the test."""
    if engine == "mpi":
        if shutil.which("mpirun") is None:
            pytest.skip("no mpirun")
        launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", count]
    else:
        launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", count, "--no-python"]
        launcher += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    arguments = ["timeout", "-k", 10, 200, *launcher, *command]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, env=environment, **options)
    assert done.returncode != 124, done.stderr
    return done
