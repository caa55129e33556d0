"""Times sparse fits beside row-wise least squares written by hand, and the .tns reader."""

import math
import statistics
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from measure import extra_memory, measure, row
from tenfold import sparse

NOISE = 0.5
SHAPES = {"cuda": ((480189, 17770, 2182), 100_000_000), "cpu": ((9600, 1200, 300), 2_000_000)}


def ratings(
    shape: tuple[int, ...], count: int, device: str, skew: float = 2
) -> tuple[sparse.SparseTensor, sparse.SparseTensor]:
    """Training and test entries of a planted model of rank 8, with main effects and noise. Popular indices crowd."""
    torch.manual_seed(0)
    terms = torch.tensor([1.0, -1.0] * 4, device=device).div(math.sqrt(8)).expand(count, 8).clone()
    coords = torch.empty(count, len(shape), dtype=torch.int32, device=device)
    for mode, extent in enumerate(shape):
        ranks = torch.rand(count, device=device).pow(skew).mul(extent).long() % extent
        coords[:, mode] = torch.randperm(extent, device=device)[ranks]
        terms *= torch.normal(1.0, 1.0, (extent, 8), device=device).div(math.sqrt(2))[ranks]
    x = sparse.SparseTensor(coords, torch.normal(terms.sum(1) + 3.5, NOISE), shape)
    return x[: count * 99 // 100], x[count * 99 // 100 :]


def rmse(predicted: torch.Tensor, x: sparse.SparseTensor) -> float:
    return math.sqrt(((torch.as_tensor(predicted) - torch.as_tensor(x.values)) ** 2).mean())


def sweeps_by_hand(x: sparse.SparseTensor, test: sparse.SparseTensor, rank: int = 16) -> Iterator[float]:
    """Vectorised ridge regression for each row, in NumPy and SciPy on a CPU. Yields the test error after each sweep."""
    on_gpu = x.values.is_cuda
    mean = x.values.mean()
    factors = [0.3 + 0.15 * torch.randn(extent, rank, device=x.values.device) for extent in x.shape]

    def features(coords: torch.Tensor, skipped: int | None) -> torch.Tensor:
        return math.prod(factor[coords[:, mode]] for mode, factor in enumerate(factors) if mode != skipped)

    while True:
        for mode, extent in enumerate(x.shape):
            sums = torch.zeros(extent, rank * (rank + 1), device=x.values.device)
            step = 1 << 22 if on_gpu else 1 << 15
            for first in range(0, len(x), step):
                coords, values = x.coords[first : first + step], x.values[first : first + step]
                z = features(coords, mode)
                right = torch.cat([z, (values - mean)[:, None]], 1)
                if on_gpu:
                    sums.index_add_(0, coords[:, mode], (z[:, :, None] * right[:, None]).flatten(1))
                else:
                    from scipy.sparse import csc_array

                    rows = csc_array(
                        (np.ones(len(z), "f4"), coords[:, mode].numpy(), np.arange(len(z) + 1)), (extent, len(z))
                    )
                    sums += torch.from_numpy(rows @ np.einsum("ei,ej->eij", z, right).reshape(len(z), -1))
            sums = sums.view(extent, rank, rank + 1)
            factors[mode] = torch.linalg.solve(sums[..., :-1] + 2 * torch.eye(rank, device=sums.device), sums[..., -1])
        yield rmse(mean + features(test.coords, None).sum(1), test)


def epoch_time(x: sparse.SparseTensor, method: str, rank: int = 16) -> float:
    return 1e3 * statistics.median(epoch.seconds for epoch in sparse.fit(x, rank, method=method, epochs=4).history)


def time_fits(x: sparse.SparseTensor, test: sparse.SparseTensor, peers: str) -> None:
    for method in ("als", "sgd"):
        milliseconds, model = measure(partial(sparse.fit, x, method=method), runs=2)
        reached = next((n for n, epoch in enumerate(model.history) if epoch.held_out_rmse < 1.1 * NOISE), None)
        remark = f"{len(model.history)} epochs, which take {1e3 * sum(epoch.seconds for epoch in model.history):.0f} ms"
        row(f"fit, {method}", milliseconds, rmse(model.predict(test), test), remark)
        if x.values.is_cuda:
            del model
            used = extra_memory(partial(sparse.fit, x, method=method, epochs=1))
            print(f"    memory: {used / len(x):.0f} bytes an entry")
        if reached is not None:
            milliseconds, model = measure(partial(sparse.fit, x, method=method, epochs=reached + 1), runs=2)
            row(f"  with epochs={reached + 1}", milliseconds, rmse(model.predict(test), test), "")
    milliseconds, predicted = measure(partial(model.predict, x), runs=3)
    row("predict the training entries", milliseconds, rmse(predicted, x), "")
    if peers != "none":
        start = time.perf_counter()
        sweeps, error = next(
            (n, error) for n, error in enumerate(sweeps_by_hand(x, test), 1) if error < 1.1 * NOISE or n == 12
        )
        row("least squares by hand", 1e3 * (time.perf_counter() - start), error, f"{sweeps} sweeps")


def time_reading(x: sparse.SparseTensor) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "x.tns")
        sparse.write(path, x[:10_000_000])
        print(f"  read .tns: {path.stat().st_size / measure(partial(sparse.read, path))[0] / 1e3:.0f} MB/s")


def compare_all(device: str, suite: str, peers: str, files: list[str]) -> None:
    shape, count = SHAPES[device]

    def show_epochs(name: str, x: sparse.SparseTensor, rank: int = 16) -> None:
        print(
            f"  {name:<34}epoch: sgd {epoch_time(x, 'sgd', rank):8.2f} ms   als {epoch_time(x, 'als', rank):8.2f} ms",
            flush=True,
        )

    if suite == "main":
        x, test = ratings(shape, count, device)
        print(x)
        time_fits(x, test, peers)
        for rank in (16, 32):
            show_epochs(f"rank {rank}", x, rank)
        show_epochs("uniform", ratings(shape, count, device, skew=1)[0])
        time_reading(x)
    else:
        for order in (2, 3, 4, 6, 8, 10):
            show_epochs(f"order {order}, extents of 10000", ratings((10000,) * order, count // 2, device)[0])
        show_epochs("popularity as u^6", ratings(shape, count, device, skew=6)[0])
        show_epochs("a mode of 3", ratings((*shape[:2], 3), count, device)[0])
        for rank in (5, 64):
            show_epochs(f"rank {rank}", ratings(shape, count, device)[0], rank)
    for file in files:
        whole = sparse.read(file)
        held = np.arange(len(whole)) % 10 == 9
        milliseconds, model = measure(partial(sparse.fit, whole[~held], device=device), runs=2)
        row(
            Path(file).name, milliseconds, rmse(model.predict(whole[held]), whole[held]), f"{len(model.history)} epochs"
        )
