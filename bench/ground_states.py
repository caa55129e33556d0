"""Times DMRG on the Heisenberg chain beside TensorNetwork, TeNPy and quimb, none of them using symmetries."""

import io
import logging
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from measure import extra_memory, measure, profile, tolerated
from rounding import random_train
from tenfold import physics

CHAIN_OF_100 = -44.127739893


class Case(NamedTuple):
    """One sweep from a random state, with 10 Lanczos steps for each update."""

    length: int
    rank: int
    sites: int = 2
    extent: int = 2

    def __str__(self) -> str:
        return f"{self.sites}-site sweep, {self.length} sites of {self.extent} states, rank {self.rank}"


SUITES = {
    "cuda": {
        "main": [Case(100, 16), Case(100, 64), Case(100, 256), Case(40, 1024), Case(100, 256, 1)],
        "other": [Case(51, 23), Case(77, 100), Case(61, 301), Case(40, 600), Case(50, 150, 2, 3), Case(40, 777, 1)],
    },
    "cpu": {
        "main": [Case(100, 16), Case(100, 64), Case(40, 256), Case(40, 256, 1)],
        "other": [Case(51, 23), Case(37, 100), Case(20, 90, 2, 3)],
    },
}


def tensornetwork_sweep(case: Case, device: str) -> Callable[[], float]:
    import tensornetwork as tn

    if case.extent != 2:
        raise ValueError("its model is for spins of 1/2")
    # PyTorch has dropped these two.
    torch.Tensor.symeig = lambda matrix, eigenvectors: torch.linalg.eigh(matrix)
    torch.qr = torch.linalg.qr
    tn.matrixproductstates.dmrg.stdout = io.StringIO()
    cores = list(random_train(case.length, 2, case.rank, device).cores)
    ones = np.ones(case.length - 1)
    operator = tn.FiniteXXZ(ones, ones, np.zeros(case.length), np.float64, backend="numpy")
    operator = tn.FiniteMPO([torch.tensor(core, device=device) for core in operator.tensors], backend="pytorch")

    class Solver(tn.FiniteDMRG):
        """It compares energies in NumPy, so they must be on the host."""

        def _optimize_1s_local(self, **options: Any) -> float:
            return float(super()._optimize_1s_local(**options))

        def _optimize_2s_local(self, **options: Any) -> float:
            return float(super()._optimize_2s_local(**options))

    def run() -> float:
        with torch.device(device):
            solver = Solver(tn.FiniteMPS(cores, backend="pytorch"), operator)
            sweep = partial(solver.run_two_site, case.rank) if case.sites == 2 else solver.run_one_site
            return sweep(num_sweeps=1, num_krylov_vecs=10)

    return run


def tenpy_sweep(case: Case, device: str) -> Callable[[], float]:
    from tenpy import MPS, SingleSiteDMRGEngine, SpinChain, TwoSiteDMRGEngine

    logging.disable()
    spin = (case.extent - 1) / 2
    model = SpinChain({"L": case.length, "S": spin, "conserve": None, "bc_MPS": "finite"})
    cores = [
        core.numpy().transpose(1, 0, 2) for core in random_train(case.length, case.extent, case.rank, device).cores
    ]
    options = {
        "mixer": False,
        "diag_method": "lanczos",
        "lanczos_params": {"N_min": 10, "N_max": 10},
        "trunc_params": {"chi_max": case.rank, "svd_min": None, "trunc_cut": None},
    }

    def run() -> float:
        state = MPS.from_Bflat(model.lat.mps_sites(), cores, form=None, unit_cell_width=case.length)
        engine = (TwoSiteDMRGEngine if case.sites == 2 else SingleSiteDMRGEngine)(state, model, dict(options))
        engine.sweep()
        return engine.update_stats["E_total"][-1]

    return run


