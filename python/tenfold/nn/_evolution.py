"""Gradients from forward passes alone, by antithetic evolution strategies (Salimans et al., arXiv:1703.03864)."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._calls import integer, number, seed_of

_CALLER = "EvolutionStrategy"
_PROBES = 16


@contextmanager
def _output_sizes(model: torch.nn.Module) -> Iterator[list[int]]:
    """Collects the bytes of each module's output."""
    sizes = [0]

    def note(module: torch.nn.Module, inputs: object, output: object) -> None:
        parts = output if isinstance(output, tuple) else (output,)
        sizes.extend(part.nbytes for part in parts if isinstance(part, Tensor))

    hooks = [module.register_forward_hook(note) for module in model.modules()]
    try:
        yield sizes
    finally:
        for hook in hooks:
            hook.remove()


class EvolutionStrategy:
    """Estimates the gradient of a model's loss with no back-propagation and no autograd graph.

    For K Gaussian perturbations e of the parameters, with d = L(θ + e) - L(θ - e), the estimate is Σ d e / (2 K σ²).
    The model runs under `torch.vmap`, on many perturbations at once. They are drawn from the seed, and never stored.

    Args:
        model: Its parameters that require gradients are perturbed. They must be real and on one device.
        loss: Takes the model's output and the targets, and gives one loss for each example, or their mean.
        population: K.
        sigma: σ.

    Example:
        >>> model = torch.nn.Linear(3, 1)
        >>> strategy = EvolutionStrategy(model, lambda y, wanted: (y[:, 0] - wanted) ** 2, population=50)
        >>> optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
        >>> for _ in range(100):
        ...     loss = strategy.estimate(torch.eye(3), torch.arange(3.0))
        ...     optimizer.step()
        >>> bool(loss < 1e-6)
        True
    """

    def __init__(
        self,
        model: torch.nn.Module,
        loss: Callable[[Any, Tensor], Tensor],
        population: int = 1000,
        sigma: float = 0.01,
        *,
        seed: int = 0,
    ) -> None:
        self.model, self.loss = model, loss
        self.population = integer(_CALLER, "population", population)
        self.sigma = number(_CALLER, "sigma", sigma)
        self.seed = seed_of(_CALLER, seed)
        if self.population < 1 or not 0 < self.sigma < np.inf:
            raise ValueError(f"{_CALLER}: population and sigma must be positive, got {population} and {sigma}")
        self.steps = 0
        """How many estimates have been made. With the seed, it fixes the next one's noise."""

    @torch.no_grad()
    def estimate(self, inputs: Tensor, targets: Tensor, *, keep: int | None = None) -> Tensor:
        """Sets each parameter's `grad`, for any optimiser to follow, and returns the mean loss.

        Args:
            keep: Perturbs the model on only this many examples, which are drawn by how much their loss depends on the
                model's output and weighted so that the estimate has no bias. Late in training few examples matter, so
                a large batch with a small `keep` is far less noisy than a small batch.
        """
        parameters = {name: value for name, value in self.model.named_parameters() if value.requires_grad}
        if not parameters or any(value.is_complex() for value in parameters.values()):
            raise ValueError(f"{_CALLER}: the model needs parameters that require gradients, all of them real")
        if len(inputs) == 0:
            raise ValueError(f"{_CALLER}: the batch is empty")
        centre = torch.cat([value.flatten() for value in parameters.values()])
        centre = centre.to(torch.promote_types(centre.dtype, torch.float32))
        generator = torch.Generator(centre.device)
        generator.manual_seed(int(np.random.SeedSequence([self.seed, self.steps]).generate_state(1, np.uint64)[0]))

        with _output_sizes(self.model) as sizes:
            outputs = self.model(inputs)
        losses = self.loss(outputs, targets)
        weights, share = centre.new_ones(()), 1.0
        if keep is not None and integer(_CALLER, "keep", keep) < len(inputs):
            if keep < 1 or not isinstance(outputs, Tensor) or losses.shape != inputs.shape[:1]:
                raise ValueError(f"{_CALLER}: keep must be positive, and needs a tensor output and one loss an example")
            chosen, weights = self._choose(outputs, targets, keep, generator)
            inputs, targets, share = inputs[chosen], targets[chosen], keep / len(inputs)

        room = 2**30 if centre.is_cuda else 2**24
        at_once = max(1, int(room / (2 * (centre.nbytes + share * max(sizes)))))
        gradient = torch.zeros_like(centre)
        for first in range(0, self.population, at_once):
            shape = min(at_once, self.population - first), len(centre)
            noise = torch.randn(shape, generator=generator, dtype=centre.dtype, device=centre.device)
            members = torch.cat([centre.add(noise, alpha=self.sigma), centre.sub(noise, alpha=self.sigma)])
            above, below = self._losses(parameters, members, inputs, targets).to(centre.dtype).chunk(2)
            gradient.addmv_(noise.T, ((above - below) * weights).reshape(len(noise), -1).mean(1))
        gradient /= 2 * self.population * self.sigma

        if not (gradient.isfinite().all() & losses.isfinite().all()):
            raise FloatingPointError(f"{_CALLER}: the loss is not finite, so no gradient was set")
        pieces = gradient.split([value.numel() for value in parameters.values()])
        for value, piece in zip(parameters.values(), pieces, strict=True):
            value.grad = torch.empty_like(value).copy_(piece.view(value.shape))
        self.steps += 1
        return losses.mean()

    def _choose(self, outputs: Tensor, targets: Tensor, keep: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Examples and their weights. The variance is least if they are drawn in proportion to their gradients' norms,
        for which those with respect to the output stand in (Katharopoulos and Fleuret, ICML 2018)."""
        outputs = outputs.to(torch.promote_types(outputs.dtype, torch.float32))
        probes = torch.randn((_PROBES, *outputs.shape), generator=generator, dtype=outputs.dtype, device=outputs.device)
        moved = outputs * (1 + 0.01 * probes)
        changes = torch.vmap(self.loss, (0, None))(moved, targets) - self.loss(outputs, targets)
        scores = changes.double().norm(dim=0).nan_to_num(0, 0, 0)
        # No example is ruled out, as its score is only an estimate.
        totals = (scores + 0.05 * scores.mean() + 1e-300).cumsum(0)
        marks = torch.arange(keep, device=totals.device) + torch.rand((), generator=generator, device=totals.device)
        chosen = torch.searchsorted(totals, marks.double() / keep * totals[-1]).clamp(max=len(totals) - 1)
        return chosen, (totals[-1] / len(totals) / totals.diff(prepend=totals.new_zeros(1))[chosen]).to(outputs.dtype)

    def _losses(self, parameters: dict[str, Any], members: Tensor, inputs: Tensor, targets: Tensor) -> Tensor:
        """For each row of flattened parameters. All members share the random draws of dropout."""
        columns = members.split([value.numel() for value in parameters.values()], 1)
        state = {
            name: column.reshape(len(members), *value.shape).to(value.dtype)
            for (name, value), column in zip(parameters.items(), columns, strict=True)
        }
        for prefix, module in self.model.named_modules():
            if module.training and getattr(module, "track_running_stats", False):  # so only the centre updates them
                for name, value in module.named_buffers(prefix, recurse=False):
                    state[name] = value.expand(len(members), *value.shape).clone()

        def loss_of(member: dict[str, Tensor]) -> Tensor:
            return self.loss(torch.func.functional_call(self.model, member, (inputs,)), targets)

        losses: Tensor = torch.vmap(loss_of, randomness="same")(state)
        return losses
