"""Other ways to get a tensor train of a given rank. Each takes a PyTorch tensor and returns the cores."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

Peer = Callable[[torch.Tensor, int], list[Any]]


def sweep(x: Any, rank: int, basis_of: Callable[[Any, int], Any]) -> list[Any]:
    cores, left, rest = [], 1, x
    for extent in x.shape[:-1]:
        rest = rest.reshape(left * extent, -1)
        basis = basis_of(rest, min(rank, *rest.shape))
        cores.append(basis.reshape(left, extent, -1))
        left, rest = basis.shape[1], basis.conj().T @ rest
    return [*cores, rest.reshape(left, -1, 1)]


def gram_basis(a: Any, rank: int) -> Any:
    linalg = torch.linalg if torch.is_tensor(a) else np.linalg
    if a.shape[0] <= a.shape[1]:
        return linalg.eigh(a @ a.conj().T)[1][:, -rank:]
    return linalg.qr(a @ linalg.eigh(a.conj().T @ a)[1][:, -rank:])[0]


def subspace_basis(a: torch.Tensor, rank: int) -> torch.Tensor:
    """A random range with one power step, which is the least that comes within 1% of the best error."""
    width = rank + 16
    if min(a.shape) <= 2 * width:
        return gram_basis(a, rank)
    q = torch.linalg.qr(a @ torch.randn(a.shape[1], width, dtype=a.dtype, device=a.device))[0]
    q = torch.linalg.qr(a @ (q.mH @ a).mH)[0]
    return q @ gram_basis(q.mH @ a, rank)


def in_tf32(run: Callable[..., Any], *arguments: Any) -> Any:
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        return run(*arguments)
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


def tensorly_randomised(x: torch.Tensor, rank: int) -> list[Any]:
    import tensorly
    from tensorly.decomposition import tensor_train

    tensorly.set_backend("pytorch" if x.is_cuda else "numpy")
    ranks = [min(rank, math.prod(x.shape[:bond]), math.prod(x.shape[bond:])) for bond in range(x.ndim + 1)]
    return list(tensor_train(x if x.is_cuda else x.numpy(), ranks, svd="randomized_svd"))


def tntorch_eig(x: torch.Tensor, rank: int) -> list[Any]:
    import tntorch

    return tntorch.Tensor(x, ranks_tt=rank, algorithm="eig", device=x.device).cores


def torchtt_svd(x: torch.Tensor, rank: int) -> list[Any]:
    import torchtt

    return torchtt.TT(x, eps=1e-12, rmax=rank).cores


def by_hand(device: str) -> dict[str, Peer]:
    peers: dict[str, Peer] = {
        "PyTorch Gram + eigh": partial(sweep, basis_of=gram_basis),
        "PyTorch subspace iteration": lambda x, rank: in_tf32(sweep, x, rank, subspace_basis),
    }
    if device == "cpu":
        peers["NumPy Gram + eigh"] = lambda x, rank: sweep(x.numpy(), rank, gram_basis)
    return peers


LIBRARIES: dict[str, Peer] = {
    "TensorLy randomised": tensorly_randomised,
    "tntorch eig": tntorch_eig,
    "torchTT": torchtt_svd,
}
