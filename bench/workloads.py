"""The benchmark's inputs."""

import math
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Case:
    shape: tuple[int, ...]
    dtype: torch.dtype
    rank: int
    gaussian: bool = False

    def __str__(self) -> str:
        cube = len(set(self.shape)) == 1
        shape = f"{self.shape[0]}^{len(self.shape)}" if cube else "x".join(map(str, self.shape))
        return f"{shape} {str(self.dtype).removeprefix('torch.')}{' gaussian' * self.gaussian}, rank {self.rank}"

    def make(self, device: str) -> torch.Tensor:
        """Unless Gaussian: a train of twice the rank with bond weights k^-1.5, at unit RMS, plus 0.1% noise."""
        generator = torch.Generator(device).manual_seed(1)

        def draw(*shape: int) -> torch.Tensor:
            return torch.randn(shape, generator=generator, dtype=self.dtype, device=device)

        if self.gaussian:
            return draw(*self.shape)
        bonds = [1] + [2 * self.rank] * (len(self.shape) - 1) + [1]
        signal = torch.ones(1, dtype=self.dtype, device=device)
        for left, extent, right in zip(bonds, self.shape, bonds[1:], strict=False):
            weights = torch.arange(1, right + 1, dtype=self.dtype.to_real(), device=device) ** -1.5
            core = draw(left, extent, right) / math.sqrt(extent) * weights
            signal = signal.view(-1, left) @ core.view(left, -1)
        signal *= math.sqrt(signal.numel()) / math.sqrt(energy(signal))
        return signal.view(self.shape).add_(draw(*self.shape), alpha=1e-3)


def energy(x: torch.Tensor) -> float:
    """The squared norm, summed in double precision."""
    return sum(part.abs().double().square().sum().item() for part in x.reshape(-1).split(1 << 25))


F32, F64, C64, C128 = torch.float32, torch.float64, torch.complex64, torch.complex128

SUITES = {
    "cuda": {
        "main": [
            Case((128,) * 3, F32, 16),
            Case((1024,) * 3, F32, 64),
            Case((32,) * 6, F32, 32),
            Case((512,) * 3, F64, 64),
            Case((2,) * 28, F64, 16),
        ],
        "other": [
            Case((20, 30, 40), F32, 8),
            Case((1021, 1031, 1009), F32, 50),
            Case((3, 16384, 16384), F32, 32),
            Case((100003, 97, 101), F32, 24),
            Case((160,) * 4, F32, 16),
            Case((7,) * 10, F64, 20),
            Case((512,) * 3, F32, 128),
            Case((512,) * 3, C64, 32),
            Case((64,) * 4, C128, 32),
            Case((512,) * 3, F32, 32, gaussian=True),
        ],
    },
    "cpu": {
        "main": [
            Case((128,) * 3, F32, 16),
            Case((384,) * 3, F32, 32),
            Case((20,) * 6, F32, 20),
            Case((256,) * 3, F64, 32),
            Case((2,) * 24, F64, 16),
        ],
        "other": [
            Case((20, 30, 40), F32, 8),
            Case((3, 3001, 2999), F32, 24),
            Case((10007, 61, 67), F32, 16),
            Case((200,) * 3, C64, 20),
            Case((256,) * 3, F32, 16, gaussian=True),
        ],
    },
}

TREE_SUITES = {
    "cuda": {
        "main": [Case((1024,) * 3, F32, 64), Case((160,) * 4, F32, 16), Case((32,) * 6, F32, 16)],
        "other": [
            Case((128,) * 3, F32, 16),
            Case((1021, 1031, 1009), F32, 50),
            Case((3, 16384, 16384), F32, 32),
            Case((100003, 97, 101), F32, 24),
            Case((61,) * 5, F32, 20),
            Case((7,) * 10, F64, 20),
            Case((2,) * 28, F64, 16),
            Case((64,) * 4, C128, 32),
        ],
    },
    "cpu": {
        "main": [Case((384,) * 3, F32, 32), Case((80,) * 4, F32, 16), Case((20,) * 6, F32, 10)],
        "other": [
            Case((128,) * 3, F32, 16),
            Case((3, 3001, 2999), F32, 24),
            Case((10007, 61, 67), F32, 16),
            Case((7,) * 9, F64, 20),
            Case((200,) * 3, C64, 20),
        ],
    },
}
