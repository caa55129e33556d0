"""Sparse Tucker: factors and predictions from the few observed entries of a huge tensor."""

from ._model import Epoch, Model, fit
from ._tensor import Labels, SparseTensor
from ._text import read, write

__all__ = ["Epoch", "Labels", "Model", "SparseTensor", "fit", "read", "write"]
