"""What the examples of layers share: IDX files, and one way to train every network."""

import gzip
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

Batch = tuple[Tensor, Tensor]

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def read_idx(folder: Path, part: str) -> Batch:
    """The "train" or "t10k" part of MNIST or Fashion-MNIST: images from 0 to 1, and labels."""

    def values(name: str, header: int) -> Tensor:
        data = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(data, np.uint8, offset=header), device=DEVICE)

    return values("images-idx3", 16).view(-1, 1, 28, 28) / 255, values("labels-idx1", 8).long()


def shuffled(data: Batch, size: int) -> Iterator[Batch]:
    """Whole batches without end."""
    while True:
        order = torch.randperm(len(data[0]), device=DEVICE)
        for rows in order[: len(order) // size * size].split(size):
            yield data[0][rows], data[1][rows]


def losses(logits: Tensor, labels: Tensor) -> Tensor:
    return torch.nn.functional.cross_entropy(logits, labels, reduction="none")


def train(
    groups: list[dict], batches: Iterable[Batch], steps: int, find_gradients: Callable[[Tensor, Tensor], object]
) -> None:
    """AdamW, whose rate rises for a tenth of the steps and then falls along a cosine."""
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    rates = [group["lr"] for group in groups]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rates, steps, pct_start=0.1, cycle_momentum=False)
    for images, labels in itertools.islice(batches, steps):
        optimizer.zero_grad()
        find_gradients(images, labels)
        optimizer.step()
        schedule.step()


@torch.no_grad()
def accuracy(model: torch.nn.Module, batches: Iterable[Batch]) -> float:
    """In percent. The model is left in evaluation mode."""
    model.eval()
    return 100 * torch.cat([model(images).argmax(1) == labels for images, labels in batches]).double().mean().item()


def size(model: torch.nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())
