"""The library's forward and backward passes as PyTorch operators.

Rows are (batch, features), or (members, batch, features) if the parameters have members too. `half` says that the
result will be rounded to half precision. `wanted` chooses among the gradients of the input, the cores and the bias.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from .. import _core
from .._arrays import library_of

_library = torch.library.Library("tenfold", "DEF")
_library.define("linear(Tensor x, Tensor[] cores, Tensor? bias, int features, bool tree, bool half) -> Tensor")
_library.define("linear_backward(Tensor dy, Tensor x, Tensor[] cores, bool tree, bool half, bool[] wanted) -> Tensor[]")
_linear = torch.ops.tenfold.linear.default
_linear_backward = torch.ops.tenfold.linear_backward.default
_arrays = library_of(torch.empty(0))


def linear(x: Tensor, cores: list[Tensor], bias: Tensor | None, features: int, tree: bool, half: bool) -> Tensor:
    if not _is_plain(x, *cores, x if bias is None else bias):
        return cast(Tensor, _linear(x, cores, bias, features, tree, half))
    if torch.is_grad_enabled() or torch.autograd.forward_ad._current_level >= 0:  # a tangent must not be lost
        return _tracked_forward(x, cores, bias, features, tree, half, compute=_forward)
    return _forward(x, cores, bias, features, tree, half)


def plan(x: Tensor, cores: Sequence[Tensor], tree: bool, half: bool) -> str:
    return _core.layer_plan(tree, _lent(cores), to_dlpack(x), *_options(x, half))


def _is_plain(rows: Tensor, *others: Tensor) -> bool:
    """Whether PyTorch's dispatcher would add nothing to a call but time, of which it takes more than a small layer."""
    if torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active() or torch._C._is_tracing():
        return False
    if rows.is_complex() or rows.is_neg() or rows._is_zerotensor():
        return False
    return not any(map(torch._C._dispatch_isTensorSubclassLike, (rows, *others)))


def _lent(tensors: Sequence[Tensor | None]) -> list[object]:
    return [None if tensor is None else to_dlpack(tensor) for tensor in tensors]


def _options(x: Tensor, half: bool) -> tuple[bool, int]:
    return half or torch.backends.cuda.matmul.fp32_precision == "tf32", _arrays.stream(x) or 0


def _new_output(x: Tensor, cores: list[Tensor], bias: Tensor | None, features: int, tree: bool, half: bool) -> Tensor:
    return x.new_empty((*x.shape[:-1], features))


def _new_gradients(
    dy: Tensor, x: Tensor, cores: list[Tensor], tree: bool, half: bool, wanted: Sequence[bool]
) -> list[Tensor]:
    like = [x] * wanted[0] + cores * wanted[1]
    gradients = [torch.empty_like(value, memory_format=torch.contiguous_format) for value in like]
    return [*gradients, dy.new_empty((*dy.shape[:-2], dy.shape[-1]))] if wanted[2] else gradients


def _with_gaps(found: Sequence[Any], core_count: int, wanted: Sequence[bool]) -> list[Any]:
    """One for the input, each core and the bias: None where it was not wanted."""
    rest = iter(found)
    return [next(rest) if given else None for given in (wanted[0], *[wanted[1]] * core_count, wanted[2])]


def _forward(x: Tensor, cores: list[Tensor], bias: Tensor | None, features: int, tree: bool, half: bool) -> Tensor:
    y = _new_output(x, cores, bias, features, tree, half)
    offsets, inputs, outputs, *lent = _lent([bias, x, y, *cores])
    _core.layer_forward(tree, lent, offsets, inputs, outputs, *_options(x, half))
    return y


def _backward(
    dy: Tensor, x: Tensor, cores: list[Tensor], tree: bool, half: bool, wanted: Sequence[bool]
) -> list[Tensor]:
    gradients = _new_gradients(dy, x, cores, tree, half, wanted)
    of_x, *of_cores, of_bias = _with_gaps(_lent(gradients), len(cores), wanted)
    inputs, of_y, *lent = _lent([x, dy, *cores])
    _core.layer_backward(tree, lent, inputs, of_y, of_x, of_cores * wanted[1], of_bias, *_options(x, half))
    return gradients


