"""Gradients from forward passes alone, by antithetic evolution strategies (Salimans et al., arXiv:1703.03864)."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from .._calls import integer, number, seed_of

_CALLER = "EvolutionStrategy"
_PROBES = 16

Parameters: TypeAlias = dict[str, torch.nn.Parameter]


class _Batch(NamedTuple):
    inputs: Tensor
    targets: Tensor
    weights: Tensor | float


def _widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _unflattened(rows: Tensor, parameters: Parameters) -> dict[str, Tensor]:
    """Contiguous, as the fastest products need aligned operands."""
    columns = rows.split([value.numel() for value in parameters.values()], -1)
    return {
        name: column.reshape(rows.shape[:-1] + value.shape).to(value.dtype).contiguous()
        for (name, value), column in zip(parameters.items(), columns, strict=True)
    }


@contextmanager
def _outputs_of(model: torch.nn.Module) -> Iterator[list[tuple[torch.nn.Module, int]]]:
    """Lists the modules as they finish, each with the bytes of its output."""
    finished = []

    def note(module: torch.nn.Module, inputs: object, output: object) -> None:
        parts = output if isinstance(output, tuple) else (output,)
        finished.append((module, sum(part.nbytes for part in parts if isinstance(part, Tensor))))

    hooks = [module.register_forward_hook(note) for module in model.modules()]
    try:
        yield finished
    finally:
        for hook in hooks:
            hook.remove()


def _largest_output(finished: list[tuple[torch.nn.Module, int]], parameters: Parameters) -> int:
    """Among those that may depend on the parameters. What comes before them is computed once for all members."""
    perturbed = set(map(id, parameters.values()))
    unaffected = itertools.takewhile(lambda entry: perturbed.isdisjoint(map(id, entry[0].parameters())), finished)
    return max((size for _, size in finished[len(list(unaffected)) :]), default=0)


class EvolutionStrategy:
    """Estimates the gradient of a model's loss with no back-propagation and no autograd graph.

    For K Gaussian perturbations e of the parameters, with d = L(θ + e) - L(θ - e), the estimate is Σ d e / (2 K σ²).
    The model runs under `torch.vmap`, on many perturbations at once. They are drawn from the seed, and never stored.

    Args:
        model: Its parameters that require gradients are perturbed. They must be real and on one device.
        loss: Takes the model's output and the targets, and gives one loss for each example, or their mean.
        population: K; or one for each of several submodules, by name, which are then perturbed apart. That keeps each
            one's noise out of the others' gradients, and late modules are cheap to give a large K.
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
        population: int | Mapping[str, int] = 1000,
        sigma: float = 0.01,
        *,
        seed: int = 0,
    ) -> None:
        self.model, self.loss = model, loss
        counts = population if isinstance(population, Mapping) else {"": population}
        self.populations = {name: integer(_CALLER, "population", count) for name, count in counts.items()}
        self.sigma = number(_CALLER, "sigma", sigma)
        self.seed = seed_of(_CALLER, seed)
        if min(self.populations.values(), default=0) < 1 or not 0 < self.sigma < np.inf:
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
        groups = self._groups()
        if len(inputs) == 0:
            raise ValueError(f"{_CALLER}: the batch is empty")
        generator = torch.Generator(next(iter(groups[0][0].values())).device)
        generator.manual_seed(int(np.random.SeedSequence([self.seed, self.steps]).generate_state(1, np.uint64)[0]))

        with _outputs_of(self.model) as finished:
            outputs = self.model(inputs)
        losses = self.loss(outputs, targets)
        batch, share = _Batch(inputs, targets, 1.0), 1.0
        if keep is not None and integer(_CALLER, "keep", keep) < len(inputs):
            if keep < 1 or not isinstance(outputs, Tensor) or losses.shape != inputs.shape[:1]:
                raise ValueError(f"{_CALLER}: keep must be positive, and needs a tensor output and one loss an example")
            chosen, weights = self._choose(outputs, targets, keep, generator)
            batch, share = _Batch(inputs[chosen], targets[chosen], weights), keep / len(inputs)

        gradients = [
            self._gradient(parameters, count, batch, share * _largest_output(finished, parameters), generator)
            for parameters, count in groups
        ]
        if not torch.cat([losses.flatten(), *gradients]).isfinite().all():
            raise FloatingPointError(f"{_CALLER}: the loss is not finite, so no gradient was set")
        for (parameters, _), gradient in zip(groups, gradients, strict=True):
            for value, piece in zip(parameters.values(), _unflattened(gradient, parameters).values(), strict=True):
                value.grad = torch.empty_like(value).copy_(piece)
        self.steps += 1
        return losses.mean()

    def _groups(self) -> list[tuple[Parameters, int]]:
        groups: dict[str, Parameters] = {module: {} for module in self.populations}
        for name, value in self.model.named_parameters():
            owners = [module for module in groups if not module or f"{name}.".startswith(f"{module}.")]
            if not value.requires_grad:
                continue
            if len(owners) != 1 or value.is_complex():
                raise ValueError(f"{_CALLER}: parameter {name!r} must be real, and in exactly one population")
            groups[owners[0]][name] = value
        for module, parameters in groups.items():
            if not parameters:
                raise ValueError(f"{_CALLER}: {module or 'the model'} has no parameter that requires a gradient")
        return list(zip(groups.values(), self.populations.values(), strict=True))

    def _gradient(
        self, parameters: Parameters, population: int, batch: _Batch, output_bytes: float, generator: torch.Generator
    ) -> Tensor:
        """Flattened, in single precision or more."""
        centre = _widened(torch.cat([value.flatten() for value in parameters.values()]))
        room = 2**30 if centre.is_cuda else 2**24
        at_once = max(1, int(room / (2 * (centre.nbytes + output_bytes))))
        gradient = torch.zeros_like(centre)
        for first in range(0, population, at_once):
            shape = min(at_once, population - first), len(centre)
            noise = torch.randn(shape, generator=generator, dtype=centre.dtype, device=centre.device)
            members = torch.cat([centre.add(noise, alpha=self.sigma), centre.sub(noise, alpha=self.sigma)])
            above, below = _widened(self._losses(_unflattened(members, parameters), len(members), batch)).chunk(2)
            gradient += ((above - below) * batch.weights).reshape(len(noise), -1).mean(1).to(noise.dtype) @ noise
        return gradient / (2 * population * self.sigma)

    def _choose(self, outputs: Tensor, targets: Tensor, keep: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Examples and their weights. The variance is least if they are drawn in proportion to their gradients' norms,
        for which those with respect to the output stand in (Katharopoulos and Fleuret, ICML 2018)."""
        outputs = _widened(outputs)
        probes = torch.randn((_PROBES, *outputs.shape), generator=generator, dtype=outputs.dtype, device=outputs.device)
        moved = outputs * (1 + 0.01 * probes)
        changes = torch.vmap(self.loss, (0, None))(moved, targets) - self.loss(outputs, targets)
        scores = changes.double().norm(dim=0).nan_to_num(0, 0, 0)
        # No example is ruled out, as its score is only an estimate.
        totals = (scores + 0.05 * scores.mean() + 1e-300).cumsum(0)
        marks = torch.arange(keep, device=totals.device) + torch.rand((), generator=generator, device=totals.device)
        chosen = torch.searchsorted(totals, marks.double() / keep * totals[-1]).clamp(max=len(totals) - 1)
        return chosen, (totals[-1] / len(totals) / totals.diff(prepend=totals.new_zeros(1))[chosen]).to(outputs.dtype)

    def _losses(self, state: dict[str, Tensor], members: int, batch: _Batch) -> Tensor:
        """For each member. They share the random draws of dropout."""
        for prefix, module in self.model.named_modules():
            if module.training and getattr(module, "track_running_stats", False):  # so only the centre updates them
                for name, value in module.named_buffers(prefix, recurse=False):
                    state[name] = value.expand(members, *value.shape).clone()

        def loss_of(member: dict[str, Tensor]) -> Tensor:
            return self.loss(torch.func.functional_call(self.model, member, (batch.inputs,)), batch.targets)

        losses: Tensor = torch.vmap(loss_of, randomness="same")(state)
        return losses
