"""TTLinear and HTLinear as drop-in replacements of torch.nn.Linear."""

import copy
import math
import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import dense_weight, distance, random_rows, wide, worst_error
from tenfold import nn

pytestmark = pytest.mark.usefixtures("seeded_torch")

# Between them these take every kind of plan, and on a GPU every kernel's ways to load and store.
SHAPES = [
    ((7,), (3,), 1, 4),
    ((4, 5, 6), (3, 2, 7), 3, 9),
    ((1, 1), (1, 1), 1, 1),
    ((300, 1), (1, 50), 5, 33),
    ((4,) * 6, (4,) * 6, 2, 3),
    ((8, 8, 8, 8), (8, 8, 8, 8), 4, 70),
    ((7, 9, 5, 11), (9, 5, 7, 7), 3, 301),
    ((4, 8, 8, 4), (4, 8, 8, 4), 24, 1500),
    ((16, 8, 18), (8, 12, 8), 8, 200),
    ((13, 11, 9), (7, 15, 5), 7, 257),
]


def on_hopper(device):
    return device == "cuda" and torch.cuda.get_device_capability() == (9, 0)


def tolerance(dtype):
    return 12 * torch.finfo(dtype).eps if dtype in (torch.float32, torch.complex64) else 1e-14


@pytest.mark.parametrize(("in_shape", "out_shape", "rank", "batch"), SHAPES)
def test_outputs_and_gradients_match_the_dense_layer(layer_type, device, in_shape, out_shape, rank, batch):
    layer = layer_type(in_shape, out_shape, rank, device=device)
    assert worst_error(layer, random_rows(layer, batch)) < tolerance(torch.float32)


@settings(max_examples=25)
@given(
    modes=st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6)), min_size=1, max_size=5),
    rank=st.integers(1, 7),
    batch=st.integers(1, 300),
)
def test_any_shape_in_any_dtype(layer_type, device, dtype, modes, rank, batch):
    layer = layer_type(*zip(*modes, strict=True), rank, device=device, dtype=getattr(torch, dtype.name))
    assert worst_error(layer, random_rows(layer, batch)) < 10 * tolerance(layer.bias.dtype)


@pytest.mark.parametrize("name", ["float64", "complex128"])
def test_gradcheck_to_second_order(layer_type, device, name):
    layer = layer_type(
        (2, 3, 2), (2, 2, 3), 2, device=device, dtype=getattr(torch, name), in_features=11, out_features=10
    )
    names, values = zip(*layer.named_parameters(), strict=True)

    def run(x, *parameters):
        return torch.func.functional_call(layer, dict(zip(names, parameters, strict=True)), x)

    assert torch.autograd.gradcheck(run, (random_rows(layer, 2), *values))
    assert torch.autograd.gradgradcheck(run, (random_rows(layer, 2), *values), fast_mode=True)


def test_the_plan_suits_the_batch_and_the_rank(layer_type, device):
    assert layer_type((8,) * 4, (8,) * 4, 8, device=device).plan(4096).startswith("[x (") == (
        device == "cpu" or on_hopper(device)
    )
    merged = layer_type((4, 8, 8, 4), (4, 8, 8, 4), 64, device=device).plan(10**5)
    assert merged.startswith("x (") and merged.count("(") == merged.count(" ") - 1
    huge = layer_type((16,) * 5, (16,) * 5, 4, device=device, bias=False)
    assert huge(random_rows(huge, 1)).std().item() == pytest.approx(3**-0.5, rel=0.05)  # its weight would take 4 TiB


def test_the_output_has_the_dense_layers_variance(layer_type, device):
    for shapes, rank in [(((8, 8, 16), (4, 4, 4)), 8), (((2,) * 8, (3,) * 8), 1), (((30, 1), (1, 50)), 100)]:
        layer = layer_type(*shapes, rank, device=device)
        assert dense_weight(layer).square().mean().item() == pytest.approx(1 / (3 * layer.in_features), rel=1e-4)
        assert layer.bias.abs().max() <= layer.in_features**-0.5


@pytest.mark.parametrize("leading", [(), (3,), (2, 1, 5), (0,), (4, 0)])
def test_any_leading_dimensions(layer_type, device, leading):
    layer = layer_type((3, 4), (5, 2), 3, device=device)
    x = random_rows(layer, *leading)
    assert layer(x).shape == (*leading, 10)
    if 0 not in leading:
        assert worst_error(layer, x) < tolerance(torch.float32)
        return
    layer(x).sum().backward()
    assert x.grad.shape == x.shape and not any(value.grad.any() for value in layer.parameters())


