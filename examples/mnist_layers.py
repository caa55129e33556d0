"""Trains 1024-1024-10 networks on MNIST padded to 32×32, whose first layer is dense, TT or HT."""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from tenfold import nn
from training import DEVICE, Batch, accuracy, losses, read_idx, shuffled, size, train

MODES = (4, 8, 8, 4)


@dataclass(frozen=True)
class Recipe:
    layer: Callable[[], torch.nn.Module]
    rate: float
    dropout: float = 0.2
    decay: float = 0.05
    steps: int = 10000
    forward_only: bool = False


# Each network's settings were chosen on the last 10,000 training images, never on the test set.
RECIPES = {
    "dense": Recipe(partial(torch.nn.Linear, 1024, 1024), 2e-3, dropout=0.5),
    "tt": Recipe(partial(nn.TTLinear, MODES, MODES, 6), 1e-2),
    "ht": Recipe(partial(nn.HTLinear, MODES, MODES, 15), 1e-2),
    "ht-small": Recipe(partial(nn.HTLinear, MODES, MODES, 8), 2e-2),
    "ht-forward-only": Recipe(partial(nn.HTLinear, MODES, MODES, 8), 1e-2, 0.12, 0.08, forward_only=True),
}


def network(recipe: Recipe) -> torch.nn.Module:
    layers = recipe.layer(), torch.nn.ReLU(inplace=True), torch.nn.Dropout(recipe.dropout), torch.nn.Linear(1024, 10)
    return torch.nn.Sequential(*layers).to(DEVICE)


def trained(recipe: Recipe, data: Batch, seed: int) -> torch.nn.Module:
    torch.manual_seed(seed)
    model = network(recipe)
    groups = [{"params": model.parameters(), "lr": recipe.rate, "weight_decay": recipe.decay}]
    if recipe.forward_only:
        strategy = nn.EvolutionStrategy(model, losses, {"0": 200, "3": 1200}, seed=seed)
        train(groups, shuffled(data, 4096), recipe.steps, partial(strategy.estimate, keep=256))
    else:
        train(groups, shuffled(data, 128), recipe.steps, lambda x, labels: losses(model(x), labels).mean().backward())
    return model


def load(folder: Path, part: str) -> Batch:
    images, labels = read_idx(folder, part)
    return (torch.nn.functional.pad(images, (2, 2, 2, 2)).flatten(1) - 0.1) / 0.275, labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds MNIST's four gzipped IDX files")
    parser.add_argument("--networks", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    torch.set_float32_matmul_precision("high")
    data, test = load(arguments.folder, "train"), load(arguments.folder, "t10k")
    dense_size = size(network(RECIPES["dense"]))
    for name in arguments.networks:
        start = time.perf_counter()
        models = [trained(RECIPES[name], data, seed) for seed in arguments.seeds]
        scores = [accuracy(model, [test]) for model in models]
        print(
            f"{name:<16}{size(models[0]):>10,} parameters, {dense_size / size(models[0]):5.1f}x smaller; accuracy "
            f"{statistics.mean(scores):.2f}% ({', '.join(f'{score:.2f}' for score in scores)}); "
            f"{(time.perf_counter() - start) / len(scores):.0f} s a seed",
            flush=True,
        )


if __name__ == "__main__":
    main()
