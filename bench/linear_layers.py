"""Times the layers' forward and backward passes, and a forward-only step."""

import contextlib
import copy
import math
from collections.abc import Callable, Iterator
from functools import partial

import torch
from measure import extra_memory, measure, profile, tolerated
from tenfold import nn

SQUARE = (8, 8, 8, 8), (8, 8, 8, 8)
WIDE = (16, 16, 36), (16, 16, 16)

# (in_shape, out_shape), rank, batch
SUITES = {
    "cuda": {
        "main": [(SQUARE, 16, 64), (SQUARE, 16, 4096), (WIDE, 16, 4096)],
        "other": [
            (((7, 9, 7, 9), (9, 7, 5, 11)), 13, 3001),
            (((8, 8, 12), (12, 16, 16)), 16, 8192),
            (((4, 8, 8, 4), (4, 8, 8, 4)), 8, 16384),
            (((8, 16, 8, 16), (16, 8, 16, 8)), 16, 1024),
            (((4,) * 6, (4,) * 6), 4, 2048),
            (((4096, 1), (1, 11008)), 200, 2048),
            (SQUARE, 64, 4096),
            (WIDE, 16, 64),
        ],
    },
    "cpu": {
        "main": [(SQUARE, 16, 64), (SQUARE, 16, 512), (WIDE, 16, 256)],
        "other": [
            (((7, 9, 7, 9), (9, 7, 5, 11)), 13, 301),
            (((8, 8, 12), (12, 16, 16)), 16, 512),
            (((4, 8, 8, 4), (4, 8, 8, 4)), 8, 128),
            (((4,) * 6, (4,) * 6), 4, 256),
            (SQUARE, 16, 1),
        ],
    },
}


