"""Times decompositions of host arrays under a memory limit, beside the link's rate and a two-pass method in PyTorch."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import peers
import tenfold
import torch
from measure import compare_peers, measure, row
from tenfold import tubal
from trains import true_error
from workloads import C64, F32, F64, Case, energy

GIB = 2**30
LIMITS = {"cuda": 2 * GIB, "cpu": GIB // 8}

# The first two of a main suite differ tenfold in size.
SUITES = {
    "cuda": {
        "main": [
            Case((40, 40, 40, 40, 42, 4), F32, 16),
            Case((40, 40, 40, 40, 42, 40), F32, 16),
            Case((1625,) * 3, F32, 32),
            Case((8,) * 8 + (128,), F64, 16),
        ],
        "other": [Case((211, 223, 227, 199), C64, 24), Case((50021, 293, 293), F32, 16), Case((65521, 65537), F32, 32)],
    },
    "cpu": {
        "main": [
            Case((25, 25, 25, 25, 23, 3), F32, 8),
            Case((25, 25, 25, 25, 23, 30), F32, 8),
            Case((640,) * 3, F32, 16),
        ],
        "other": [Case((8,) * 9, F64, 8), Case((101, 103, 107, 109), C64, 12), Case((16381, 16411), F32, 16)],
    },
}


def uploaded_blocks(matrix: torch.Tensor, device: str) -> Iterator[torch.Tensor]:
    """Blocks of columns. For a GPU, one is copied to pinned memory while the one before is sent and used."""
    blocks = matrix.split(max(1, 2**25 // matrix[:, 0].nbytes), 1)
    if device == "cpu":
        yield from blocks
        return
    slots = [(torch.empty(blocks[0].numel(), dtype=matrix.dtype, pin_memory=True), torch.cuda.Event()) for _ in "abc"]
    side = torch.cuda.Stream()
    for number, block in enumerate(blocks):
        pinned, sent = slots[number % 3]
        sent.synchronize()
        staged = pinned[: block.numel()].view(block.shape).copy_(block)
        with torch.cuda.stream(side):
            resident = staged.to(device, non_blocking=True)
            sent.record()
        sent.wait()
        resident.record_stream(torch.cuda.current_stream())
        yield resident


def two_passes(x: torch.Tensor, rank: int, device: str) -> list[torch.Tensor]:
    """One pass for the Gram matrix of the leading modes, and one to project. The rest is then small."""
    fused = next(count for count in range(1, x.ndim) if math.prod(x.shape[:count]) >= 8 * rank)
    matrix = x.view(math.prod(x.shape[:fused]), -1)
    if len(matrix) > 8192:
        raise MemoryError("its Gram matrix would pass the limit")
    values, vectors = torch.linalg.eigh(sum(block @ block.mH for block in uploaded_blocks(matrix, device)))
    root = (vectors * values.clamp(min=0).sqrt()).reshape(*x.shape[:fused], -1)
    cores = peers.sweep(root, rank, peers.gram_basis)[:-1]
    basis = cores[0][0]
    for core in cores[1:]:
        basis = (basis @ core.flatten(1)).view(-1, core.shape[2])
    rest = torch.cat([basis.mH @ block for block in uploaded_blocks(matrix, device)], 1)
    first, *others = peers.sweep(rest.view(-1, *x.shape[fused + 1 :]), rank, peers.gram_basis)
    return [*cores, first.reshape(len(rest), x.shape[fused], -1), *others]


def pinned_milliseconds_per_byte() -> float:
    pinned = torch.empty(GIB, dtype=torch.uint8, pin_memory=True)
    return measure(partial(torch.empty_like(pinned, device="cuda").copy_, pinned))[0] / GIB


def best_of_two(run: Callable[[], Any]) -> tuple[float, Any]:
    return min((measure(run, runs=0) for _ in range(2)), key=lambda timed: timed[0])


def compare(case: Case, device: str, link: float | None, with_peers: bool) -> None:
    x = case.make(device)
    host = np.empty(x.shape, x[(0,) * x.ndim].cpu().numpy().dtype)
    torch.from_numpy(host).copy_(x)
    print(f"{case}, {host.nbytes / GIB:.1f} GiB")

    def time_tenfold(name: str, family: Any, **limits: Any) -> tuple[float, Any]:
        run = partial(family.decompose, host, device=device, memory_limit=LIMITS[device], **limits)
        milliseconds, result = best_of_two(run)
        reads, peak, spilled, _ = result.usage
        remark = f"{reads} reads, peak {peak / 2**20:.0f} MiB, spilled {spilled / 2**20:.0f} MiB"
        if link is not None:  # the slowest pass is charged with all the time that is not a transfer
            ideal = link * host.nbytes
            slowest = ideal / (milliseconds - (reads - 1) * ideal)
            remark += f", {reads * ideal / milliseconds:.0%} of the pinned rate, no pass under {slowest:.0%}"
        row(name, milliseconds, error_of(result.cores) if family is tenfold.tt else result.error, remark)
        return milliseconds, result

    def error_of(cores: Any) -> float:
        return true_error(x, [torch.as_tensor(core, device=device) for core in cores])

    ours, train = time_tenfold("Tenfold TT", tenfold.tt, max_rank=case.rank)
    tol = 1.25 * math.sqrt(x.ndim - 1) * train.error
    time_tenfold(f"Tenfold TT, tol={tol:.3g}", tenfold.tt, tol=tol)
    time_tenfold("Tenfold HT", tenfold.ht, max_rank=case.rank)
    if min(case.shape) > case.rank:
        time_tenfold("Tenfold Tucker", tenfold.tucker, max_rank=case.rank)
    if with_peers:
        peer = partial(two_passes, torch.from_numpy(host), case.rank, device)
        peer = peer if device == "cpu" else partial(peers.in_tf32, peer)
        compare_peers({"PyTorch, two passes": peer}, ours, error_of, best_of_two)
    if host.nbytes > 2 * GIB:
        return
    milliseconds = measure(partial(train.full, device=device, memory_limit=LIMITS[device], out=host), runs=0)[0]
    row("Tenfold full(out=)", milliseconds, train.error, f"{host.nbytes / milliseconds / 1e6:.1f} GB/s")


def compare_tubal(device: str) -> None:
    case = Case((1024, 1024, 256) if device == "cuda" else (320, 320, 160), F32, 16)
    a = case.make(device).cpu().numpy().copy()
    print(f"Tubal, {case}, under a limit of its own size")
    runs = {
        "product": (partial(tubal.product, a, a), lambda result: result),
        "svd": (partial(tubal.svd, a, max_rank=case.rank), lambda result: result[1]),
        "compress": (partial(tubal.compress, a, tol=0.05), lambda result: result.full(device=device)),
    }
    for name, (run, dense) in runs.items():
        resident, expected = best_of_two(partial(run, device=device))
        milliseconds, result = best_of_two(partial(run, device=device, memory_limit=a.nbytes))
        expected, result = (torch.from_numpy(dense(each)).to(device) for each in (expected, result))
        difference = math.sqrt(energy(result - expected) / energy(expected))
        row(name, milliseconds, difference, f"against the result with no limit, which takes {resident:.0f} ms")


def compare_all(device: str, suite: str, with_peers: bool) -> None:
    link = pinned_milliseconds_per_byte() if device == "cuda" else None
    print(f"memory_limit {LIMITS[device] // 2**20} MiB" + (f"; 1 GiB pinned takes {link * GIB:.1f} ms" if link else ""))
    for case in SUITES[device][suite]:
        compare(case, device, link, with_peers)
    if suite == "main":
        compare_tubal(device)
