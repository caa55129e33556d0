"""Times the rounding of sums of trains beside torchTT and tntorch."""

import math
from functools import partial
from typing import Any

import torch
from measure import compare_peers, measure, row
from tenfold.tt import TensorTrain

# The order, the extent, the rank of each term, and the sum.
SUITES = {
    "cuda": {
        "main": [(30, 32, 64, "a + a"), (100, 2, 256, "a + a")],
        "other": [(30, 32, 64, "a + 0.01 b"), (100, 2, 256, "a + 0.01 b"), (21, 13, 45, "a + a"), (50, 4, 8, "a + a")],
    },
    "cpu": {
        "main": [(30, 32, 64, "a + a"), (40, 2, 256, "a + a")],
        "other": [(30, 32, 64, "a + 0.01 b"), (40, 2, 256, "a + 0.01 b"), (21, 13, 45, "a + a"), (50, 4, 8, "a + a")],
    },
}


def random_train(order: int, extent: int, rank: int, device: str) -> TensorTrain:
    ranks = [min(rank, extent**bond, extent ** (order - bond)) for bond in range(order + 1)]
    cores = [torch.randn(ranks[k], extent, ranks[k + 1], dtype=torch.float64, device=device) for k in range(order)]
    return TensorTrain(core / math.sqrt(extent * core.shape[2]) for core in cores)


def torchtt_round(cores: list[torch.Tensor], rank: int) -> list[torch.Tensor]:
    import torchtt

    return torchtt.TT(cores).round(eps=1e-12, rmax=rank).cores


def tntorch_round(cores: list[torch.Tensor], rank: int) -> list[torch.Tensor]:
    import tntorch

    train = tntorch.Tensor([core.clone() for core in cores])
    train.round_tt(rmax=rank)
    return train.cores


def compare(case: tuple[int, int, int, str], device: str, rivals: str) -> None:
    order, extent, rank, terms = case
    print(f"round {terms}, {order} modes of {extent}, float64, rank {2 * rank} to {rank}")
    torch.manual_seed(1)
    a, b = (random_train(order, extent, rank, device) for _ in range(2))
    total = a + a if terms == "a + a" else a + 0.01 * b

    def true_error(cores: Any) -> float:
        return (TensorTrain(cores) - total).norm() / total.norm()

    ours, result = measure(partial(total.round, max_rank=rank))
    row("Tenfold", ours, true_error(result.cores), f"largest rank {max(result.ranks)}")
    tol = max(1.25 * math.sqrt(order - 1) * result.error, 1e-12)
    milliseconds, result = measure(partial(total.round, tol=tol))
    row(f"Tenfold, tol={tol:.3g}", milliseconds, true_error(result.cores), f"largest rank {max(result.ranks)}")
    runs = {"torchTT": torchtt_round, "tntorch": tntorch_round} if rivals == "all" else {}
    compare_peers({name: partial(run, list(total.cores), rank) for name, run in runs.items()}, ours, true_error)
