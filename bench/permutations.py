"""Times `permute` and `permute_inplace` beside a plain copy and the array library's own transposed copy."""

import itertools
import math
import statistics
from functools import partial

import tenfold
import torch
from measure import extra_memory, measure

Case = tuple[tuple[int, ...], tuple[int, ...], torch.dtype]

CUBES = {
    "cuda": [(1024, 1024, 1024), (1021, 1031, 1009), (3, 16384, 16384), (100003, 97, 101)],
    "cpu": [(512, 512, 512), (509, 521, 499), (3, 6144, 6144), (10007, 97, 101)],
}

# On a CPU, the longest mode is cut to an eighth.
OTHER_CASES: list[Case] = [
    ((181, 173, 191, 167), (3, 1, 0, 2), torch.float32),
    ((64, 61, 67, 59, 70), (4, 3, 2, 1, 0), torch.float32),
    ((32, 31, 30, 33, 29, 35), (5, 2, 4, 0, 3, 1), torch.float32),
    ((19, 20, 21, 17, 18, 23, 22), (3, 6, 0, 5, 1, 4, 2), torch.float32),
    ((13, 14, 12, 15, 11, 16, 13, 14), (7, 6, 5, 4, 3, 2, 1, 0), torch.float32),
    ((2,) * 14 + (65536,), (14, 3, 7, 0, 12, 9, 1, 13, 5, 10, 2, 8, 11, 6, 4), torch.float32),
    ((500_000_000, 2), (1, 0), torch.float32),
    ((2, 499_999_993), (1, 0), torch.float32),
    ((2, 250_000_013, 2), (2, 1, 0), torch.float32),
    ((22003, 2, 23011), (2, 1, 0), torch.float32),
    ((22003, 23011, 2), (1, 0, 2), torch.float32),
    ((32003, 33013), (1, 0), torch.float32),
    ((4099, 4111), (1, 0), torch.float32),
    ((1500, 1600, 1700), (2, 0, 1), torch.uint8),
    ((1621, 1619, 1627), (2, 0, 1), torch.uint8),
    ((1200, 1300, 1400), (2, 0, 1), torch.float16),
    ((1289, 1291, 1297), (2, 0, 1), torch.float16),
    ((809, 811, 821), (2, 0, 1), torch.float64),
    ((641, 643, 647), (2, 0, 1), torch.complex128),
]


def cases_for(device: str, suite: str) -> list[Case]:
    if suite == "main":
        orders = list(itertools.permutations(range(3)))[1:]
        return [(shape, axes, torch.float32) for shape in CUBES[device] for axes in orders]
    cases = []
    for shape, axes, dtype in OTHER_CASES:
        extents = list(shape)
        if device == "cpu" and math.prod(shape) > 1e8:
            extents[shape.index(max(shape))] //= 8
        cases.append((tuple(extents), axes, dtype))
    return cases


def time_case(case: Case, device: str) -> list[float]:
    shape, axes, dtype = case
    x = (
        torch.randint(256, (math.prod(shape) * dtype.itemsize,), dtype=torch.uint8, device=device)
        .view(dtype)
        .view(shape)
    )
    if device == "cuda":
        array, copy, peer = x, x.clone, x.permute(axes).contiguous
    else:
        array = x.numpy()
        copy, peer = array.copy, array.transpose(axes).copy
    runs = [copy, peer, partial(tenfold.permute, array, axes), partial(tenfold.permute_inplace, array, axes)]
    expected = torch.as_tensor(peer()).view(-1).view(torch.uint8)
    for run in runs[2:]:
        assert torch.equal(torch.as_tensor(run()).view(-1).view(torch.uint8), expected), case
    return [measure(run, runs=3)[0] for run in runs]


def compare_all(device: str, suite: str) -> None:
    print(f"{'':<58}    copy    peer  permute  (copies)  in place  (copies)  scratch")
    rows = []

    def show(name: str, times: list[float], remark: str = "") -> None:
        copy, peer, out, inside = times
        ours = f"{out:9.2f}{out / copy:10.2f}{inside:10.2f}{inside / copy:10.2f}"
        print(f"{name[:58]:<58}{copy:8.2f}{peer:8.2f}{ours}{remark}", flush=True)

    for shape, axes, dtype in cases_for(device, suite):
        rows.append(time_case((shape, axes, dtype), device))
        x = torch.empty(shape, dtype=dtype, device=device)
        scratch = f"{extra_memory(partial(tenfold.permute_inplace, x, axes)) / x.nbytes:9.2%}" if x.is_cuda else ""
        show(f"{dtype.itemsize:2} B {'x'.join(map(str, shape))} {','.join(map(str, axes))}", rows[-1], scratch)
    show("Geometric mean", [statistics.geometric_mean(column) for column in zip(*rows, strict=True)])
