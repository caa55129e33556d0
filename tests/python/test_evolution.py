"""Forward-only training."""

import copy
import math

import pytest
import torch
from networks import distance, wide
from tenfold import nn

pytestmark = pytest.mark.usefixtures("seeded_torch")


def losses(logits, labels):
    return torch.nn.functional.cross_entropy(logits, labels, reduction="none")


def flat_gradient(model):
    return torch.cat([value.grad.flatten() for value in model.parameters() if value.requires_grad])


def classifier(layer_type, device):
    layers = layer_type((2, 2, 3), (2, 2, 2), 2), torch.nn.LayerNorm(8), torch.nn.Tanh(), torch.nn.Linear(8, 3)
    x = torch.randn(200, 12, device=device)
    return torch.nn.Sequential(*layers).to(device), x, x[:, :3].argmax(1)


@pytest.mark.parametrize(("keep", "population"), [(None, 300), (60, 300), (60, {"0": 200, "1": 100, "3": 200})])
def test_the_estimate_tends_to_the_gradient(layer_type, device, keep, population):
    model, x, labels = classifier(layer_type, device)
    exact = losses(model(x), labels).mean()
    exact.backward()
    expected = wide(flat_gradient(model))
    strategy = nn.EvolutionStrategy(model, losses, population)
    total = 0
    for _ in range(40):
        loss = strategy.estimate(x, labels, keep=keep)
        total = total + flat_gradient(model) / 40
    assert loss.item() == pytest.approx(exact.item()) and loss.grad_fn is None
    assert distance(total, expected) < 2 * math.sqrt(len(expected) / (40 * 300))


def test_keeping_the_examples_that_matter_is_less_noisy(device):
    model = torch.nn.Linear(10, 2, device=device)
    x = torch.randn(4000, 10, device=device)
    model.weight.data *= 100
    labels = (model(x) + torch.randn(4000, 2, device=device) + torch.tensor([2, 0], device=device)).argmax(1)
    losses(model(x), labels).mean().backward()
    expected = wide(flat_gradient(model))
    strategy = nn.EvolutionStrategy(model, losses, 500)

    def noise(count, keep):
        rows = torch.randperm(4000)[:count]
        strategy.estimate(x[rows], labels[rows], keep=keep)
        return distance(flat_gradient(model), expected) ** 2

    assert 2 * sum(noise(4000, 100) for _ in range(10)) < sum(noise(100, None) for _ in range(10))


def test_training_builds_no_graph_and_repeats_exactly(layer_type, device):
    start, x, labels = classifier(layer_type, device)

    def refuse(tensor):
        raise AssertionError("a tensor was saved for a backward pass")

    def trained(seed):
        model = copy.deepcopy(start)
        strategy = nn.EvolutionStrategy(model, losses, 100, seed=seed)
        optimizer = torch.optim.Adam(model.parameters(), 0.05)
        with torch.autograd.graph.saved_tensors_hooks(refuse, refuse):
            for _ in range(60):
                strategy.estimate(x, labels, keep=50)
                optimizer.step()
        return model(x)

    first = trained(1)
    assert (first.argmax(1) == labels).float().mean() > 0.85
    assert torch.equal(first, trained(1)) and not torch.equal(first, trained(2))


def test_ordinary_modules_around_the_layers(layer_type, device):
    model = torch.nn.Sequential(
        torch.nn.Conv2d(1, 2, 3),
        torch.nn.BatchNorm2d(2),
        torch.nn.MaxPool2d(2),
        torch.nn.Flatten(),
        torch.nn.Dropout(0.1),
        layer_type((2, 4), (2, 2), 2),
    ).to(device)
    model[0].bias.requires_grad_(False)
    x, labels = torch.randn(50, 1, 6, 6, device=device), torch.zeros(50, dtype=torch.long, device=device)
    plain = copy.deepcopy(model)
    losses(plain(x), labels).mean().backward()
    nn.EvolutionStrategy(model, torch.nn.functional.cross_entropy, 3000).estimate(x, labels)
    assert model[0].bias.grad is None
    assert torch.cosine_similarity(flat_gradient(model), flat_gradient(plain), 0) > 0.85
    torch.testing.assert_close(model.state_dict(), plain.state_dict())


def test_bad_input_changes_nothing(layer_type):
    model, x, labels = classifier(layer_type, "cpu")
    with pytest.raises(ValueError, match="must be positive, got 0"):
        nn.EvolutionStrategy(model, losses, 0)
    with pytest.raises(ValueError, match="one loss an example"):
        nn.EvolutionStrategy(model, torch.nn.functional.cross_entropy).estimate(x, labels, keep=5)
    with pytest.raises(ValueError, match=r"'1\.weight' must be real, and in exactly one population"):
        nn.EvolutionStrategy(model, losses, {"0": 5, "3": 5}).estimate(x, labels)
    strategy = nn.EvolutionStrategy(model, losses, 10)
    with pytest.raises(ValueError, match="batch is empty"):
        strategy.estimate(x[:0], labels[:0])
    x[0, 0] = math.nan
    for keep in None, 5:
        with pytest.raises(FloatingPointError, match="not finite"):
            strategy.estimate(x, labels, keep=keep)
    assert strategy.steps == 0 and all(value.grad is None for value in model.parameters())
