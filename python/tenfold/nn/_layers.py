"""Linear layers whose weight is a tensor train (Novikov et al., "Tensorizing neural networks", NIPS 2015) or a
hierarchical Tucker tensor."""

import copy
import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor

from .. import _core, ht, tt
from .._calls import integer, integers, warn_unmet
from . import _operators
from ._conversion import Modes, best_decomposition, candidate_shapes, check_limits

Layer = TypeVar("Layer", bound="FactoredLinear")


def _balanced(cores: Sequence[Tensor], factor: float = 1) -> list[Tensor]:
    """Multiplies the weight by the factor, and gives all cores one mean square, so that one step size suits them."""
    logs = [core.abs().double().square().mean().log() / 2 for core in cores]
    mean = (sum(logs) + math.log(factor)) / len(cores)
    return [core * (mean - log).nan_to_num(0, 0, 0).exp() for core, log in zip(cores, logs, strict=True)]  # 0 stays


class FactoredLinear(torch.nn.Module):
    """What both layers share.

    Args:
        in_shape: The digits of the input features, the first the slowest.
        out_shape: As many digits of the output features.
        rank: The largest rank, which is lowered wherever the shapes cannot use it; or one for each core but the last.
        bias: Whether to add a bias.
        in_features: If fewer than `in_shape` holds, the input is padded with zeros.
        out_features: If fewer than `out_shape` holds, the output is cut off.
    """

    _tree: ClassVar[bool]

    error: float | None = None
    """The relative error of the weight when `from_linear` made it."""

    def __init__(
        self,
        in_shape: Iterable[int],
        out_shape: Iterable[int],
        rank: int | Iterable[int],
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        in_features: int | None = None,
        out_features: int | None = None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        self.in_shape, self.out_shape = self._checked_shapes(in_shape, out_shape)
        self.in_features = self._checked_features("in", in_features, self.in_shape)
        self.out_features = self._checked_features("out", out_features, self.out_shape)
        pairs = [rows * columns for rows, columns in zip(self.out_shape, self.in_shape, strict=True)]
        below = [math.prod(pairs[mode] for mode in modes) for modes in self._spans(len(pairs))[:-1]]
        if isinstance(rank, Iterable):
            self.ranks = tuple(integers(rank))
        else:
            self.ranks = tuple(min(integer(name, "rank", rank), size, math.prod(pairs) // size) for size in below)
        if len(self.ranks) != len(below) or min(self.ranks, default=1) < 1:
            raise ValueError(f"{name}: {len(pairs)} modes need a rank, or {len(below)}, of at least 1, got {rank!r}")
        self.cores = torch.nn.ParameterList(
            torch.empty(shape, device=device, dtype=dtype) for shape in self._core_shapes()
        )
        self.bias: Tensor | None
        offsets = torch.nn.Parameter(torch.empty(self.out_features, device=device, dtype=dtype)) if bias else None
        self.register_parameter("bias", offsets)
        self.reset_parameters()

    @classmethod
    def _checked_shapes(cls, in_shape: Iterable[int], out_shape: Iterable[int]) -> tuple[Modes, Modes]:
        columns, rows = tuple(integers(in_shape)), tuple(integers(out_shape))
        if not 1 <= len(columns) == len(rows) <= _core.MAX_LAYER_MODES or min(columns + rows) < 1:
            raise ValueError(
                f"{cls.__name__}: in_shape and out_shape need the same number of positive extents, at most "
                f"{_core.MAX_LAYER_MODES}, got {columns} and {rows}"
            )
        return columns, rows

    @classmethod
    def _checked_features(cls, side: str, features: int | None, shape: Modes) -> int:
        room = math.prod(shape)
        count = room if features is None else integer(cls.__name__, f"{side}_features", features)
        if not 1 <= count <= room:
            raise ValueError(f"{cls.__name__}: {side}_shape {shape} holds 1 to {room} features, got {count}")
        return count

    @staticmethod
    def _spans(order: int) -> list[range]:
        """The modes that each core's last rank stands for."""
        raise NotImplementedError

    def _core_shapes(self) -> list[Modes]:
        raise NotImplementedError

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draws a weight with the mean square of `torch.nn.Linear`'s, and a bias as that does."""
        # With orthonormal columns in every core, the weight's norm is 1 whatever is drawn.
        working = torch.promote_types(self.cores[0].dtype, torch.float32)
        drawn = []
        for core in self.cores:
            rank = core.shape[-1]
            noise = torch.randn(max(core.numel() // rank, rank), rank, dtype=working, device=core.device)
            drawn.append(torch.linalg.qr(noise).Q[: core.numel() // rank].reshape(core.shape))
        entries = math.prod(self.in_shape + self.out_shape)
        for core, values in zip(self.cores, _balanced(drawn, math.sqrt(entries / (3 * self.in_features))), strict=True):
            core.copy_(values)
        if self.bias is not None:
            self.bias.uniform_(-(self.in_features**-0.5), self.in_features**-0.5)

    def _output_dtype(self, x: Tensor, dtype: torch.dtype) -> torch.dtype:
        """Given the layer's own."""
        kind = "cuda" if x.is_cuda else "cpu"
        autocast = torch.is_autocast_enabled(kind)
        if autocast and all(each.is_floating_point and each is not torch.float64 for each in (x.dtype, dtype)):
            return torch.get_autocast_dtype(kind)
        if x.dtype is not dtype:
            raise TypeError(f"{type(self).__name__}: the input is {x.dtype} but the layer is {dtype}")
        return dtype

    def _affine(self, x: Tensor, bias: Tensor | None) -> Tensor:
        if x.ndim == 0 or x.shape[-1] != self.in_features:
            raise ValueError(
                f"{type(self).__name__}: the layer takes {self.in_features} features, got shape {tuple(x.shape)}"
            )
        listed = self.cores
        cores = [getattr(listed, str(k)) for k in range(len(self.ranks) + 1)]  # iterating takes twice as long
        dtype = self._output_dtype(x, cores[0].dtype)
        half = dtype.itemsize < 4
        rows = x if x.ndim == 2 else x.reshape(-1, self.in_features)
        if half:
            rows, cores, bias = rows.float(), [core.float() for core in cores], None if bias is None else bias.float()
        if padding := math.prod(self.in_shape) - self.in_features:
            rows = torch.nn.functional.pad(rows, (0, padding))
        surplus = math.prod(self.out_shape) - self.out_features
        if surplus and bias is not None:
            bias = torch.nn.functional.pad(bias, (0, surplus))
        y = _operators.linear(rows, cores, bias, self.out_features + surplus, self._tree, half)
        if surplus:
            y = y[:, : self.out_features].contiguous()
        if half:
            y = y.to(dtype)
        return y if x.ndim == 2 else y.reshape(*x.shape[:-1], self.out_features)

    def forward(self, input: Tensor) -> Tensor:
        return self._affine(input, self.bias)

    @property
    def weight(self) -> Tensor:
        """The dense (out_features, in_features) matrix, built anew. It has gradients; writing to it does nothing."""
        core = self.cores[0]
        return self._affine(torch.eye(self.in_features, dtype=core.dtype, device=core.device), None).T

    def plan(self, batch: int) -> str:
        """The order in which a batch x meets the numbered cores. Parentheses merge cores, and brackets fuse steps."""
        half = self._output_dtype(self.cores[0], self.cores[0].dtype).itemsize < 4
        cores = [core.float() if half else core for core in self.cores]
        return _operators.plan(cores[0].new_zeros(()).expand(batch, math.prod(self.in_shape)), cores, self._tree, half)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, in_shape={self.in_shape}, "
            f"out_shape={self.out_shape}, ranks={self.ranks}, bias={self.bias is not None}"
        )

    @classmethod
    def from_linear(
        cls: type[Layer],
        layer: Any,
        tol: float | None = None,
        max_rank: int | None = None,
        *,
        in_shape: Iterable[int] | None = None,
        out_shape: Iterable[int] | None = None,
        seed: int = 0,
    ) -> Layer:
        """A new layer whose weight approximates that of a `torch.nn.Linear`, within the limits of `tt.decompose`.

        Unless both shapes are given, several are tried. Of those that meet `tol`, the one with the fewest parameters
        wins. With no `tol`, or if none meets it, the one with the least error does.
        """
        caller = f"{cls.__name__}.from_linear"
        check_limits(caller, tol, max_rank, seed)
        if (in_shape is None) != (out_shape is None):
            raise ValueError(f"{caller}: give both in_shape and out_shape, or neither")
        weight = getattr(layer, "weight", None)
        if not isinstance(weight, Tensor) or weight.ndim != 2 or not hasattr(layer, "in_features"):
            raise TypeError(f"{caller}: the layer must be a torch.nn.Linear, got {type(layer).__name__}")
        if in_shape is None or out_shape is None:
            shapes = candidate_shapes(weight.shape[1], weight.shape[0])
        else:
            shapes = [cls._checked_shapes(in_shape, out_shape)]
            cls._checked_features("in", weight.shape[1], shapes[0][0])
            cls._checked_features("out", weight.shape[0], shapes[0][1])
        decompose = partial((ht if cls._tree else tt).decompose, max_rank=max_rank, seed=seed)
        network, (columns, rows) = best_decomposition(caller, decompose, weight.detach(), shapes, tol)
        if not network.tol_met:
            warn_unmet(caller, tol, max_rank, network.error)

        result = cls._like(layer, columns, rows, network.ranks)
        with torch.no_grad():
            for core, values in zip(result.cores, _balanced(network.cores), strict=True):
                core.copy_(values.reshape(core.shape))
            result.error = network.error
            if weight.dtype.itemsize < 4:
                difference = copy.deepcopy(result).float().weight - weight
                result.error = float((difference.norm() / weight.float().norm()).nan_to_num())
        return result

    @classmethod
    def _like(cls: type[Layer], layer: Any, in_shape: Modes, out_shape: Modes, ranks: Sequence[int]) -> Layer:
        """With the sizes, bias and settings of a dense layer, and cores that are still to be filled."""
        weight, bias = layer.weight, layer.bias
        sizes = {"in_features": weight.shape[1], "out_features": weight.shape[0]}
        result = cls(in_shape, out_shape, ranks, bias is not None, "meta", weight.dtype, **sizes)
        result.to_empty(device=weight.device).train(layer.training).cores.requires_grad_(weight.requires_grad)
        if bias is not None:
            result.bias = torch.nn.Parameter(bias.detach().clone(), bias.requires_grad)
        return result


class TTLinear(FactoredLinear):
    """A `torch.nn.Linear` whose weight is a TT matrix, with `cores` of shapes ``(r_left, out, in, r_right)``.

    Example:
        >>> layer = TTLinear((8, 8, 16), (8, 8, 16), rank=8)
        >>> layer(torch.zeros(5, 3, 1024)).shape, sum(core.numel() for core in layer.cores)
        (torch.Size([5, 3, 1024]), 6656)
    """

    _tree = False

    @staticmethod
    def _spans(order: int) -> list[range]:
        return [range(mode + 1) for mode in range(order)]

    def _core_shapes(self) -> list[Modes]:
        return list(zip((1, *self.ranks), self.out_shape, self.in_shape, (*self.ranks, 1), strict=True))


class HTLinear(FactoredLinear):
    """A `torch.nn.Linear` whose weight is a hierarchical Tucker tensor on a balanced tree.

    Each leaf pairs an output mode with an input mode, in a core of shape ``(out, in, rank)``. Any other core is
    ``(rank_left, rank_right, rank)``, and follows its left and then its right subtree in `cores`.

    Example:
        >>> [tuple(core.shape) for core in HTLinear((4, 5, 6), (3, 3, 3), rank=2).cores]
        [(3, 4, 2), (3, 5, 2), (2, 2, 2), (3, 6, 2), (2, 2, 1)]
    """

    _tree = True

    @staticmethod
    def _spans(order: int) -> list[range]:
        return [range(modes[0], modes[-1] + 1) for modes in ht.modes_under(_core.balanced_tree(order))]

    def _core_shapes(self) -> list[Modes]:
        shapes: list[Modes] = []
        waiting: list[int] = []
        for modes, rank in zip(self._spans(len(self.in_shape)), (*self.ranks, 1), strict=True):
            if len(modes) == 1:
                shapes.append((self.out_shape[modes[0]], self.in_shape[modes[0]], rank))
            else:
                shapes.append((waiting.pop(-2), waiting.pop(), rank))
            waiting.append(rank)
        return shapes