def test_views_as_input_and_as_gradient(layer_type, device):
    layer = layer_type((8,) * 4, (8,) * 4, 2, device=device, bias=False)
    base = torch.randn(2 * 4096 + 1, 40, device=device, requires_grad=True)
    for x in base[1::2].T, base[:4096, 0].expand(40, -1), base.flatten()[1 : 40 * 4096 + 1].view(40, -1):
        assert worst_error(layer, x) < tolerance(torch.float32)
    x = random_rows(layer, 5)
    layer(x).sum().backward()
    assert distance(x.grad, dense_weight(layer).sum(0).expand(5, -1)) < tolerance(torch.float32)


@pytest.mark.parametrize("case", [SHAPES[1], SHAPES[5], SHAPES[8]])
def test_frozen_cores_or_a_constant_input(layer_type, device, case):
    layer = layer_type(*case[:3], device=device)
    assert worst_error(layer, random_rows(layer, case[3]).detach()) < tolerance(torch.float32)
    layer.cores.requires_grad_(False)
    assert worst_error(layer, random_rows(layer, case[3])) < tolerance(torch.float32)


@pytest.mark.parametrize("case", [SHAPES[5], SHAPES[7], SHAPES[8]])
def test_a_row_is_untouched_by_its_neighbours_scale_or_nan(layer_type, device, case):
    layer = layer_type(*case[:3], device=device, bias=False)
    x = random_rows(layer, case[3]).detach()
    x *= torch.tensor([1, 1e25, 1e-25, 0, 1e9], device=device).repeat(len(x))[: len(x), None]
    x[7, 3], x[11, 0] = math.nan, math.inf
    with torch.no_grad():
        y, expected = layer(x), wide(x) @ dense_weight(layer).T
    spoiled = ~x.isfinite().all(1)
    assert y[7].isnan().all() and not y[11].isfinite().any()
    assert ((y - expected).norm(dim=1) <= tolerance(torch.float32) * expected.norm(dim=1))[~spoiled].all()


@pytest.mark.parametrize("case", [SHAPES[5], SHAPES[6], SHAPES[8], SHAPES[9]])
def test_the_matmul_precision_setting_is_followed(layer_type, device, case):
    layer = layer_type(*case[:3], device=device)
    torch.set_float32_matmul_precision("high")
    try:
        error = worst_error(layer, random_rows(layer, case[3]))
    finally:
        torch.set_float32_matmul_precision("highest")
    assert 1e-5 < error < 1e-3 if on_hopper(device) else error < tolerance(torch.float32)


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_autocast_and_half_precision(layer_type, device, half):
    layer = layer_type((8, 8, 16), (8, 8, 16), 4, device=device)
    x = random_rows(layer, 200)
    with torch.autocast(device, half):
        assert layer(x).dtype == layer(x.to(half)).dtype == half
        assert worst_error(layer, x) < 2 * torch.finfo(half).eps
        assert copy.deepcopy(layer).double()(x.double()).dtype == torch.float64
    layer.to(half)
    assert worst_error(layer, random_rows(layer, 200)) < 2 * torch.finfo(half).eps


def test_compiles_whole_for_any_batch(device):
    model = torch.nn.Sequential(
        nn.TTLinear((4, 8), (6, 6), 3, in_features=30), torch.nn.Tanh(), nn.HTLinear((3, 3, 4), (2, 2, 3), 2)
    ).to(device)
    compiled = torch.compile(
        model, fullgraph=True, dynamic=True, backend="inductor" if device == "cuda" else "aot_eager"
    )
    for batch in 5, 12:
        x = random_rows(model[0], batch, 2)
        got, expected = (
            torch.autograd.grad(run(x).square().sum(), [x, *model.parameters()]) for run in (compiled, model)
        )
        torch.testing.assert_close(got, expected)


