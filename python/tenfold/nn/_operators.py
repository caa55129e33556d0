"""The library's forward and backward passes as PyTorch operators.

Both are derivatives of one form, Σ dy · y, which is linear in dy, in the input and in each core. Rows are (batch,
features), or (members, batch, features) if the cores have members too. `half` says that the result will be rounded to
half precision.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
from torch import Tensor

from .. import _core
from .._arrays import library_of

_library = torch.library.Library("tenfold", "DEF")
_library.define("linear(Tensor x, Tensor[] cores, int features, bool tree, bool half) -> Tensor")
_library.define(
    "linear_backward(Tensor dy, Tensor x, Tensor[] cores, bool tree, bool half, bool of_x, bool of_cores) -> Tensor[]"
)
_linear = torch.ops.tenfold.linear.default
_linear_backward = torch.ops.tenfold.linear_backward.default
_arrays = library_of(torch.empty(0))


def _lent(tensors: Sequence[Tensor]) -> list[object]:
    return list(map(torch.to_dlpack, tensors))


def _is_plain(*tensors: Tensor) -> bool:
    """Whether PyTorch's dispatcher would add nothing to a call but time, of which it takes more than a small layer."""
    if torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active() or torch.jit.is_tracing():
        return False
    rows = tensors[0]
    if rows.is_complex() or rows.is_neg() or rows._is_zerotensor():
        return False
    return not any(map(torch._C._dispatch_isTensorSubclassLike, tensors))


def _options(x: Tensor, half: bool) -> tuple[bool, int]:
    return half or torch.backends.cuda.matmul.fp32_precision == "tf32", _arrays.stream(x) or 0


def linear(x: Tensor, cores: list[Tensor], features: int, tree: bool, half: bool) -> Tensor:
    if not _is_plain(x, *cores):
        return cast(Tensor, _linear(x, cores, features, tree, half))
    return _tracked_forward(x, cores, features, tree, half, compute=_forward)


def plan(x: Tensor, cores: Sequence[Tensor], tree: bool, half: bool) -> str:
    return _core.layer_plan(tree, _lent(cores), torch.to_dlpack(x), *_options(x, half))


def _new_output(x: Tensor, cores: list[Tensor], features: int, tree: bool, half: bool) -> Tensor:
    return x.new_empty((*x.shape[:-1], features))


def _new_gradients(
    dy: Tensor, x: Tensor, cores: list[Tensor], tree: bool, half: bool, of_x: bool, of_cores: bool
) -> list[Tensor]:
    return [torch.empty_like(value, memory_format=torch.contiguous_format) for value in [x] * of_x + cores * of_cores]


def _forward(x: Tensor, cores: list[Tensor], features: int, tree: bool, half: bool) -> Tensor:
    y = _new_output(x, cores, features, tree, half)
    _core.layer_forward(tree, _lent(cores), torch.to_dlpack(x), torch.to_dlpack(y), *_options(x, half))
    return y


def _backward(
    dy: Tensor, x: Tensor, cores: list[Tensor], tree: bool, half: bool, of_x: bool, of_cores: bool
) -> list[Tensor]:
    gradients = _new_gradients(dy, x, cores, tree, half, of_x, of_cores)
    lent = _lent(gradients)
    rows = _lent([x, dy])
    _core.layer_backward(tree, _lent(cores), rows[0], rows[1], lent[:of_x], lent[of_x:], *_options(x, half))
    return gradients


def _conjugated(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor.conj() for tensor in tensors] if tensors[0].is_complex() else list(tensors)


def _derivatives(dy: Tensor, operands: Sequence[Tensor], flags: tuple[bool, bool], wanted: Sequence[bool]) -> list[Any]:
    """With respect to the input and each core, or None."""
    x, *cores = operands
    of_x, of_cores = wanted[0], any(wanted[1:])
    compute = _backward if not torch.is_grad_enabled() and _is_plain(dy, *operands) else _linear_backward
    found = compute(dy, x, cores, *flags, of_x, of_cores)
    return [*(found[:1] if of_x else [None]), *(found[of_x:] if of_cores else [None] * len(cores))]


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, compute: Callable[..., Tensor], settings: tuple[int, bool, bool], x: Tensor, *cores: Tensor
    ) -> Any:
        ctx.save_for_backward(x, *cores)
        ctx.flags = settings[1:]
        with torch._C._AutoDispatchBelowAutograd():
            return compute(x, cores, *settings)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        return None, None, *_derivatives(dy, _conjugated(ctx.saved_tensors), ctx.flags, ctx.needs_input_grad[2:])


class _LinearBackward(torch.autograd.Function):
    """Each result's own gradient takes the place of its operand in the form, which is then differentiated again."""

    @staticmethod
    def forward(ctx: Any, settings: tuple[bool, bool, bool, bool], dy: Tensor, x: Tensor, *cores: Tensor) -> Any:
        ctx.save_for_backward(dy, x, *cores)
        ctx.settings = settings
        with torch._C._AutoDispatchBelowAutograd():
            return tuple(_linear_backward(dy, x, cores, *settings))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        dy, *operands = _conjugated(ctx.saved_tensors)
        tree, half, of_x, _ = ctx.settings
        totals = [torch.zeros_like(value) for value in (dy, *operands)]
        for place, gradient in enumerate(gradients, 0 if of_x else 1):
            x, *cores = replaced = [*operands[:place], gradient, *operands[place + 1 :]]
            terms = [linear(x, cores, dy.shape[-1], tree, half), *_derivatives(dy, replaced, (tree, half), [True] * 2)]
            totals = [total if k == place + 1 else total + terms[k] for k, total in enumerate(totals)]
        return None, *totals


def _tracked_forward(
    x: Tensor, cores: list[Tensor], *settings: Any, compute: Callable[..., Tensor] = _linear
) -> Tensor:
    return cast(Tensor, _Linear.apply(compute, settings, x, *cores))  # type: ignore[no-untyped-call]


def _tracked_backward(dy: Tensor, x: Tensor, cores: list[Tensor], *settings: Any) -> Any:
    return list(_LinearBackward.apply(settings, dy, x, *cores))  # type: ignore[no-untyped-call]


def _mapped_forward(info: Any, modes: Any, x: Tensor, cores: list[Tensor], *settings: Any) -> tuple[Tensor, int]:
    """The mapped mode becomes the members, or part of them."""
    x, *cores = (
        value.expand(info.batch_size, *value.shape) if mode is None else value.movedim(mode, 0)
        for value, mode in zip([x, *cores], [modes[0], *modes[1]], strict=True)
    )
    members = x.shape[:-2]
    x, *cores = (value.reshape(math.prod(members), *value.shape[len(members) :]) for value in [x, *cores])
    return linear(x, cores, *settings).unflatten(0, members), 0


# `register_autograd` would take longer than a small layer does, so these are registered as plain kernels.
for _name, _compute, _describe, _track in [
    ("linear", _forward, _new_output, _tracked_forward),
    ("linear_backward", _backward, _new_gradients, _tracked_backward),
]:
    _library.impl(_name, _compute, "CPU")
    _library.impl(_name, _compute, "CUDA")
    _library.impl(_name, _track, "Autograd")
    torch.library.register_fake(f"tenfold::{_name}", _describe, lib=_library)
torch.library.register_vmap("tenfold::linear", _mapped_forward, lib=_library)
