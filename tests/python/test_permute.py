import itertools
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import tenfold
from hypothesis import given, settings
from hypothesis import strategies as st

WORDS = ["u1", "u2", "u4", "u8", "c16"]


def hashed(shape, dtype):
    """Every bit pattern occurs, NaNs with payloads among them."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    words = np.random.default_rng(size).bit_generator.random_raw(size // 8 + 1)
    return words.view("u1")[:size].view(dtype).reshape(shape)


def same(result, expected):
    return (result.shape, result.dtype, result.tobytes()) == (expected.shape, expected.dtype, expected.tobytes())


def check(x, axes, device):
    expected = np.transpose(x, axes).copy()
    assert same(tenfold.permute(x, axes, device=device), expected)
    y = tenfold.permute_inplace(x, axes, device=device)
    assert same(y, expected)
    assert y.flags.c_contiguous
    assert x.size == 0 or y.ctypes.data == x.ctypes.data


def test_a_known_result(device):
    y = tenfold.permute_inplace(np.arange(24).reshape(2, 3, 4), (2, 0, 1), device=device)
    assert (y.shape, y.ravel()[:7].tolist()) == ((4, 2, 3), [0, 4, 8, 12, 16, 20, 1])


@pytest.mark.parametrize("shape", [(), (5,), (1, 1, 1), (1, 7, 1), (5, 1, 3), (3, 0, 2), (131, 137, 139)])
def test_every_permutation_of_awkward_shapes(device, shape):
    tenfold.release_workspace()
    for axes in [None, *itertools.permutations(range(-len(shape), 0))]:
        check(hashed(shape, "f4"), axes, device)


@st.composite
def cases(draw):
    shape, room = [], 2 ** draw(st.integers(8, 22))
    for _ in range(draw(st.integers(2, 9))):
        extent = draw(st.sampled_from([2, 3, 16, 64, *shape]) | st.integers(1, 70) | st.integers(1, room))
        shape.append(min(extent, room))
        room //= shape[-1]
    modes = st.permutations(range(len(shape)))
    return draw(st.permutations(shape)), draw(modes), draw(modes), draw(st.sampled_from(WORDS))


@settings(max_examples=150)
@given(case=cases())
def test_any_shape_layout_and_element_size(device, case):
    shape, layout, axes, dtype = case
    check(hashed(shape, dtype).transpose(layout), axes, device)


@settings(max_examples=60)
@given(case=cases(), data=st.data())
def test_any_strides(device, case, data):
    shape, layout, axes, dtype = case
    parts = st.sampled_from([slice(None), slice(None, None, -1), slice(None, None, 2), slice(1, None), slice(3)])
    x = hashed(shape, dtype)[tuple(data.draw(parts) for _ in shape)].transpose(layout)
    x = np.broadcast_to(x, [3 if extent == 1 and x.size < 1e5 else extent for extent in x.shape])
    assert same(tenfold.permute(x, axes, device=device), np.transpose(x, axes))


@pytest.mark.parametrize(
    ("shape", "axes", "dtype"),
    [
        ((10_000_019, 2), (1, 0), "u4"),
        ((3, 10_000_019), (1, 0), "u1"),
        ((2, 2_000_003, 3), (2, 1, 0), "u4"),
        ((4099, 4111), (1, 0), "u2"),
        ((3, 2003, 2003), (0, 2, 1), "u2"),
        ((7, 499, 691, 7), (3, 2, 1, 0), "u2"),
        ((2,) * 23, np.random.default_rng(0).permutation(23), "u4"),
        ((1,) * 61 + (3, 4, 5), None, "u4"),
    ],
)
def test_large_skinny_prime_and_deep(device, shape, axes, dtype):
    check(hashed(shape, dtype), axes, device)


@pytest.mark.parametrize("dtype", ["?", ">f8", "f2", "M8[s]", "U3", "S3", "u1,f4", np.clongdouble])
def test_any_plain_dtype(device, dtype):
    x = (hashed((30, 41, 50), "u1") % 2).astype(dtype)
    if dtype is np.clongdouble:  # NumPy does not copy its padding
        assert np.array_equal(tenfold.permute(x, device=device), x.T)
    else:
        check(x, (2, 0, 1), device)


def test_memory_that_is_not_aligned(device):
    check(hashed((1 + 8 * 301 * 203,), "u1")[1:].view("f8").reshape(301, 203), None, device)
    field = hashed((40, 50), "u1,f4")["f1"]
    assert same(tenfold.permute(field, device=device), field.T)


def test_refusals_leave_the_data(device):
    x = hashed((4, 5, 6), "f4")
    before = x.copy()
    for array, axes, error, message in [
        (x[:, :4], None, ValueError, "must be dense"),
        (x[::-1], None, ValueError, "must be dense"),
        (np.broadcast_to(x, x.shape), None, ValueError, "read-only"),
        (np.ma.masked_less(x.view("i4"), 0, copy=False), None, ValueError, "masked"),
        (x, (0, 1), ValueError, "needs 3 axes"),
        (x, (0, 1, -2), ValueError, "mode 1 is named twice"),
        (x, (0, 1, 3), ValueError, "no mode 3"),
        (x, (0, 1, 2.0), TypeError, "integer"),
        (x.tolist(), None, TypeError, "in place"),
        (np.empty((2, 2), object), None, TypeError, "plain values"),
    ]:
        with pytest.raises(error, match=message):
            tenfold.permute_inplace(array, axes, device=device)
    assert same(x, before)


def test_pytorch_tensors(device):
    torch = pytest.importorskip("torch")
    for dtype in (torch.bool, torch.bfloat16, torch.int64, torch.complex128, torch.float8_e4m3fn):
        x = torch.randint(2, (61, 70, 83), device=device).to(dtype)[1:].transpose(0, 1)
        expected = x.permute(2, 0, 1).to(torch.complex64)
        assert torch.equal(tenfold.permute(x, (2, 0, 1)).to(torch.complex64), expected)
        y = tenfold.permute_inplace(x, (2, 0, 1), device="cpu" if dtype is torch.int64 else None)
        assert (y.dtype, y.data_ptr(), y.is_contiguous()) == (dtype, x.data_ptr(), True)
        assert torch.equal(y.to(torch.complex64), expected)
    z = torch.randn(3, 4, dtype=torch.complex64, device=device).conj()
    expected = z.T.resolve_conj()
    assert torch.equal(tenfold.permute(z), expected)
    assert torch.equal(tenfold.permute_inplace(z), expected)


def test_autograd_is_never_misled(device):
    torch = pytest.importorskip("torch")
    weights, x = torch.ones(3, 4, device=device, requires_grad=True), torch.randn(3, 4, device=device)
    with pytest.raises(ValueError, match="autograd"):
        tenfold.permute_inplace(weights)
    loss = (weights * x).sum()
    tenfold.permute_inplace(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        untracked = torch.arange(6, device=device).view(2, 3).clone()
        assert tenfold.permute_inplace(untracked).tolist() == [[0, 3], [1, 4], [2, 5]]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_ctrl_c_waits_and_scratch_stays_small():
    code = f"""