class ByHand(torch.nn.Module):
    """The same layer in PyTorch: the cores on each side of one cut are merged, and then applied in turn."""

    def __init__(self, layer: torch.nn.Module) -> None:
        super().__init__()
        self.tree, self.cut = isinstance(layer, nn.HTLinear), (len(layer.in_shape) + 1) // 2
        self.cores, self.bias = copy.deepcopy(layer.cores), copy.deepcopy(layer.bias)

    def subtree(self, cores: list[torch.Tensor]) -> torch.Tensor:
        if len(cores) == 1:
            return cores[0]
        middle = 2 * ((len(cores) + 3) // 4) - 1
        right = torch.einsum("pjs,rst->pjrt", self.subtree(cores[middle:-1]), cores[-1])
        return torch.einsum("oir,pjrt->opijt", self.subtree(cores[:middle]), right).flatten(0, 1).flatten(1, 2)

    def chain(self, cores: list[torch.Tensor]) -> torch.Tensor:
        if len(cores) == 1:
            return cores[0]
        return torch.einsum("aoir,rpjs->aopijs", self.chain(cores[:-1]), cores[-1]).flatten(1, 2).flatten(2, 3)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        cores = list(self.cores)
        if self.tree:
            left = self.subtree(cores[: 2 * self.cut - 1])
            right = torch.einsum("pjs,rs->rpj", self.subtree(cores[2 * self.cut - 1 : -1]), cores[-1][..., 0])
        else:
            left, right = self.chain(cores[: self.cut])[0], self.chain(cores[self.cut :])[..., 0]
        digits = x.view(len(x), left.shape[1], right.shape[2])
        if right.shape[1] * left.shape[1] <= left.shape[0] * right.shape[2]:
            y = torch.einsum("birp,oir->bop", torch.einsum("bij,rpj->birp", digits, right), left)
        else:
            y = torch.einsum("bojr,rpj->bop", torch.einsum("bij,oir->bojr", digits, left), right)
        return y.flatten(1) + self.bias.to(y.dtype)


def tensorly_torch(layer: torch.nn.Module, implementation: str) -> torch.nn.Module:
    import tltorch

    return tltorch.FactorizedLinear(
        layer.in_shape, layer.out_shape, True, "blocktt", (1, *layer.ranks, 1), implementation, device=layer.bias.device
    )


@contextlib.contextmanager
def precision(name: str, device: str) -> Iterator[None]:
    torch.set_float32_matmul_precision("high" if name == "tf32" else "highest")
    with torch.autocast(device, torch.bfloat16, enabled=name == "bfloat16"):
        yield
    torch.set_float32_matmul_precision("highest")


def step(layer: torch.nn.Module, x: torch.Tensor, dy: torch.Tensor) -> list[torch.Tensor]:
    y = layer(x)
    return [y.detach(), *torch.autograd.grad(y, [x, *layer.parameters()], dy)]


def step_time(layer: torch.nn.Module, x: torch.Tensor, dy: torch.Tensor) -> float:
    return measure(partial(step, layer, x, dy), 50)[0]


def replay_time(layer: torch.nn.Module, x: torch.Tensor, dy: torch.Tensor) -> float:
    """The same step from a CUDA graph, which leaves out Python and autograd."""
    x, graph = x.detach().requires_grad_(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step(layer, x, dy)
    return measure(graph.replay, 50)[0]


def rows(layer: torch.nn.Module, batch: int, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    x, dy = (torch.randn(batch, size, device=layer.bias.device) for size in (layer.in_features, layer.out_features))
    return x.to(dtype).requires_grad_(), dy.to(dtype)


def compare(layer: torch.nn.Module, batch: int, setting: str, peers: str, profiled: bool) -> None:
    device = layer.bias.device.type
    x, dy = rows(layer, batch, torch.bfloat16 if setting == "bfloat16" else torch.float32)
    exact = step(ByHand(layer).double(), x.double(), dy.double())

    def errors(model: torch.nn.Module) -> str:
        y, dx, *others = (float((a - b).norm() / b.norm()) for a, b in zip(step(model, x, dy), exact, strict=True))
        return f"errors: output {y:.1e}, input {dx:.1e}, parameters {max(others):.1e}"

    others: dict[str, Callable[[], torch.nn.Module]] = {}
    if peers != "none":
        others["nn.Linear"] = partial(torch.nn.Linear, layer.in_features, layer.out_features, device=device)
        others["PyTorch by hand"] = partial(ByHand, layer)
    if peers == "all" and isinstance(layer, nn.TTLinear) and setting == "float32":
        others |= {
            f"TensorLy-Torch {way}": partial(tensorly_torch, layer, way) for way in ("factorized", "reconstructed")
        }
    with precision(setting, device):
        ours = step_time(layer, x, dy)
        memory = f"; workspace {extra_memory(partial(step, layer, x, dy)) / 2**20:.0f} MiB" if x.is_cuda else ""
        print(f"  {setting:<9}{'Tenfold':<29}{ours:9.3f} ms   {errors(layer)}; {layer.plan(batch)}{memory}")
        if x.is_cuda and batch <= 256 and setting == "float32":
            dense = torch.nn.Linear(layer.in_features, layer.out_features, device=device)
            step(dense, x, dy)
            times = replay_time(layer, x, dy), replay_time(dense, x, dy)
            print(f"{'':<11}{'Tenfold in a CUDA graph':<29}{times[0]:9.3f} ms   nn.Linear in one: {times[1]:.3f} ms")
        if profiled:
            profile(partial(step, layer, x, dy))
        for name, make in others.items():
            with tolerated(name):
                peer = make()
                theirs = step_time(peer, x, dy)
                remark = errors(peer) if isinstance(peer, ByHand) else ""
                print(f"{'':<11}{name:<29}{theirs:9.3f} ms   {theirs / ours:.2f}x our time   {remark}")


def sweep_batches(layer: torch.nn.Module, settings: list[str]) -> None:
    device = layer.bias.device.type
    dense = torch.nn.Linear(layer.in_features, layer.out_features, device=device)
    batches = [4**power for power in range(8 if device == "cuda" else 5)]
    print(f"{type(layer).__name__} {layer.in_shape}: nn.Linear's time over ours, at batches of {batches}")
    for setting in settings:
        with precision(setting, device):
            data = (rows(layer, batch, torch.bfloat16 if setting == "bfloat16" else torch.float32) for batch in batches)
            print(f"  {setting:<9}", *(f"{step_time(dense, *pair) / step_time(layer, *pair):6.2f}" for pair in data))


def compare_forward_only(layer: torch.nn.Module, population: int, profiled: bool) -> None:
    device = layer.bias.device
    ours, by_hand = (
        torch.nn.Sequential(first, torch.nn.ReLU(), torch.nn.Linear(layer.out_features, 10, device=device))
        for first in (layer, ByHand(layer))
    )
    x, labels = torch.randn(128, layer.in_features, device=device), torch.randint(10, (128,), device=device)
    loss = torch.nn.functional.cross_entropy

    @torch.no_grad()
    def loop(sigma: float = 0.01) -> torch.Tensor:
        centre = torch.nn.utils.parameters_to_vector(by_hand.parameters())
        gradient, moved = torch.zeros_like(centre), centre.clone()
        torch.nn.utils.vector_to_parameters(moved, by_hand.parameters())  # which become views of it
        for _ in range(population):
            noise = sigma * torch.randn_like(centre)
            torch.add(centre, noise, out=moved)
            above = loss(by_hand(x), labels)
            torch.sub(centre, noise, out=moved)
            gradient += (above - loss(by_hand(x), labels)) * noise
        moved.copy_(centre)
        return gradient / (2 * population * sigma**2)

    estimate = partial(nn.EvolutionStrategy(ours, loss, population).estimate, x, labels)
    batched, looped = measure(estimate)[0], measure(loop, 2)[0]
    print(f"forward-only step, {type(layer).__name__} of rank {max(layer.ranks)}, population {population}, batch 128")
    print(f"  Tenfold {batched:.2f} ms; a PyTorch loop {looped:.0f} ms, {looped / batched:.1f}x our time")
    if profiled:
        profile(estimate)


def compare_all(device: str, suite: str, peers: str, profiled: bool) -> None:
    torch.manual_seed(0)
    settings = ["float32", "tf32", "bfloat16"] if device == "cuda" else ["float32"]
    for shapes, rank, batch in SUITES[device][suite]:
        for kind in nn.TTLinear, nn.HTLinear:
            sides = " -> ".join(f"{math.prod(shape)} {shape}" for shape in shapes)
            print(f"{kind.__name__} {sides}, rank {rank}, batch {batch}", flush=True)
            for setting in settings if suite == "main" else settings[:1]:
                compare(kind(*shapes, rank, device=device), batch, setting, peers, profiled)
    if suite == "main" and peers != "none":
        for shapes in SQUARE, WIDE:
            sweep_batches(nn.TTLinear(*shapes, 16, device=device), settings)
        for kind, rank in (nn.TTLinear, 6), (nn.HTLinear, 15):
            layer = kind((4, 8, 8, 4), (4, 8, 8, 4), rank, device=device)
            compare_forward_only(layer, 1000 if device == "cuda" else 100, profiled)
