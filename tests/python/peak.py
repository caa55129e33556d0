"""Prints how far each format makes a fresh process grow, by the kernel's and the driver's count, under 16 MiB."""

import json
import sys
from pathlib import Path

import numpy as np
import tenfold
from reference import train_like

device = sys.argv[1]
if device == "cuda":
    import torch

    torch.cuda.mem_get_info()  # which starts PyTorch's own runtime


def status(name):
    return 1024 * int(Path("/proc/self/status").read_text().split(name + ":")[1].split()[0])


def on_gpu():
    return -torch.cuda.mem_get_info()[0] if device == "cuda" else 0


def growth(decompose, x):
    decompose(x, tol=1e-3, device=device, memory_limit=2**24)  # loads code, and starts threads and libraries
    tenfold.release_workspace()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    host, gpu = status("VmRSS"), [on_gpu()]
    decompose(x, tol=1e-3, device=device, memory_limit=2**24, progress=lambda _: gpu.append(on_gpu()))
    return status("VmHWM") - host + max(gpu) - gpu[0]


x = train_like(np.random.default_rng(0), (50, 50, 50, 80), 5, "gentle", np.float32)
print(json.dumps({name: growth(getattr(tenfold, name).decompose, x) for name in ("tt", "ht", "tucker")}))