import re, signal, numpy, tenfold
peak = lambda: 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
tenfold.permute_inplace(numpy.zeros((1009, 1013)))
x = numpy.arange(10007 * 10009, dtype="u4").reshape(10007, 10009)
before = peak()
signal.signal({signal.SIGALRM.value}, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.005)
try:
    tenfold.permute_inplace(x)
    signal.pause()
except KeyboardInterrupt as stop:
    print(peak() - before < x.nbytes / 40, stop)
print(all(numpy.array_equal(row, numpy.arange(i, x.size, 10009)) for i, row in enumerate(x.reshape(10009, 10007))))
"""
    lines = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, timeout=120).stdout
    assert lines == "True permute_inplace had finished: the memory holds the result, of shape (10009, 10007)\nTrue\n"


def test_cupy_arrays(device):
    if device == "cpu":
        pytest.skip("CuPy has no CPU arrays")
    cupy = pytest.importorskip("cupy")
    host = np.asfortranarray(hashed((50, 61, 70), "i2"))
    x = cupy.asarray(host)
    y = tenfold.permute_inplace(x, (1, 2, 0))
    assert y.data.ptr == x.data.ptr
    assert same(y.get(), host.transpose(1, 2, 0))


@pytest.mark.skipif(
    "TENFOLD_HUGE_TESTS" not in os.environ, reason="needs 9 GB, or the whole GPU; set TENFOLD_HUGE_TESTS"
)
@pytest.mark.parametrize("side", [1290, 1291, 1626, "most of the GPU"])
def test_beyond_32_bits(device, side):
    torch = pytest.importorskip("torch")
    if isinstance(side, str) and device == "cpu":
        pytest.skip("for a GPU")
    if isinstance(side, str):
        torch.cuda.empty_cache()
        shape, dtype = (int(0.9 * torch.cuda.mem_get_info()[0] / (4 * 3001 * 3011)) + 1, 3001, 3011), torch.int32
    else:
        shape, dtype = (side,) * 3, torch.uint8

    def slabs(axes):
        """The permuted tensor of values hashed from their index, a few slices at a time."""
        strides = (shape[1] * shape[2], shape[2], 1)
        i, j, k = (torch.arange(shape[mode], device=device) * strides[mode] for mode in axes)
        for first in range(0, len(i), 8):
            index = i[first : first + 8, None, None] + (j[:, None] + k)
            yield slice(first, first + 8), (index * 0x2545F4914F6CDD1D >> 29).to(dtype)

    x = torch.empty(shape, dtype=dtype, device=device)
    for part, values in slabs((0, 1, 2)):
        x[part] = values
    if dtype is torch.uint8:
        y = tenfold.permute(x, (1, 2, 0))
        assert all(torch.equal(y[part], values) for part, values in slabs((1, 2, 0)))
    for axes, overall in [((2, 0, 1), (2, 0, 1)), ((2, 1, 0), (1, 0, 2))]:
        x = tenfold.permute_inplace(x, axes)
        assert all(torch.equal(x[part], values) for part, values in slabs(overall))
