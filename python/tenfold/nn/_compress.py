"""Replaces the linear layers of a whole model."""

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, TypeVar

import torch
from torch import Tensor

from .._calls import integer
from ._conversion import check_limits
from ._layers import FactoredLinear, HTLinear, TTLinear

Model = TypeVar("Model", bound=torch.nn.Module)

_FORMATS: dict[str, type[FactoredLinear]] = {"tt": TTLinear, "ht": HTLinear}


@dataclass(frozen=True)
class LayerReport:
    """One large layer. If it was left dense, `kept` says why and its error is 0."""

    name: str
    shape: tuple[int, ...]
    parameters_before: int
    parameters_after: int
    error: float = 0.0
    kept: str | None = None


@dataclass(frozen=True)
class CompressionReport:
    """The counts are those of the whole model. It prints as a table."""

    layers: tuple[LayerReport, ...]
    parameters_before: int
    parameters_after: int

    @property
    def compression(self) -> float:
        return self.parameters_before / self.parameters_after if self.parameters_after else 1.0

    def __str__(self) -> str:
        width = max([len("whole model"), *(len(layer.name) for layer in self.layers)])

        def row(name: str, shape: str, before: str, after: str, outcome: str) -> str:
            return f"{name:<{width}}  {shape:>13}  {before:>13}  {after:>13}  {outcome}"

        lines = [row("layer", "out x in", "before", "after", "error")]
        for layer in self.layers:
            counts = f"{layer.parameters_before:,}", f"{layer.parameters_after:,}"
            outcome = f"kept: {layer.kept}" if layer.kept else f"{layer.error:.3g}"
            lines.append(row(layer.name, " x ".join(map(str, layer.shape)), *counts, outcome))
        totals = f"{self.parameters_before:,}", f"{self.parameters_after:,}"
        return "\n".join([*lines, row("whole model", "", *totals, f"{self.compression:.3g} times smaller")])


def _count(parameters: Iterable[Tensor]) -> int:
    return sum(parameter.numel() for parameter in parameters)


def _as_linear(module: Any) -> Any:
    """The module as `from_linear` reads it, or None. GPT-2's Conv1D is a linear layer with a transposed weight."""
    if type(module).__name__ == "Conv1D" and type(module).__module__.startswith("transformers."):
        return SimpleNamespace(
            weight=module.weight.T, bias=module.bias, in_features=module.nx, training=module.training
        )
    return module if isinstance(module, torch.nn.Linear) else None


def _obstacle(module: torch.nn.Module, owners: Counter[int]) -> str | None:
    """Why the model would not work as before with this layer replaced."""
    if isinstance(module, torch.nn.Linear) and type(module) is not torch.nn.Linear:
        return "it is a subclass"
    if any(owners[id(parameter)] > 1 for parameter in module.parameters()):
        return "its parameters are tied"
    hooks = module._forward_hooks, module._forward_pre_hooks, module._backward_hooks, module._backward_pre_hooks
    return "it has hooks" if any(hooks) else None


def compress(
    model: Model,
    tol: float | None = None,
    max_rank: int | None = None,
    *,
    format: str = "tt",
    min_parameters: int = 2**16,
    only: Callable[[str], bool] | None = None,
    seed: int = 0,
) -> tuple[Model, CompressionReport]:
    """A copy of the model whose large linear layers are factorised by `from_linear`, and a report.

    Args:
        tol: The relative error of each weight, which says nothing of the model's quality: measure that.
        format: "tt" or "ht".
        min_parameters: Smaller weights stay dense, as do those that would not shrink.
        only: Is given each layer's name, and says whether to try it.

    Example:
        >>> model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.ReLU(), torch.nn.Linear(512, 10))
        >>> small, report = compress(model, max_rank=8)
        >>> type(small[0]).__name__, type(small[2]).__name__, report.compression > 10
        ('TTLinear', 'Linear', True)
    """
    caller = "nn.compress"
    check_limits(caller, tol, max_rank, seed)
    if format not in _FORMATS:
        raise ValueError(f"{caller}: format must be 'tt' or 'ht', got {format!r}")
    least = max(1, integer(caller, "min_parameters", min_parameters))
    owners = Counter(id(parameter) for module in model.modules() for parameter in module.parameters(recurse=False))
    replacements: dict[int, Any] = {}
    reports = []
    for name, module in model.named_modules():
        dense = _as_linear(module)
        if dense is None or dense.weight.numel() < least or (only is not None and not only(name)):
            continue
        shape, before = tuple(dense.weight.shape), _count(module.parameters())
        if (kept := _obstacle(module, owners)) is None:
            try:
                layer = _FORMATS[format].from_linear(dense, tol, max_rank, seed=seed)
            except ValueError as failure:
                raise ValueError(f"{caller}: layer {name!r}: {failure}") from None
            if _count(layer.cores) < math.prod(shape):
                replacements[id(module)] = layer
                reports.append(LayerReport(name, shape, before, _count(layer.parameters()), layer.error or 0.0))
                continue
        reports.append(LayerReport(name, shape, before, before, kept=kept or "it would not shrink"))
    result = copy.deepcopy(model, replacements)
    return result, CompressionReport(tuple(reports), _count(model.parameters()), _count(result.parameters()))


def restore(model: Model, state_dict: Mapping[str, Tensor]) -> Model:
    """A copy of a dense model with the layers, and all the values, of a compressed one's `state_dict`."""
    replacements: dict[int, Any] = {}
    for name, module in model.named_modules():
        prefix = f"{name}.cores." if name else "cores."
        if (dense := _as_linear(module)) is None or f"{prefix}0" not in state_dict:
            continue
        shapes: list[torch.Size] = []
        while f"{prefix}{len(shapes)}" in state_dict:
            shapes.append(state_dict[f"{prefix}{len(shapes)}"].shape)
        kind = TTLinear if len(shapes[0]) == 4 else HTLinear
        spans = kind._spans(len(shapes) if kind is TTLinear else len(shapes) // 2 + 1)
        leaves = [shape for shape, span in zip(shapes, spans, strict=True) if kind is TTLinear or len(span) == 1]
        modes = tuple(leaf[-2] for leaf in leaves), tuple(leaf[-3] for leaf in leaves)
        replacements[id(module)] = kind._like(dense, *modes, [shape[-1] for shape in shapes[:-1]])
    result = copy.deepcopy(model, replacements)
    result.load_state_dict(state_dict)
    return result