def _conjugated(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    return [tensor.conj() for tensor in tensors] if tensors[0].is_complex() else tensors


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, compute: Callable[..., Tensor], settings: tuple[int, bool, bool], *operands: Any) -> Tensor:
        x, *cores, bias = operands
        ctx.save_for_backward(x, *cores)
        ctx.flags = settings[1:]
        with torch._C._AutoDispatchBelowAutograd():
            return compute(x, cores, bias, *settings)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, *cores = _conjugated(ctx.saved_tensors)
        needed = ctx.needs_input_grad
        wanted = needed[2], any(needed[3:-1]), needed[-1]
        plain = not torch.is_grad_enabled() and _is_plain(dy, x, *cores)
        compute: Callable[..., list[Tensor]] = _backward if plain else _linear_backward
        return None, None, *_with_gaps(compute(dy, x, cores, *ctx.flags, wanted), len(cores), wanted)


class _LinearBackward(torch.autograd.Function):
    """Σ dy · x Wᵀ is linear in each operand. So a result's own gradient takes the place of that result's operand, and
    the sum is differentiated again."""

    @staticmethod
    def forward(ctx: Any, settings: tuple[bool, bool, list[bool]], dy: Tensor, x: Tensor, *cores: Tensor) -> Any:
        ctx.save_for_backward(dy, x, *cores)
        ctx.settings = settings
        with torch._C._AutoDispatchBelowAutograd():
            return tuple(_linear_backward(dy, x, cores, *settings))

    @staticmethod
    def backward(ctx: Any, *found: Tensor) -> Any:
        dy, *operands = _conjugated(ctx.saved_tensors)
        *flags, wanted = ctx.settings
        *gradients, of_bias = _with_gaps(found, len(operands) - 1, wanted)
        totals = [torch.zeros_like(value) for value in (dy, *operands)]
        if of_bias is not None:
            totals[0] = totals[0] + of_bias.unsqueeze(-2)
        for place, gradient in enumerate(gradients):
            if gradient is None:
                continue
            x, *cores = (gradient if k == place else operand for k, operand in enumerate(operands))
            terms = [_linear(x, cores, None, dy.shape[-1], *flags)]
            terms += _linear_backward(dy, x, cores, *flags, [True, True, False])
            totals = [total if k == place + 1 else total + terms[k] for k, total in enumerate(totals)]
        return None, *totals


def _tracked_forward(
    x: Tensor, cores: list[Tensor], bias: Tensor | None, *settings: Any, compute: Callable[..., Tensor] = _linear
) -> Tensor:
    return cast(Tensor, _Linear.apply(compute, settings, x, *cores, bias))


def _tracked_backward(dy: Tensor, x: Tensor, cores: list[Tensor], *settings: Any) -> list[Tensor]:
    return list(_LinearBackward.apply(settings, dy, x, *cores))


def _mapped_forward(
    info: Any, modes: Any, x: Tensor, cores: list[Tensor], bias: Tensor | None, *settings: Any
) -> tuple[Tensor, int]:
    """The mapped mode becomes the members, or the slower part of them."""
    members = (info.batch_size, *(extent for mode, extent in enumerate(x.shape) if mode != modes[0]))[:-2]

    def spread(value: Tensor, mode: int | None) -> Tensor:
        value = value.expand(info.batch_size, *value.shape) if mode is None else value.movedim(mode, 0)
        return value.reshape(math.prod(members), *value.shape[len(members) :])

    offsets = None if bias is None else spread(bias, modes[2])
    return linear(spread(x, modes[0]), list(map(spread, cores, modes[1])), offsets, *settings).unflatten(0, members), 0


def _register(name: str, compute: Callable[..., Any], describe: Callable[..., Any], track: Callable[..., Any]) -> None:
    for key, kernel in ("CPU", compute), ("CUDA", compute), ("Autograd", track):
        _library.impl(name, kernel, key)
    torch.library.register_fake(f"tenfold::{name}", describe, lib=_library)


_register("linear", _forward, _new_output, _tracked_forward)
_register("linear_backward", _backward, _new_gradients, _tracked_backward)
torch.library.register_vmap("tenfold::linear", _mapped_forward, lib=_library)