def test_the_operator_is_registered_correctly(layer_type, device):
    layer = layer_type((3, 4, 2), (2, 2, 5), 2, device=device)
    arguments = random_rows(layer, 6), list(layer.cores), layer.bias, 20, layer_type is nn.HTLinear, False
    assert set(torch.library.opcheck(torch.ops.tenfold.linear.default, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize("case", [SHAPES[1], SHAPES[5], SHAPES[8]])
@pytest.mark.parametrize("mapped", ["x", "parameters", "both", "one core", "bias"])
def test_vmap_runs_a_population(layer_type, device, case, mapped):
    layer = layer_type(*case[:3], device=device)
    names = {"x": [], "one core": ["cores.1"], "bias": ["bias"]}.get(mapped, list(layer.state_dict()))
    state = {name: torch.randn(5, *layer.get_parameter(name).shape, device=device).requires_grad_() for name in names}
    x = random_rows(layer, 5, 40)
    rows, mode = (x, 0) if mapped in ("x", "both") else (x[0], None)

    def run(member, rows):
        return torch.func.functional_call(layer, member, rows)

    together = torch.vmap(run, (0, mode))(state, rows)
    apart = torch.stack([run({name: state[name][k] for name in names}, x[k if mode == 0 else 0]) for k in range(5)])
    dy = torch.randn_like(apart)
    got, expected = ([y, *torch.autograd.grad(y, [x, *state.values()], dy)] for y in (together, apart))
    assert max(distance(a, wide(b)) for a, b in zip(got, expected, strict=True)) < 2 * tolerance(torch.float32)


def test_the_callers_stream_and_graphs(layer_type, device):
    if device == "cpu":
        pytest.skip("streams are a GPU's")
    for case in SHAPES[5], SHAPES[8]:
        layer = layer_type(*case[:3], device=device)
        x = random_rows(layer, case[3])

        def step(layer=layer, x=x):
            return torch.autograd.grad(layer(x).square().sum(), [x, *layer.parameters()])

        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            step()
            with torch.cuda.graph(graph, stream=stream):
                recorded = step()
            torch.cuda._sleep(10**8)
            x.data.normal_()
            queued = step()
            graph.replay()
        stream.synchronize()
        torch.testing.assert_close(queued, step(), rtol=0, atol=0)
        torch.testing.assert_close(recorded, queued, rtol=0, atol=0)


def test_derivatives_that_are_not_offered_are_refused(layer_type):
    layer, x = layer_type((2, 2), (2, 2), 2), torch.randn(4)
    with torch.no_grad(), torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        layer(torch.autograd.forward_ad.make_dual(x, x))
    with pytest.raises(RuntimeError, match="functorch"):
        torch.func.grad(lambda rows: layer(rows).sum())(x)


def test_state_and_moves(layer_type, device):
    layer = layer_type((4, 5), (3, 3), 2, in_features=19)
    x = random_rows(layer, 3)
    other = layer_type((4, 5), (3, 3), 2, in_features=19, device="meta")
    assert other(x.to("meta")).shape == (3, 9)
    other.to_empty(device=device).load_state_dict(layer.state_dict())
    assert distance(other.double()(x.to(device).double()).cpu(), wide(layer(x))) < tolerance(torch.float32)
    assert distance(other.weight, dense_weight(other)) < 1e-14
    assert "in_features=19, out_features=9, in_shape=(4, 5)" in repr(layer)


def test_bad_input_names_its_cause(layer_type):
    layer = layer_type((4, 5), (3, 3), 2)
    with pytest.raises(ValueError, match=r"takes 20 features, got shape \(3, 21\)"):
        layer(torch.zeros(3, 21))
    with pytest.raises(TypeError, match=r"input is torch\.float64 but the layer is torch\.float32"):
        layer(torch.zeros(20, dtype=torch.float64))
    for arguments, message in [
        (((4, 5), (3,), 2), "same number of positive extents"),
        (((4, 0), (3, 3), 2), "positive extents"),
        (((2,) * 17, (2,) * 17, 2), "at most 16"),
        (((4, 5), (3, 3), 0), "of at least 1, got 0"),
        (((4, 5), (3, 3), [2] * 5), "need a rank, or"),
    ]:
        with pytest.raises(ValueError, match=message):
            layer_type(*arguments)
    with pytest.raises(ValueError, match="holds 1 to 20 features, got 21"):
        layer_type((4, 5), (3, 3), 2, in_features=21)
    layer.cores[0] = torch.zeros(*layer.cores[0].shape[:-1], 3)
    with pytest.raises(ValueError, match="needs a rank of 3"):
        layer(torch.zeros(20))


def test_without_pytorch_the_extra_is_named():
    program = "import sys, tenfold; assert 'torch' not in sys.modules; sys.modules['torch'] = None; tenfold.nn"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install 'tenfold[torch]'" in done.stderr
