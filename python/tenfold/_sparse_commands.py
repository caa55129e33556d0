"""The commands `fit` and `predict`."""

import sys
import time
from argparse import Namespace
from dataclasses import replace

import numpy as np

from . import sparse
from ._commands import Report, chosen_device, describe, opened_plot, refuse_same_file
from ._disk import replacing
from ._files import load, write
from ._plot import plot_history
from .sparse._text import write_into


def _read(arguments: Namespace, like: sparse.Model | None = None) -> sparse.SparseTensor:
    options = {name: getattr(arguments, name) for name in ("index_base", "value", "modes", "decimal", "encoding")}
    return sparse.read(arguments.input, like=like, **options)


def fit(arguments: Namespace) -> Report:
    device = chosen_device(arguments.device)
    options = {name: getattr(arguments, name) for name in ("rank", "core_rank", "method", "epochs", "step", "seed")}
    for target in filter(None, (arguments.plot, arguments.output)):
        refuse_same_file(arguments.input, target)
    with opened_plot(arguments, arguments.force) as image:
        with replacing(arguments.output, overwrite=arguments.force) as file:
            x = _read(arguments)
            start = time.perf_counter()
            model = sparse.fit(x, device=device, progress=sys.stderr.isatty(), **options)
            seconds = time.perf_counter() - start
            write(file, model)
        if image:
            plot_history(model, image, arguments.plot)
    return describe(model, arguments.output) | {"entries": len(x), "device": device, "seconds": seconds}


def predict(arguments: Namespace) -> Report:
    model = load(arguments.model)
    if not isinstance(model, sparse.Model):
        raise ValueError(f"{arguments.model} is not a sparse model; `tenfold fit` makes one")
    device = chosen_device(arguments.device)
    x = _read(arguments, model)
    start = time.perf_counter()
    coords = model.coords_of(x)
    predicted = model.predict(coords, device=device)
    seconds = time.perf_counter() - start
    if arguments.output:
        for source in (arguments.model, arguments.input):
            refuse_same_file(source, arguments.output)
        labels = x.labels and replace(x.labels, value="predicted")
        with replacing(arguments.output, overwrite=arguments.force) as file:
            result = sparse.SparseTensor(x.coords, predicted, x.shape, labels=labels)
            write_into(file, arguments.output, result, x.index_base)
    errors = (predicted - x.values)[~np.isnan(x.values)]
    if not arguments.output and not len(errors):
        raise ValueError(f"{arguments.input} has no values to compare with, so name a file for the predictions")
    return {
        "entries": len(x),
        "beyond_the_model": int((coords >= model.shape).any(axis=1).sum()),
        "rmse": float(np.hypot.reduce(errors, initial=0) / np.sqrt(len(errors))) if len(errors) else None,
        "device": device,
        "seconds": seconds,
    }
