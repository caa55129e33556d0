"""Compares the formats' sizes and times on an array of your own, such as Indian Pines."""

import argparse
from functools import partial

import numpy as np
import tenfold
import torch
from measure import measure, row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("array", help="a .npy file")
    parser.add_argument("--tol", type=float, nargs="+", default=[0.05, 0.01])
    arguments = parser.parse_args()
    host = torch.from_numpy(np.ascontiguousarray(np.load(arguments.array), np.float32))
    for device in tenfold.devices()[:2]:
        x = host.to(device)
        for tol in arguments.tol:
            print(f"{device}, tol={tol}")
            for name in ("tt", "ht", "tucker"):
                milliseconds, result = measure(partial(getattr(tenfold, name).decompose, x, tol=tol))
                error = (result.full().double() - x).norm() / x.double().norm()
                row(name, milliseconds, error.item(), f"compression {result.compression:.4g}, ranks {result.ranks}")


if __name__ == "__main__":
    main()
