"""Times a sweep of the uniform tree, on the critical Ising ring, beside the same contractions in PyTorch."""

import math
from functools import partial

import torch
from measure import measure, profile
from tenfold import physics
from torch import einsum

LAYERS = 13
RANKS = {"cuda": {"main": (16, 32, 64), "other": (9, 23, 50, 100)}, "cpu": {"main": (16, 32, 64), "other": (9, 23)}}
X, Z = torch.tensor([[0.0, 1], [1, 0]]).double(), torch.tensor([[1.0, 0], [0, -1]]).double()


def torch_sweep(layers: list[torch.Tensor], physical: list[torch.Tensor], driver: str | None) -> list[torch.Tensor]:
    """Each product is formed once, and equal layers share one SVD. It is spared momentum and the shifts' bounds."""
    h, a, b = physical
    images = []
    for w in layers:
        right_a, right_b = einsum("yb,abu->ayu", a, w), einsum("yb,abu->ayu", b, w)
        left_a, left_b = einsum("xa,abu->xbu", a, w), einsum("xa,abu->xbu", b, w)
        whole = einsum("xa,abu->xbu", h, w) + einsum("yb,abu->ayu", h, w) + einsum("xa,abu->xbu", a, right_b)
        if w is layers[-1]:
            whole += einsum("xa,abu->xbu", b, right_a)
        images.append(torch.stack([whole, right_a, left_b, right_b, left_a]))
        h, a, b = einsum("abv,kabu->kvu", w, images[-1][:3])

    duals = h.new_ones(1, 1, 1)
    environments = []
    for w, image in zip(layers[::-1], images[::-1], strict=True):
        if w.shape[2] == len(w) ** 2:
            break
        weighted = einsum("abu,kuv->kabv", w, duals)
        partners = einsum("kabu,uv->kabv", image[3:], duals[0])
        shift = 4 * len(layers) * 2.0 ** (len(layers) - len(environments))
        environments.append(shift * weighted[0] - einsum("kabu,kuv->abv", image[: len(duals)], duals))
        alpha, beta = (image[2], image[1]) if w is layers[-1] else weighted[1:]
        left, right = torch.stack([weighted[0], partners[0], beta]), torch.stack([weighted[0], alpha, partners[1]])
        duals = einsum("kxbu,abu->kxa", left, w) + einsum("kayu,abu->kyb", right, w)

    updated = []
    for shape in dict.fromkeys(one.shape for one in environments):
        stack = torch.stack([one for one in environments if one.shape == shape]).flatten(1, 2)
        if shape[2] == 1:
            updated += list((stack / stack.norm()).view(-1, *shape))
            continue
        u, _, vh = torch.linalg.svd(stack, full_matrices=False, driver=driver)
        updated += list((u @ vh).view(-1, *shape))
    return layers[: len(layers) - len(updated)] + updated[::-1]


def compare(rank: int, device: str, rivals: str, profiled: bool) -> None:
    print(f"tree of {LAYERS} layers, rank {rank}")
    x, z = X.to(device), Z.to(device)
    solve = partial(physics.uniform_ttn, -torch.kron(z, z) - torch.kron(x, x @ x), LAYERS, rank)
    sweeps = 200 if device == "cuda" else 20
    total, tree = measure(partial(solve, sweeps=sweeps), runs=3)
    ours = total / sweeps
    print(f"  {'Tenfold':<20}{ours:10.3f} ms a sweep, over {sweeps} with their set-up")
    if profiled:
        profile(partial(solve, sweeps=sweeps))
    for driver in () if rivals == "none" else ("gesvda", "gesvdj", "gesvd") if device == "cuda" else (None,):
        name = f"PyTorch {driver or ''}"
        try:
            milliseconds = measure(partial(torch_sweep, list(tree.isometries), [-x, z, -z], driver))[0]
            print(f"  {name:<20}{milliseconds:10.3f} ms, {milliseconds / ours:.1f}x our time")
        except torch.linalg.LinAlgError:
            print(f"  {name:<20}did not converge")
    if device == "cuda" or rank <= 32:
        total, tree = measure(solve, runs=1)
        excess = tree.energy_per_site + 4 / math.pi
        print(f"  converged in {len(tree.history)} sweeps and {total:.0f} ms, {excess:.2e} above -4/pi")


def compare_all(device: str, suite: str, rivals: str, profiled: bool) -> None:
    for rank in RANKS[device][suite]:
        compare(rank, device, rivals, profiled)
