"""What an installed Tenfold offers beside its Python functions."""

import doctest
import subprocess
from pathlib import Path

import pytest
import tenfold
from launchers import launch


def test_the_cpp_examples_build_against_the_installed_package(tmp_path):
    example = Path(__file__).parents[2] / "examples" / "cpp"
    subprocess.run(["cmake", "-S", example, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={tenfold.__path__[0]}"], check=True)
    subprocess.run(["cmake", "--build", tmp_path], check=True)
    done = subprocess.run([tmp_path / "compress_field"], capture_output=True, text=True, check=True)
    assert done.stdout.startswith("ranks 6, 6;")
    done = launch("mpi", 3, tmp_path / "compress_shards")
    assert (done.returncode, done.stdout[:11]) == (0, "ranks 6, 6;"), done.stderr


@pytest.mark.parametrize(
    "module",
    [
        tenfold._train,
        tenfold._tt_matrix,
        tenfold.ht,
        tenfold.tucker,
        tenfold._contract,
        tenfold.tubal._algebra,
        tenfold.tubal._models,
        tenfold._svd,
        tenfold.physics._hamiltonian,
        tenfold.physics._dmrg,
        tenfold.physics._tree,
        tenfold.nn._layers,
        tenfold.nn._compress,
        tenfold.nn._evolution,
    ],
)
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(module)
    assert (failed, attempted > 0) == (0, True)
