"""Tensor trains and TT matrices."""

from ._train import TensorTrain, decompose
from ._tt_matrix import TTMatrix, decompose_matrix

__all__ = ["TTMatrix", "TensorTrain", "decompose", "decompose_matrix"]
