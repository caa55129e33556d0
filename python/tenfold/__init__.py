"""Low-rank tensor methods on GPU tensor cores and CPUs, with a guaranteed error."""

from importlib import import_module
from types import ModuleType

from . import ht, physics, sparse, tt, tubal, tucker
from ._calls import ToleranceWarning, devices, release_workspace
from ._contract import contract, fold, unfold
from ._files import load, save
from ._permute import permute, permute_inplace
from ._streaming import Usage
from ._svd import svd

__all__ = [
    "ToleranceWarning",
    "Usage",
    "contract",
    "devices",
    "fold",
    "ht",
    "load",
    "permute",
    "permute_inplace",
    "physics",
    "release_workspace",
    "save",
    "sparse",
    "svd",
    "tt",
    "tubal",
    "tucker",
    "unfold",
]


def __getattr__(name: str) -> ModuleType:
    if name == "nn":  # which imports PyTorch, so it waits until it is used
        return import_module(".nn", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
