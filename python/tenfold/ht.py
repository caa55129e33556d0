"""The hierarchical Tucker format (Hackbusch and Kühn 2009; Grasedyck, "Hierarchical SVD of tensors", SIMAX 2010)."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from . import _core
from ._arrays import Array
from ._calls import Progress
from ._factored import decompose_as
from ._network import Network

__all__ = ["HierarchicalTucker", "decompose"]

Tree: TypeAlias = "int | Sequence[Tree]"
"""A mode, or a pair of trees."""

_DEEPEST = 500


def _parsed(tree: Any, depth: int = 0) -> _core.Tree:
    if depth > _DEEPEST:
        raise ValueError(f"a tree is limited to a depth of {_DEEPEST}")
    if isinstance(tree, numbers.Integral) and not isinstance(tree, bool):
        return _core.Tree(int(tree))
    if not isinstance(tree, tuple | list):
        raise TypeError(f"a tree is a mode or a pair of trees, got {tree!r}")
    if len(tree) == 1:
        return _parsed(tree[0], depth + 1)
    if len(tree) != 2:
        raise ValueError(f"a tree is binary, so each node needs two children, got {tree!r}")
    return _core.Tree(_parsed(tree[0], depth + 1), _parsed(tree[1], depth + 1))


def tree_from_postfix(modes: Iterable[int]) -> Tree:
    """The tree whose nodes, children first, are leaves of these modes, or joins where the mode is -1."""
    stack: list[Tree] = []
    for mode in modes:
        if mode == -1 and len(stack) >= 2:
            stack[-2:] = [tuple(stack[-2:])]
        else:
            stack.append(mode)
    return stack[0] if len(stack) == 1 else tuple(stack)


def modes_under(tree: _core.Tree | _core.Network) -> tuple[tuple[int, ...], ...]:
    """For each node, children first."""
    nodes: list[tuple[int, ...]] = []
    for mode in _core.node_modes(tree):
        nodes.append((mode,) if mode >= 0 else nodes[-2 * len(nodes[-1])] + nodes[-1])
    return tuple(nodes)


class HierarchicalTucker(Network):
    """A binary tree of cores, whose leaves are the tensor's modes.

    A leaf's core, of shape ``(1, n, rank)``, holds vectors along its mode. Any other, of shape ``(rank_left,
    rank_right, rank)``, combines products of its children's vectors. The root's rank is 1, and its vector the tensor.

    Args:
        cores: One for each node, after those of its left and then its right subtree; of one dtype and device.
        tree: Nested pairs of modes, such as ``((0, 2), (1, 3))``; by default, balanced.
        error: The relative error of the decomposition that they came from.
        tol_met: Whether that decomposition met its `tol`.
    """

    def __init__(
        self, cores: Iterable[Array], tree: "Tree | None" = None, error: float = 0.0, tol_met: bool = True
    ) -> None:
        shared = self._share(cores)
        nodes = _core.balanced_tree(len(shared) // 2 + 1) if tree is None else _parsed(tree)
        self._handle = _core.HierarchicalTucker(nodes, shared, _core.Accuracy(error, bool(tol_met)))

    def _arguments(self, cores: Sequence[Array]) -> tuple[Any, ...]:
        return cores, self.tree

    @property
    def tree(self) -> Tree:
        return tree_from_postfix(_core.node_modes(self._handle))

    @property
    def nodes(self) -> tuple[tuple[int, ...], ...]:
        """The modes under each node, in the order of `cores` and `ranks`."""
        return modes_under(self._handle)


def decompose(
    x: Array,
    tol: float | None = None,
    max_rank: int | None = None,
    *,
    tree: "Tree | None" = None,
    device: str | None = None,
    seed: int = 0,
    progress: Progress = None,
    memory_limit: int | None = None,
    comm: Any = None,
    shard_mode: int | None = -1,
) -> HierarchicalTucker:
    """Decomposes a dense array from the leaves of a tree to its root. The other arguments are those of `tt.decompose`.

    Args:
        tree: Nested pairs that name each mode once, in any order, such as ``((0, 2), (1, 3))``. Pair the modes that
            depend most on each other. By default, the modes are halved again and again.

    Example:
        >>> import numpy as np
        >>> i, j, k = np.ogrid[:40, :50, :60]
        >>> h = decompose(np.sin(0.1 * (i + k)) / (1 + j), tol=1e-9, tree=((0, 2), 1))
        >>> dict(zip(h.nodes, h.ranks))
        {(0,): 2, (2,): 2, (0, 2): 1, (1,): 1}
    """
    return decompose_as(
        HierarchicalTucker,
        "ht.decompose",
        _core.ht_decompose,
        x,
        (tol, max_rank, seed),
        device,
        progress,
        memory_limit,
        comm,
        shard_mode,
        choices=lambda: () if tree is None else (_parsed(tree),),
    )
