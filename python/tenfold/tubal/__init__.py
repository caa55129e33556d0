"""Tubal algebra: a tensor of shape ``(m, n, k)`` as a matrix of tubes, which multiply by circular convolution.

Kilmer and Martin, "Factorization strategies for third-order tensors", Linear Algebra Appl. 2011.
"""

from ._algebra import Spectrum, fft, identity, ifft, inverse, normalize, product, qr, solve, svd, transpose
from ._models import Completion, CompletionWarning, Compressed, complete, compress

__all__ = [
    "Completion",
    "CompletionWarning",
    "Compressed",
    "Spectrum",
    "complete",
    "compress",
    "fft",
    "identity",
    "ifft",
    "inverse",
    "normalize",
    "product",
    "qr",
    "solve",
    "svd",
    "transpose",
]
