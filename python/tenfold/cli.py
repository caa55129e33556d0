"""The `tenfold` command: its arguments, reports and errors."""

import argparse
import ast
import json
import re
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from . import _commands, _compress_commands, _physics_commands, _sparse_commands
from ._calls import explained
from ._commands import Report


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\n")


def _index(text: str) -> tuple[Any, ...]:
    """Reads NumPy's notation, such as ``3,:,10:20``."""

    def item(part: str) -> Any:
        if ":" in part:
            return slice(*(int(bound) if bound.strip() else None for bound in part.split(":")))
        return ... if part.strip() == "..." else int(part)

    try:
        return tuple(item(part) for part in text.strip("[] ").split(","))
    except (ValueError, TypeError):
        raise argparse.ArgumentTypeError(f"'{text}' is not a slice such as 3,:,10:20") from None


def _axes(text: str) -> list[int]:
    try:
        return [int(part) for part in text.strip("()[] ").replace(",", " ").split()]
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not a list of modes such as 2,0,1") from None


def _tree(text: str) -> Any:
    try:
        return ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, TypeError):
        raise argparse.ArgumentTypeError(f"'{text}' is not a tree such as ((0,2),(1,3))") from None


def _bytes(text: str) -> int:
    found = re.fullmatch(r"(\d+\.?\d*(?:e\d{1,2})?) ?(?:([kmgt])(i?b?)|b)?", text.strip().lower())
    if found is None:
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 2GiB or 500MB")
    unit: int = (1000 if found[3] == "b" else 1024) ** " kmgt".index(found[2] or " ")
    return int(float(found[1]) * unit)


def _add_sparse_options(fit: argparse.ArgumentParser, predict: argparse.ArgumentParser) -> None:
    fit.add_argument("--rank", type=int, default=16, help="the columns of each factor (default 16)")
    fit.add_argument("--core-rank", type=int, help="the terms of the core; by default --rank")
    fit.add_argument("--method", choices=["als", "sgd"], help="by default als, up to a core rank of 64")
    fit.add_argument(
        "--epochs", type=int, help="run exactly this many; by default, until held-out entries stop improving"
    )
    fit.add_argument("--step", type=float, help="the first step of sgd, as a share of Newton's")
    fit.add_argument("--plot", type=Path, metavar="PNG", help="draw the learning curve into this image")
    predict.add_argument("output", type=Path, nargs="?", help="the .tns or .csv file to write the predictions to")
    for sub in (fit, predict):
        sub.add_argument("--index-base", type=int, choices=[0, 1], help="the first index of a .tns file")
        sub.add_argument(
            "--value",
            metavar="NAME",
            help="a table's column of values; by default rating, value, count, score or the last",
        )
        sub.add_argument("--modes", metavar="A,B", type=lambda names: names.split(","), help="its columns of labels")
        sub.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="its decimal mark, if that is unclear")
        sub.add_argument("--encoding", default="utf-8-sig", help="its encoding, if not UTF-8")


