"""Input that is read a block at a time. Under `LIMIT`, that is anything from 1 MB."""

import errno
import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import tenfold
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import SPECTRA, check, check_error, eps, gaussian, relative_error, t_product, t_transpose, train_like
from tenfold import tt, tubal
from tenfold.cli import main

MIB = 2**20
LIMIT = 8 * MIB


class Counted:
    """An array that can only be sliced, and counts how often it has been read."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.reads = array, array.shape, array.dtype, 0

    def __getitem__(self, box):
        part = self.array[box]
        self.reads += part.size / self.array.size
        return part


def streamed(decompose, x, device, limit=LIMIT, **limits):
    result = decompose(x, device=device, memory_limit=limit, **limits)
    assert result.usage.reads > 0
    assert result.usage.peak_bytes <= limit
    return result


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("limits", [{"tol": 1e-2}, {"max_rank": 5}], ids=str)
def test_the_contract_holds(decompose, device, dtype, rng, order, limits):
    x = np.asarray(train_like(rng, (23, 19, 31, 21), 8, "fast", dtype, 1e-4), order=order)
    check(x, streamed(decompose, x, device, **limits), **limits)


def test_tight_tolerances(decompose, device, dtype, rng):
    x, tol = train_like(rng, (40, 90, 100), 12, "fast", dtype), 1e-5 if eps(dtype) > 1e-10 else 1e-13
    check(x, streamed(decompose, x, device, 14 * MIB, tol=tol), tol=tol)


@settings(max_examples=25)
@given(data=st.data())
def test_any_shape_layout_and_spectrum(device, data):
    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    shares = rng.dirichlet(np.full(data.draw(st.integers(2, 6)), 3))
    shape = tuple(round(3e5**share) for share in shares)
    x = train_like(rng, shape, 6, data.draw(st.sampled_from(list(SPECTRA))), np.complex128, 1e-7)
    axes = rng.permutation(x.ndim)
    x = np.ascontiguousarray(x.transpose(axes)).transpose(np.argsort(axes))[:: rng.choice([1, -1])]
    limits = data.draw(st.sampled_from([{"tol": 0.3}, {"tol": 1e-3}, {"tol": 1e-5}, {"max_rank": 4}]))
    decompose = getattr(tenfold, data.draw(st.sampled_from(["tt", "ht", "tucker"]))).decompose
    check(x, streamed(decompose, x, device, 16 * MIB, **limits), **limits)


@pytest.mark.parametrize("shape", [(200, 200, 250), (10,) * 7, (2000, 5000), (5000, 2000), (2,) * 23], ids=str)
def test_a_small_result_takes_at_most_three_reads(device, rng, shape):
    x = Counted(train_like(rng, shape, 5, "gentle", np.float32, 1e-5))
    train = streamed(tt.decompose, x, device, 16 * MIB, tol=1e-3)
    assert x.reads == pytest.approx(train.usage.reads)
    assert train.usage.reads <= 3
    assert train.compression > 100
    assert np.linalg.norm(train.full() - x.array) <= 1e-3 * np.linalg.norm(x.array)


def test_a_sixth_order_file_of_eight_times_the_limit(decompose, device, rng, tmp_path):
    x = train_like(rng, (16,) * 6, 4, "gentle", np.float32)
    np.save(tmp_path / "x.npy", x)
    result = streamed(decompose, np.load(tmp_path / "x.npy", mmap_mode="r"), device, x.nbytes // 8, tol=1e-3)
    assert result.usage.reads == 2
    assert np.linalg.norm(result.full() - x) <= 1e-3 * np.linalg.norm(x)


@pytest.mark.parametrize("layout", [{}, {"chunks": (7, 16, 20), "compression": "lzf"}, {"dtype": ">f4"}], ids=str)
def test_hdf5(decompose, device, rng, tmp_path, layout):
    x = train_like(rng, (60, 70, 80), 6, "fast", np.float32, 1e-4)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        check(x, streamed(decompose, file.create_dataset("x", data=x, **layout), device, tol=1e-2), tol=1e-2)


@pytest.mark.parametrize("stored", ["uint8", "int64", "float16", ">f8"])
def test_other_dtypes_give_what_they_do_in_memory(device, rng, stored):
    x = np.abs(20 * train_like(rng, (60, 70, 80), 3, "flat", np.float64)).astype(stored, order="F")
    whole, train = tt.decompose(x, max_rank=4), streamed(tt.decompose, x, device, max_rank=4)
    assert train.dtype == whole.dtype
    assert relative_error(train.full(), x) == pytest.approx(whole.error, rel=0.02)


@pytest.mark.parametrize("power", [-0.9, -0.6, 0.6, 0.9])
def test_extreme_scales(decompose, device, dtype, rng, power):
    scale = float(np.finfo(dtype).max) ** power
    x = train_like(rng, (60, 70, 80), 4, "fast", dtype) * scale
    check_error(x, streamed(decompose, x, device, tol=1e-3), 1e-3, None, dtype)


def test_zeros_and_what_is_not_finite(decompose, device):
    x = np.zeros((60, 70, 80), np.float32)
    assert not streamed(decompose, x, device, tol=1e-3).full().any()
    for bad in (np.nan, np.inf):
        x[-1, -1, -1] = bad
        with pytest.raises(ValueError, match="NaN or infinity"):
            decompose(x, tol=1e-3, device=device, memory_limit=LIMIT)


def test_what_does_not_fit_is_spilled_and_removed(device, rng, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    x = train_like(rng, (24, 100, 40, 40), 10, "flat", np.float32, 1e-5)
    train = streamed(tt.decompose, x, device, tol=1e-3)
    assert train.usage.spilled_bytes > 0
    assert relative_error(train.full(), x) <= 1e-3
    assert not list(tmp_path.iterdir())
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()

    allowed = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, allowed[1]))
    try:
        with pytest.raises(OSError, match=r"cannot spill .* set TMPDIR") as failure:
            tt.decompose(x, tol=1e-3, device=device, memory_limit=LIMIT)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, allowed)
    assert failure.value.errno == errno.EFBIG
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("shape", "rank"), [((60, 70, 80), 4), ((700, 800), 700)], ids=["low", "full"])
def test_a_limit_that_is_too_small_names_one_that_works(device, rng, shape, rank):
    x = train_like(rng, shape, rank, "flat", np.float64)
    with pytest.raises(MemoryError, match="the minimum for this work") as failure:
        tt.decompose(x, tol=1e-3, device=device, memory_limit=LIMIT if rank > 4 else 1000)
    minimum = int(str(failure.value).split("about ")[1].split()[0])
    assert relative_error(tt.decompose(x, tol=1e-3, device=device, memory_limit=minimum).full(), x) <= 1e-3


@pytest.mark.parametrize(("limit", "error"), [(0, ValueError), (np.nan, ValueError), ("2GiB", TypeError)])
def test_bad_limits(limit, error):
    with pytest.raises(error, match="memory_limit"):
        tt.decompose(np.ones((3, 3)), tol=0.1, memory_limit=limit)


def test_a_failed_read_or_callback_ends_the_call(device, rng):
    class Damaged(Counted):
        def __getitem__(self, box):
            if self.reads > 1.5:
                raise OSError("bad sector")
            return super().__getitem__(box)

    def interrupt(share):
        raise KeyboardInterrupt

    x = train_like(rng, (60, 70, 80), 4, "fast", np.float32)
    with pytest.raises(OSError, match="bad sector"):
        streamed(tt.decompose, Damaged(x), device, tol=1e-3)
    with pytest.raises(KeyboardInterrupt):
        streamed(tt.decompose, Counted(x), device, tol=1e-3, progress=interrupt)
    shares = []
    check(x, streamed(tt.decompose, x, device, tol=1e-3, progress=shares.append), tol=1e-3)
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_the_system_sees_no_more_than_the_limit(device):
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("peak.py"), device], capture_output=True, check=True
    )
    peaks = json.loads(done.stdout)
    assert 0 < max(peaks.values()) <= 16 * MIB, peaks


def test_input_on_the_gpu_stays_there(decompose, device, rng):
    torch = pytest.importorskip("torch")
    x = train_like(rng, (60, 70, 80), 4, "fast", np.float32)
    for given_as in (torch.float32, torch.float16):
        tensor = torch.from_numpy(x).to(device, given_as).permute(2, 0, 1)
        full = streamed(decompose, tensor, None, tol=1e-2).full(memory_limit=LIMIT)
        assert full.device == tensor.device
        assert relative_error(full.cpu().numpy(), tensor.float().cpu().numpy()) <= 1e-2


def test_streaming_starts_when_the_gpu_is_full(device, rng):
    if device == "cpu":
        pytest.skip("the host's memory is not ours to fill")
    torch = pytest.importorskip("torch")
    x = np.einsum("ia,ja,ka->ijk", *(gaussian(rng, (640, 3), np.float32) for _ in range(3)), optimize=True)
    tt.decompose(x[:200], tol=1e-3, device=device)  # loads the libraries
    tenfold.release_workspace()
    torch.cuda.empty_cache()
    ballast = torch.empty(torch.cuda.mem_get_info()[0] - 700 * MIB, dtype=torch.uint8, device=device)
    try:
        train = tt.decompose(x, tol=1e-3, device=device)
        full = train.full(device=device)
    finally:
        del ballast
        torch.cuda.empty_cache()
    assert train.usage.reads == 2
    assert relative_error(full[::7], x[::7]) <= 1e-3


@pytest.mark.parametrize("key", [..., (slice(None, None, -1), 3), (None, 5, ..., slice(4, 70, 3)), (1, 2, 3)], ids=str)
@pytest.mark.parametrize("family", ["tt", "ht", "tucker", "tubal"])
def test_rebuilding_in_parts(device, rng, tmp_path, family, key):
    compress = tubal.compress if family == "tubal" else getattr(tenfold, family).decompose
    result = compress(train_like(rng, (110, 120, 130), 3, "fast", np.float64), max_rank=3)
    expected = result.full()[key]
    options = {"device": device, "memory_limit": LIMIT}
    assert relative_error(result.slice(key, **options), expected) < 1e-13
    with h5py.File(tmp_path / "out.h5", "w") as file:
        out = result.slice(key, out=file.create_dataset("x", expected.shape, "f8"), **options)
        assert relative_error(out[()], expected) < 1e-13


def test_out_must_suit_the_result():
    train = tt.decompose(np.ones((3, 4)), max_rank=1)
    with pytest.raises(ValueError, match=r"shape \(3, 4\)"):
        train.full(out=np.empty((4, 3)))
    with pytest.raises(TypeError, match="hold float64"):
        train.full(out=np.empty((3, 4), np.float32))


@pytest.mark.parametrize("length", [64, 45])
def test_tubal_product(device, dtype, rng, length):
    a, b = gaussian(rng, (90, 100, length), dtype), gaussian(rng, (100, 70, length), dtype)
    options = {"device": device, "memory_limit": LIMIT}
    assert relative_error(tubal.product(a, b, **options), t_product(a, b)) < 50 * eps(dtype)
    assert relative_error(tubal.ifft(tubal.product(tubal.fft(a), b, **options)), t_product(a, b)) < 50 * eps(dtype)


@pytest.mark.parametrize("shape", [(40, 50, 120), (50, 40, 121)], ids=str)
@pytest.mark.parametrize("limits", [{}, {"tol": 1e-2}, {"max_rank": 3}], ids=str)
def test_tubal_svd_and_compress(device, dtype, rng, shape, limits):
    def rebuilt(u, s, v):
        return t_product(t_product(u, s), t_transpose(v))

    a = train_like(rng, shape, 12, "fast", dtype, 1e-4)
    factors, whole = tubal.svd(a, device=device, memory_limit=LIMIT, **limits), tubal.svd(a, **limits)
    assert factors[1].shape == whole[1].shape
    assert relative_error(rebuilt(*factors), a) <= 1.01 * relative_error(rebuilt(*whole), a) + 200 * eps(dtype)
    if limits:
        model = tubal.compress(Counted(a), device=device, memory_limit=LIMIT, **limits)
        assert relative_error(model.full(), a) == pytest.approx(model.error, rel=0.05)
        assert model.error <= limits.get("tol", 1.01 * tubal.compress(a, **limits).error)
        assert model.compression == pytest.approx(tubal.compress(a, **limits).compression, rel=0.05)


def test_tubal_scales_and_nan(device, dtype, rng):
    a = train_like(rng, (40, 50, 120), 4, "fast", dtype)
    options = {"tol": 1e-3, "device": device, "memory_limit": LIMIT}
    for scale in (0, float(np.finfo(dtype).max) ** 0.9, float(np.finfo(dtype).max) ** -0.9):
        assert relative_error(tubal.compress(a * scale, **options).full(), a * scale) <= 1e-3
    a[-1, -1, -1] = np.nan
    with pytest.raises(ValueError, match="NaN or infinity"):
        tubal.svd(a, **options)


@pytest.mark.parametrize("source", ["x.npy", "x.h5:x"])
@pytest.mark.parametrize("family", ["tt", "auto", "tubal"])
def test_the_command_line(device, rng, tmp_path, monkeypatch, capsys, source, family):
    monkeypatch.chdir(tmp_path)
    x = train_like(rng, (60, 70, 80), 4, "fast", np.float32)
    np.save("x.npy", np.asfortranarray(x))
    with h5py.File("x.h5", "w") as file:
        file["x"] = x
    options = ["--device", device, "--memory-limit", "8MiB", "--json"]
    assert main(["compress", source, "y.npz", "--tol", "1e-3", "--format", family, *options]) == 0
    assert family == "tubal" or json.loads(capsys.readouterr().out)["reads"] == 2
    assert main(["decompress", "y.npz", "y.npy", *options]) == 0
    assert relative_error(np.load("y.npy"), x) <= 1e-3


def test_a_full_disk_keeps_the_old_output(rng, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tenfold.save("y.npz", tt.decompose(train_like(rng, (60, 70, 80), 4, "fast", np.float64), tol=1e-3))
    tenfold.save("vast.npz", tt.TensorTrain([np.ones((1, 1000, 1))] * 5))
    Path("y.npy").write_text("old")
    allowed = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, allowed[1]))
    try:
        statuses = [main(f"decompress {name}.npz y.npy --force --memory-limit 8M".split()) for name in ("y", "vast")]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, allowed)
    assert statuses == [1, 1]
    assert f"y.npy: {os.strerror(errno.EFBIG)}\ntenfold: error: y.npy: the array needs" in capsys.readouterr().err
    assert Path("y.npy").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["vast.npz", "y.npy", "y.npz"]
