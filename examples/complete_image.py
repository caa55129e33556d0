"""Completes a hyperspectral image from some entries, beside interpolation by band. Needs SciPy and matplotlib."""

import argparse
import time

import numpy as np
import tenfold
from matplotlib.figure import Figure
from scipy.interpolate import griddata


def interpolated(band: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Linear between the known pixels, and the nearest one outside them."""
    points, grid = np.argwhere(known), tuple(np.indices(band.shape))
    linear, nearest = (griddata(points, band[known], grid, method=method) for method in ("linear", "nearest"))
    return np.where(np.isnan(linear), nearest, linear)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", help="a .npy file of shape (height, width, bands), such as Indian Pines")
    parser.add_argument("picture", help="the image to write")
    parser.add_argument("--share", type=float, default=0.3, help="of the entries that are kept")
    parser.add_argument("--band", type=int, default=30, help="which to draw")
    arguments = parser.parse_args()
    image = np.load(arguments.image).astype(np.float32)
    mask = np.random.default_rng(0).random(image.shape) < arguments.share

    start = time.perf_counter()
    result = tenfold.tubal.complete(image, mask, device=tenfold.devices()[:2][-1])
    print(f"rank {result.rank} after {len(result.history)} iterations, {time.perf_counter() - start:.1f} s")
    bands = [interpolated(image[..., band], mask[..., band]) for band in range(image.shape[2])]
    panels = {"Original": image, f"{arguments.share:.0%} of the entries": result.observed}
    for name, filled in {"Tubal completion": result.full(), "Interpolated by band": np.stack(bands, -1)}.items():
        error = np.linalg.norm((filled - image).astype(float)) / np.linalg.norm(image.astype(float))
        panels[f"{name}: error {error:.4f}"] = filled

    figure = Figure(figsize=(12, 3.3), layout="constrained")
    low, high = np.percentile(image[..., arguments.band], [1, 99])
    for axes, (title, cube) in zip(figure.subplots(1, 4), panels.items(), strict=True):
        print(title)
        axes.imshow(cube[..., arguments.band], vmin=low, vmax=high)
        axes.set_title(title, size=10)
        axes.set_axis_off()
    figure.savefig(arguments.picture, dpi=100)


if __name__ == "__main__":
    main()
