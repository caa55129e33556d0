"""from_linear, nn.compress and nn.restore."""

import copy
import subprocess
import sys
from pathlib import Path

import pytest
import tenfold
import torch
from networks import dense_weight, distance, wide
from tenfold import nn

pytestmark = pytest.mark.usefixtures("seeded_torch")


def linear_with(weight, bias=True):
    layer = torch.nn.Linear(weight.shape[1], weight.shape[0], bias, weight.device, weight.dtype)
    layer.weight.data.copy_(weight)
    return layer


def size(layer):
    return sum(core.numel() for core in layer.cores)


@pytest.mark.parametrize("sides", [(64, 256), (101, 211), (1, 37), (3, 2)])
@pytest.mark.parametrize("tol", [0.5, 1e-4])
def test_the_weight_is_within_tol_at_awkward_sizes(layer_type, device, sides, tol):
    dense = torch.nn.Linear(*sides, device=device)
    before = copy.deepcopy(dense.state_dict())
    layer = layer_type.from_linear(dense, tol=tol)
    assert distance(dense_weight(layer), wide(dense.weight)) <= layer.error + 1e-5 <= tol + 1e-5
    x = torch.randn(500, sides[0], device=device)
    assert distance(layer(x) - dense.bias, wide(x @ dense.weight.T)) < 1.1 * tol
    assert layer.bias.data_ptr() != dense.bias.data_ptr()
    torch.testing.assert_close(dense.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("limit", [{"tol": 1e-5}, {"max_rank": 4}])
def test_the_shapes_that_hold_the_structure_are_found(layer_type, device, limit):
    low_rank = torch.randn(256, 4, device=device) @ torch.randn(4, 250, device=device)
    layer = layer_type.from_linear(linear_with(low_rank), **limit)
    assert (layer.in_shape, max(layer.ranks), layer.error < 1e-5) == ((250, 1), 4, True)
    factored = layer_type((4,) * 4, (4,) * 4, 4, device=device)
    layer = layer_type.from_linear(linear_with(dense_weight(factored).float()), **limit)
    assert (size(layer), layer.error < 1e-5) == (size(factored), True)


def test_settings_carry_over(layer_type, device):
    dense = torch.nn.Linear(30, 20, False, device, torch.bfloat16).eval().requires_grad_(False)
    state = torch.get_rng_state()
    layer = layer_type.from_linear(dense, max_rank=3, in_shape=(4, 8), out_shape=(5, 5))
    assert (layer.in_shape, layer.out_features, layer.bias, layer.training) == ((4, 8), 20, None, False)
    assert {(core.dtype, core.device.type, core.requires_grad) for core in layer.cores} == {
        (torch.bfloat16, device, False)
    }
    assert torch.equal(state, torch.get_rng_state())


def test_the_error_counts_the_rounding_of_half_precision(layer_type, device):
    dense = torch.nn.Linear(64, 64, device=device, dtype=torch.bfloat16)
    layer = layer_type.from_linear(dense, tol=0.03)
    assert layer.error == pytest.approx(distance(dense_weight(layer), wide(dense.weight)), rel=0.05)
    assert layer.error <= 0.03
    with pytest.raises(ValueError, match="bfloat16"):
        layer_type.from_linear(dense, tol=1e-3)


def test_a_zero_weight_can_still_learn(layer_type, device):
    layer = layer_type.from_linear(linear_with(torch.zeros(16, 16, device=device)), tol=0.1)
    layer(torch.randn(4, 16, device=device)).sum().backward()
    assert not dense_weight(layer).any() and any(core.grad.any() for core in layer.cores)


def test_bad_limits_and_layers(layer_type):
    dense = torch.nn.Linear(64, 64)
    with pytest.warns(tenfold.ToleranceWarning, match="from_linear: max_rank=2 prevents") as warned:
        layer_type.from_linear(dense, 0.01, 2)
    assert len(warned) == 1
    with pytest.raises(ValueError, match="tol, max_rank or both"):
        layer_type.from_linear(dense)
    with pytest.raises(ValueError, match="or neither"):
        layer_type.from_linear(dense, 0.1, in_shape=(8, 8))
    with pytest.raises(ValueError, match="holds 1 to 56 features, got 64"):
        layer_type.from_linear(dense, 0.1, in_shape=(8, 7), out_shape=(8, 8))
    with pytest.raises(TypeError, match="got Embedding"):
        layer_type.from_linear(torch.nn.Embedding(4, 4), 0.1)


def tangled_model():
    twice = linear_with(torch.randn(256, 3) @ torch.randn(3, 256))
    model = torch.nn.ModuleDict(
        {
            "first": twice,
            "again": twice,
            "noise": torch.nn.Linear(256, 256),
            "small": torch.nn.Linear(8, 8),
            "embedding": torch.nn.Embedding(300, 256),
            "head": torch.nn.Linear(256, 300),
            "attention": torch.nn.MultiheadAttention(256, 4),
        }
    )
    model["head"].weight = model["embedding"].weight
    return model


@pytest.mark.parametrize("format", ["tt", "ht"])
def test_compress_replaces_what_it_safely_can(device, format):
    model = tangled_model().to(device)
    small, report = nn.compress(model, tol=1e-3, format=format)
    assert type(model["first"]) is torch.nn.Linear
    assert small["first"] is small["again"] and type(small["first"]).__name__ == f"{format.upper()}Linear"
    assert small["head"].weight is small["embedding"].weight is not model["head"].weight
    assert {layer.name: layer.kept for layer in report.layers} == {
        "first": None,
        "noise": "it would not shrink",
        "head": "its parameters are tied",
        "attention.out_proj": "it is a subclass",
    }
    saved = 256 * 256 - size(small["first"])
    assert report.parameters_before - report.parameters_after == saved > 60000
    assert "256 x 256" in str(report) and f"{report.parameters_after:,}" in str(report)
    assert nn.compress(model, max_rank=2, only=lambda name: name == "noise")[1].layers[0].error > 0.9


class Conv1D(torch.nn.Module):
    """Laid out as GPT-2's linear layers are."""

    __module__ = "transformers.pytorch_utils"

    def __init__(self, weight):
        super().__init__()
        self.nx = len(weight)
        self.weight, self.bias = torch.nn.Parameter(weight), torch.nn.Parameter(torch.randn(weight.shape[1]))


def test_compress_reads_a_transposed_weight():
    model = Conv1D(torch.randn(300, 2) @ torch.randn(2, 250))
    small, report = nn.compress(model, tol=1e-5)
    x = torch.randn(5, 300)
    assert report.layers[0].shape == (250, 300) and distance(small(x), wide(x @ model.weight + model.bias)) < 2e-5


def test_compress_names_the_layer_that_fails():
    model = tangled_model()
    model["noise"].weight.data[3, 3] = torch.nan
    with pytest.raises(ValueError, match=r"layer 'noise'.*NaN"):
        nn.compress(model, tol=0.1)
    with pytest.raises(ValueError, match="'tt' or 'ht'"):
        nn.compress(model, tol=0.1, format="cp")


def test_a_compressed_transformer_runs_on_its_fast_path(device):
    model = torch.nn.TransformerEncoderLayer(32, 4, 64, batch_first=True, device=device).eval()
    model.linear1.weight.data = torch.randn(64, 2, device=device) @ torch.randn(2, 32, device=device)
    small, _ = nn.compress(model, tol=1e-5, min_parameters=2000)
    x = torch.randn(3, 7, 32, device=device)
    with torch.no_grad():
        assert isinstance(small.linear1, nn.TTLinear) and distance(small(x), wide(model(x))) < 1e-4


def test_layers_saved_by_version_0_5_open():
    saved = torch.load(Path(__file__).parent / "saved" / "layers-0.5.pt", weights_only=False)
    dense = torch.nn.Sequential(torch.nn.Linear(5, 6), torch.nn.Linear(6, 7))
    for model in saved["model"], nn.restore(dense, saved["state_dict"]):
        torch.testing.assert_close(model(saved["x"]), saved["y"])


RELOAD = """
import sys, torch, tenfold
folder = sys.argv[1]
x, y = torch.load(folder + "/rows.pt")
dense = torch.nn.Sequential(torch.nn.Linear(101, 300), torch.nn.ReLU(), torch.nn.Linear(300, 64)).to(x.device)
assert torch.equal(torch.load(folder + "/whole.pt", weights_only=False)(x), y)
assert torch.equal(tenfold.nn.restore(dense, torch.load(folder + "/state.pt"))(x), y)
"""


def test_a_saved_model_reloads_in_a_new_process(device, tmp_path):
    model = torch.nn.Sequential(
        nn.TTLinear((4, 5, 6), (5, 6, 10), 3, in_features=101), torch.nn.ReLU(), nn.HTLinear((5, 6, 10), (4, 4, 4), 3)
    ).to(device)
    x = torch.randn(5, 101, device=device)
    torch.save((x, model(x).detach()), tmp_path / "rows.pt")
    torch.save(model, tmp_path / "whole.pt")
    torch.save(model.state_dict(), tmp_path / "state.pt")
    assert subprocess.run([sys.executable, "-c", RELOAD, tmp_path]).returncode == 0
