"""References for the layers: their dense weights by `torch.einsum`, in double precision."""

import torch
from tenfold import nn


def wide(tensor):
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def tree_weight(cores, leaves):
    """Takes a subtree's cores from the front of the list, and gives (out, in, rank)."""
    if leaves == 1:
        return cores.pop(0)
    left, right = tree_weight(cores, (leaves + 1) // 2), tree_weight(cores, leaves // 2)
    halfway = torch.einsum("pjs,rst->pjrt", right, cores.pop(0))
    return torch.einsum("oir,pjrt->opijt", left, halfway).flatten(0, 1).flatten(1, 2)


def dense_weight(layer):
    cores = [wide(core) for core in layer.cores]
    if isinstance(layer, nn.HTLinear):
        weight = tree_weight(cores, len(layer.in_shape))
    else:
        weight = cores[0][0]
        for core in cores[1:]:
            weight = torch.einsum("oir,rpjs->opijs", weight, core).flatten(0, 1).flatten(1, 2)
    return weight[: layer.out_features, : layer.in_features, 0]


def distance(got, expected):
    assert got.shape == expected.shape
    return float((wide(got.detach()) - expected.detach()).norm() / expected.detach().norm())


def random_rows(layer, *leading):
    core = layer.cores[0]
    return torch.randn(*leading, layer.in_features, dtype=core.dtype, device=core.device, requires_grad=True)


def worst_error(layer, x):
    """Of the output and of every gradient, against the dense equivalent."""
    y = layer(x)
    expected = wide(x) @ dense_weight(layer).T + (0 if layer.bias is None else wide(layer.bias))
    dy = torch.randn_like(y)
    sources = [value for value in (x, *layer.parameters()) if value.requires_grad]
    pairs = zip(torch.autograd.grad(y, sources, dy), torch.autograd.grad(expected, sources, wide(dy)), strict=True)
    return max(distance(y, expected), *(distance(got, wide(wanted)) for got, wanted in pairs))
