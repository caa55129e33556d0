"""Pictures of results. Needs the `plot` extra."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from . import physics, sparse
from ._files import Model, format_of
from .ht import HierarchicalTucker
from .tubal import Compressed
from .tucker import Tucker


def _places(result: Model) -> tuple[str, list[str]]:
    """What the ranks belong to, and each one's name."""
    if isinstance(result, HierarchicalTucker):
        return "node", [",".join(map(str, modes)) for modes in result.nodes[:-1]]
    noun, first = ("mode", 0) if isinstance(result, Tucker) else ("bond", 1)
    return noun, [str(first + place) for place in range(len(result.ranks))]


def _image_format(path: Path) -> str:
    return path.suffix[1:].lower() or "png"


def new_figure(path: Path) -> Any:
    """A figure that can be saved in the format that the name gives."""
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise RuntimeError("plots need matplotlib: pip install matplotlib") from error

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    if _image_format(path) not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"{path} does not name an image format, such as .png, .svg or .pdf")
    return figure


def plot_history(model: sparse.Model, file: BinaryIO, path: Path) -> None:
    """Draws the learning curve."""
    figure = new_figure(path)
    axes = figure.subplots()
    epochs = range(1, len(model.history) + 1)
    axes.plot(epochs, [epoch.train_rmse for epoch in model.history], ".-", label="training entries")
    axes.plot(epochs, [epoch.held_out_rmse for epoch in model.history], ".-", label="held-out entries")
    axes.axvline(model.best_epoch, color="grey", linestyle=":", label="kept")
    axes.set(
        xlabel="epoch",
        ylabel="RMSE",
        title=f"rank {model.rank} by {model.method}: held-out RMSE {model.held_out_rmse:.4g}",
    )
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.legend()
    figure.savefig(file, format=_image_format(path), dpi=130)


def plot_convergence(result: physics.GroundState | physics.UniformTree, file: BinaryIO, path: Path) -> None:
    """Draws how far each sweep's energy is above the lowest, and what DMRG discarded."""
    figure = new_figure(path)
    axes = figure.subplots()
    energies = np.array(result.history, float).reshape(len(result.history), -1)[:, 0]
    curves = {"energy above the lowest": energies - energies.min()}
    if isinstance(result, physics.GroundState):
        curves["discarded weight"] = np.array([sweep.discarded_weight for sweep in result.history])
    for label, values in curves.items():
        axes.semilogy(range(1, len(values) + 1), np.maximum(values, 1e-16), ".-", label=label)
    verdict = "converged" if result.converged else "not converged"
    axes.set(xlabel="sweep", title=f"energy {energies[-1]:.13g}, {verdict}")
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.legend()
    figure.savefig(file, format=_image_format(path), dpi=130)


def plot_ranks(result: Model, file: BinaryIO, path: Path) -> None:
    """Draws each rank, and the singular values there."""
    figure = new_figure(path)
    from matplotlib import colormaps
    from matplotlib.ticker import MaxNLocator

    figure.suptitle(f"{format_of(result)}: error {result.error:.3g}, compression {result.compression:.4g}×")
    if isinstance(result, Compressed):
        axes = figure.subplots()
        axes.bar(range(len(result.ranks)), result.ranks)
        axes.set(xlabel="frequency", ylabel="rank")
        figure.savefig(file, format=_image_format(path), dpi=130)
        return
    ranks, spectra = figure.subplots(1, 2, width_ratios=(2, 3))
    noun, names = _places(result)
    colours = [colormaps["viridis"](0.85 * place / max(1, len(names) - 1)) for place in range(len(names))]
    bars = ranks.bar(names, result.ranks, color=colours)
    ranks.set(xlabel=noun, ylabel="rank")
    for name, values, colour in zip(names, result.spectra(), colours, strict=True):
        spectra.plot(range(1, len(values) + 1), values, ".-", color=colour, label=f"{noun} {name}")
        if values[0] > 0:
            spectra.set_yscale("log")
    spectra.set(xlabel="index", ylabel="singular value / norm")
    if 0 < len(names) <= 8:
        ranks.bar_label(bars)
        spectra.legend()
    for axis in (ranks.xaxis, ranks.yaxis, spectra.xaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.savefig(file, format=_image_format(path), dpi=130)