def _size(text: str) -> list[int]:
    try:
        return [int(side) for side in text.lower().split("x")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 100 or 12x4") from None


def _add_dmrg_options(dmrg: argparse.ArgumentParser) -> None:
    dmrg.add_argument("model", choices=["heisenberg", "xxz", "ising"], help="between nearest neighbours")
    dmrg.add_argument("size", type=_size, help="a chain's length, or a lattice such as 12x4")
    dmrg.add_argument("output", type=Path, help="the .npz to write, anew after each sweep")
    dmrg.add_argument("--max-rank", type=int, required=True, help="the largest bond dimension")
    dmrg.add_argument("--boundary", choices=["open", "periodic", "cylinder"], default="open", help="(default open)")
    dmrg.add_argument("--spin", default="1/2", help="1/2 (the default), 1, 3/2 and so on")
    dmrg.add_argument("--coupling", type=float, default=1.0, help="(default 1)")
    dmrg.add_argument("--anisotropy", type=float, help="for xxz, the factor of Sz Sz")
    dmrg.add_argument("--field", type=float, help="along z, by default 0; for ising along x, by default 1")
    dmrg.add_argument("--sites", type=int, choices=[1, 2], default=2, help="how many to optimise at once (default 2)")
    dmrg.add_argument("--sweeps", type=int, help="run exactly this many; by default, until the energy has converged")
    dmrg.add_argument("--max-sweeps", type=int, default=100, help="when to give up (default 100)")
    dmrg.add_argument("--energy-tol", type=float, help="the relative change in a sweep that counts as converged")
    dmrg.add_argument("--resume", action="store_true", help="go on from the output, if it exists")
    dmrg.add_argument("--plot", type=Path, metavar="PNG", help="draw the convergence into this image")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="tenfold", description="Compress, complete and permute arrays, fit sparse tensors, and find ground states."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        run: Callable[[argparse.Namespace], Report | None], summary: str, **files: str
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(run.__name__, help=summary, description=summary)
        sub.set_defaults(run=run)
        for name, meaning in files.items():
            sub.add_argument(name, type=Path, help=meaning)
        return sub

    array = "a .npy or .npz file, or FILE.h5:DATASET"
    saved = "a .npz file written by compress"
    compress = command(
        _compress_commands.compress,
        "compress an array",
        input=f"{array}; or a video",
        output="the .npz to write",
    )
    decompress = command(
        _compress_commands.decompress, "rebuild an array, or a slice", input=saved, output="the .npy or video to write"
    )
    info = command(_commands.info, "describe a compressed file", input=saved)
    complete = command(_commands.complete, "fill in the entries that are NaN", input=array, output="the .npy to write")
    permute = command(_commands.permute, "reorder the modes of an array", input=array, output="the .npy to write")
    entries = "a .tns, .csv or .tsv file, which may end in .gz"
    fit = command(_sparse_commands.fit, "fit a model to sparse entries", input=entries, output="the .npz to write")
    predict = command(
        _sparse_commands.predict,
        "predict entries, and score them if they have values",
        model="a .npz file written by fit",
        input=entries,
    )
    dmrg = command(_physics_commands.dmrg, "find the ground state of a spin model")
    demo = command(_compress_commands.demo, "compress a built-in example and check its error")

    compress.add_argument("--tol", type=float, help="the largest relative Frobenius error, such as 1e-3")
    compress.add_argument("--max-rank", type=int, help="the largest rank; it wins over --tol")
    compress.add_argument(
        "--format",
        choices=["tt", "ht", "tucker", "tubal", "auto"],
        help="tt by default, or tubal for a video; auto keeps the smallest of the first three that meets --tol",
    )
    compress.add_argument("--tree", type=_tree, help="for ht, pairs of modes such as '((0,2),(1,3))'; default balanced")
    compress.add_argument("--alone", action="store_true", help="under mpirun or torchrun, do not share the work")
    for sub in (compress, decompress):
        sub.add_argument("--memory-limit", type=_bytes, metavar="SIZE", help="such as 2GiB; by default, what is free")
    complete.add_argument("--rank", type=int, help="the tubal rank; by default, chosen on held-out entries")
    complete.add_argument("--max-iterations", type=int, default=500, help="when to give up (default 500)")
    permute.add_argument("--axes", type=_axes, required=True, help="the old mode of each new one, such as 2,0,1")
    permute.add_argument("--device", default="cpu", help="cpu (the default), cuda or cuda:N")
    for sub in (compress, complete, permute):
        sub.add_argument("--key", help="which array of a .npz or HDF5 file to read, if it has several")
    _add_sparse_options(fit, predict)
    _add_dmrg_options(dmrg)
    for sub in (compress, complete, fit, dmrg):
        sub.add_argument("--seed", type=int, default=0, help="the same seed, input and device give the same result")
    decompress.add_argument("--slice", type=_index, default=..., help="a part, in NumPy's notation, such as 3,:,10:20")
    info.add_argument("--plot", type=Path, metavar="PNG", help="draw the ranks and spectra, or how a run converged")
    demo.add_argument("--tol", type=float, default=1e-3, help="the largest relative error (default 1e-3)")
    demo.set_defaults(max_rank=None, seed=0, force=False, format="tt", tree=None, memory_limit=None)
    for sub in (compress, decompress, complete, fit, predict, dmrg, demo):
        sub.add_argument("--device", help="cpu, cuda or cuda:N; by default a GPU if there is one")
    for sub in (compress, decompress, complete, permute, fit, predict, dmrg, info):
        sub.add_argument("--force", action="store_true", help="replace an existing output")
    for sub in (compress, decompress, complete, permute, fit, predict, dmrg, info, demo):
        sub.add_argument("--json", action="store_true", help="print the report as JSON")
    return parser


def _readable(name: str, value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, tuple) and name != "tree":
        return (" x " if name == "shape" else ", ").join(map(str, value)) or "none"
    if isinstance(value, float):
        return f"{value:.13g}" if name.startswith("energy") else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _say(kind: str, message: object) -> None:
    sys.stderr.write(f"tenfold: {kind}: {' '.join(str(message).splitlines())}\n")  # at once, as shards share a terminal


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a partial output is removed
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            report = arguments.run(arguments)
    except KeyboardInterrupt:
        _say("error", "interrupted")
        return 130
    except (OSError, ValueError, TypeError, IndexError, MemoryError, RuntimeError) as error:
        _say("error", explained(error))
        return 1
    if report is None:
        return 0
    if arguments.json:
        print(json.dumps(report))
    else:
        width = max(15, *map(len, report))
        for name, value in report.items():
            print(f"{name.replace('_', ' '):<{width}} {_readable(name, value)}")
    return 0
