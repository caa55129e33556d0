"""The command `dmrg`."""

import sys
import time
import warnings
from argparse import Namespace
from dataclasses import replace

import numpy as np

from . import physics
from ._commands import Report, chosen_device, describe, opened_plot
from ._disk import check_replaceable, replacing
from ._files import load, write
from ._plot import plot_convergence
from .physics import GroundState, Hamiltonian


def _model(arguments: Namespace) -> Hamiltonian:
    if (arguments.anisotropy is None) == (arguments.model == "xxz"):
        raise ValueError("the model xxz needs --anisotropy, and no other takes it")
    if arguments.model == "ising" and arguments.spin != "1/2":
        raise ValueError("the model ising has Pauli matrices, so its spin is 1/2")
    if arguments.boundary == "cylinder" and len(arguments.size) != 2:
        raise ValueError("a cylinder needs a size such as 12x4")
    options = {
        "coupling": arguments.coupling,
        "periodic": {"open": False, "periodic": True, "cylinder": (False, True)}[arguments.boundary],
        **({} if arguments.field is None else {"field": arguments.field}),
    }
    if arguments.model == "ising":
        return physics.ising(arguments.size, **options)
    anisotropy = 1.0 if arguments.model == "heisenberg" else arguments.anisotropy
    return physics.xxz(arguments.size, anisotropy, site=f"spin-{arguments.spin}", **options)


def _checkpoint(arguments: Namespace, ham: Hamiltonian) -> GroundState | None:
    """The run that --resume goes on from."""
    if not arguments.resume or not arguments.output.exists():
        return None
    earlier = load(arguments.output)
    if not isinstance(earlier, GroundState):
        raise ValueError(f"{arguments.output} is not a result of dmrg, so it cannot be resumed")
    terms, saved = ham._arrays(), earlier.hamiltonian._arrays()
    if ham.shape != earlier.shape or not all(np.array_equal(terms[name], saved[name]) for name in terms):
        raise ValueError(f"{arguments.output} is of another model, so it cannot be resumed")
    # Early sweeps run at ranks up to 32 whatever the limit is.
    if max(earlier.state.ranks, default=1) > max(arguments.max_rank, 0 if earlier.converged else 32):
        raise ValueError(f"{arguments.output} has rank {max(earlier.state.ranks)}, which --max-rank would cut")
    return earlier


def _variance(result: GroundState) -> float | None:
    """It may need more memory than the run did, and is not worth the rest of the report."""
    try:
        return result.variance
    except MemoryError as error:
        warnings.warn(f"no variance: {error}", stacklevel=1)
        return None


def dmrg(arguments: Namespace) -> Report:
    ham = _model(arguments)
    device = chosen_device(arguments.device)
    earlier = _checkpoint(arguments, ham)
    overwrite = arguments.force or earlier is not None
    check_replaceable(arguments.output, overwrite)

    def joined(result: GroundState) -> GroundState:
        return replace(result, history=(earlier.history if earlier else ()) + result.history)

    def after_sweep(result: GroundState) -> None:
        with replacing(arguments.output, overwrite=overwrite or len(result.history) > 1) as file:
            write(file, result := joined(result))
        energy, lost, rank, seconds = result.history[-1]
        facts = f"energy {energy:.13g}, rank {rank}, discarded {lost:.1e}, {seconds:.2f} s"
        print(f"sweep {len(result.history)}: {facts}", file=sys.stderr)

    options = {name: getattr(arguments, name) for name in ("sites", "sweeps", "max_sweeps", "energy_tol", "seed")}
    with opened_plot(arguments, overwrite) as image:
        start = time.perf_counter()
        result = joined(
            physics.dmrg(ham, arguments.max_rank, initial=earlier, device=device, on_sweep=after_sweep, **options)
        )
        seconds = time.perf_counter() - start
        if image:
            plot_convergence(result, image, arguments.plot)
    return describe(result, arguments.output) | {"variance": _variance(result), "device": device, "seconds": seconds}
