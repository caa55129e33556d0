"""Factorised linear layers for PyTorch, and training by forward passes alone."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError("tenfold.nn needs PyTorch: pip install 'tenfold[torch]'", name="torch")

from ._compress import CompressionReport, LayerReport, compress, restore
from ._evolution import EvolutionStrategy
from ._layers import HTLinear, TTLinear

__all__ = ["CompressionReport", "EvolutionStrategy", "HTLinear", "LayerReport", "TTLinear", "compress", "restore"]
