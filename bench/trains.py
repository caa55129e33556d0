"""Times tt.decompose beside its peers, and prints the errors and the share of the device's limit."""

import argparse
import math
from functools import partial
from typing import Any

import peers
import tenfold
import torch
from measure import compare_peers, extra_memory, measure, profile, row
from workloads import F32, Case, energy


def true_error(x: torch.Tensor, cores: Any) -> float:
    dense = torch.ones(1, dtype=x.dtype, device=x.device)
    for core in map(torch.as_tensor, cores):
        dense = dense.view(-1, len(core)) @ core.reshape(len(core), -1)
    return math.sqrt(energy(dense.view(x.shape).sub_(x)) / energy(x))


def time_tenfold(name: str, x: torch.Tensor, arguments: argparse.Namespace, **limits: Any) -> tuple[float, float]:
    run = partial(tenfold.tt.decompose, x, **limits)
    milliseconds, train = measure(run)
    error = true_error(x, train.cores)
    # No method can do with less than reading the input twice: once to find a basis, and once to project.
    parts = torch.view_as_real(x) if x.is_complex() else x
    remark = f"{2 * measure(parts.sum)[0] / milliseconds:4.0%} of the limit, largest rank {max(train.ranks)}"
    if x.is_cuda:
        remark += f", extra memory {extra_memory(run) / 2**20:.0f} MiB"
    row(name, milliseconds, error, remark)
    if arguments.profile:
        profile(run)
    return milliseconds, error


def compare(case: Case, arguments: argparse.Namespace) -> None:
    print(case)
    x = case.make(arguments.device)
    ours, error = time_tenfold("Tenfold", x, arguments, max_rank=case.rank)
    if (tol := 1.25 * math.sqrt(x.ndim - 1) * error) < 1:
        time_tenfold(f"Tenfold, tol={tol:.3g}", x, arguments, tol=tol)
    rivals = {} if arguments.peers == "none" else peers.by_hand(arguments.device)
    rivals |= peers.LIBRARIES if arguments.peers == "all" else {}
    compare_peers({name: partial(peer, x, case.rank) for name, peer in rivals.items()}, ours, partial(true_error, x))


def time_upload() -> None:
    case = Case((512, 512, 1024), F32, 32)
    x = case.make("cuda")
    host = x.cpu().numpy().copy()
    print(f"{case}, from 1 GiB of pageable host memory")
    milliseconds, train = measure(lambda: tenfold.tt.decompose(host, max_rank=case.rank, device="cuda"))
    upload = measure(lambda: torch.from_numpy(host).cuda())[0]
    error = true_error(x, [torch.from_numpy(core).cuda() for core in train.cores])
    row("Tenfold", milliseconds, error, f"PyTorch's upload alone takes {upload:.0f} ms")