def quimb_sweep(case: Case, device: str) -> Callable[[], float]:
    """Its eigensolver has no fixed number of steps, and keeps its own loose default."""
    import quimb.tensor as qtn

    operator = qtn.MPO_ham_heis(case.length, S=(case.extent - 1) / 2)
    start = qtn.MPS_rand_state(case.length, case.rank, phys_dim=case.extent)

    def run() -> float:
        solver = qtn.DMRG(operator, bond_dims=case.rank, cutoffs=0.0, bsz=case.sites, p0=start)
        solver.opts["local_eig_ham_dense"] = False  # its default is far slower at small ranks
        solver.solve(max_sweeps=2, sweep_sequence="RL")
        return solver.energy

    return run


def row(name: str, milliseconds: float, energy: float, remark: str) -> None:
    print(f"  {name:<16}{milliseconds:10.1f} ms   energy {energy:.10f}   {remark}", flush=True)


def compare_peers(peers: dict[str, Callable[[], Callable[[], float]]], ours: float) -> None:
    for name, prepare in peers.items():
        with tolerated(name):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                milliseconds, energy = measure(prepare(), runs=2)
            row(name, milliseconds, energy, f"{milliseconds / ours:.1f}x our time")


def compare(case: Case, device: str, rivals: str, profiled: bool) -> None:
    print(case)
    torch.manual_seed(1)
    start = random_train(case.length, case.extent, case.rank, device)
    ham = physics.heisenberg(case.length, site=case.extent)
    run = partial(physics.dmrg, ham, case.rank, initial=start, sweeps=1, sites=case.sites, lanczos_steps=10)
    ours, result = measure(run, runs=3)
    remark = f"{1e3 * result.history[0].seconds:.1f} ms after the set-up"
    if device == "cuda" and case.rank <= 256:
        remark += f", extra memory {extra_memory(run) / 2**20:.0f} MiB"
    row("Tenfold", ours, result.energy, remark)
    if profiled:
        profile(run)
    peers = {"TensorNetwork": tensornetwork_sweep} | (
        {"TeNPy": tenpy_sweep, "quimb": quimb_sweep} if device == "cpu" else {}
    )
    compare_peers({name: partial(peer, case, device) for name, peer in peers.items() if rivals == "all"}, ours)


def tenpy_from_nothing() -> Callable[[], float]:
    """From the Néel state, raising the rank as Tenfold does."""
    from tenpy import MPS, SpinChain, TwoSiteDMRGEngine

    model = SpinChain({"L": 100, "S": 0.5, "conserve": None, "bc_MPS": "finite"})
    state = MPS.from_product_state(model.lat.mps_sites(), ["up", "down"] * 50, unit_cell_width=100)
    options = {
        "chi_list": {0: 16, 2: 64, 3: 256},
        "trunc_params": {"svd_min": 1e-7},
        "max_E_err": 1e-10,
        "max_S_err": 1,
    }
    return lambda: TwoSiteDMRGEngine(state, model, options).run()[0]


def compare_all(device: str, suite: str, rivals: str, profiled: bool) -> None:
    for case in SUITES[device][suite]:
        compare(case, device, rivals, profiled)
    if suite != "main":
        return
    print("from nothing, 100 sites, max_rank=256")
    run = partial(physics.dmrg, physics.heisenberg(100), 256, device=device)
    ours, result = measure(run, runs=2)
    row("Tenfold", ours, result.energy, f"off by {result.energy - CHAIN_OF_100:.1e} after {len(result.history)} sweeps")
    if profiled:
        profile(run)
    if device == "cpu" and rivals == "all":
        compare_peers({"TeNPy": tenpy_from_nothing}, ours)
    for name, work in {
        "variance": partial(physics.variance, result.hamiltonian, result.state, device=device),
        "entropy": result.entropy,
        "Sz": partial(result.expectation, "Sz"),
        "all Sz Sz": partial(result.correlation, "Sz", "Sz"),
    }.items():
        start = time.perf_counter()
        work()
        print(f"  {name:<16}{1e3 * (time.perf_counter() - start):10.1f} ms")
