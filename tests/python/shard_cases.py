"""What every shard checks, under mpirun or torchrun: ``shard_cases.py ENGINE DEVICE FOLDER``."""

import gc
import sys
from pathlib import Path

import numpy as np
import pytest
import tenfold
from reference import check, check_error, train_like
from tenfold import ht, tt, tubal, tucker

engine, device, folder = sys.argv[1:]
if engine == "mpi":
    from mpi4py import MPI

    comm = MPI.COMM_WORLD
    sys.excepthook = lambda *error: (sys.__excepthook__(*error), comm.Abort(1))
    own, count, gathered = comm.rank, comm.size, comm.allgather
else:
    import torch.distributed as distributed

    distributed.init_process_group(engine)
    comm, own, count = distributed.group.WORLD, distributed.get_rank(), distributed.get_world_size()

    def gathered(value):
        values = [None] * count
        distributed.all_gather_object(values, value)
        return values


FORMATS = [tt.decompose, ht.decompose, tucker.decompose]
LIMIT = 8 * 2**20
is_last = own == count - 1
rng = np.random.default_rng(0)


def slab(x, mode=-1, bounds=None):
    return np.array_split(x, bounds or count, mode)[own]


def shared(decompose, part, **options):
    """The result, which must be the same to the bit on every shard."""
    result = decompose(part, comm=comm, device=device, **options)
    assert len(set(gathered((b"".join(core.tobytes() for core in result.cores), result.error)))) == 1
    return result


def fails(kind, match, part, decompose=tt.decompose, **options):
    with pytest.raises(kind, match=match) as failure:
        decompose(part, **{"tol": 1e-3, "comm": comm, "device": device} | options)
    assert len(set(gathered(str(failure.value)))) == 1


def the_contract_holds():
    for dtype, limits in [
        ("f4", {"tol": 1e-2}),
        ("c8", {"max_rank": 4}),
        ("f8", {"tol": 1e-13}),
        ("c16", {"tol": 1e-6}),
    ]:
        x = train_like(rng, (23, 19, 31, 21), 6, "fast", dtype, 0 if "tol" in limits else 1e-4)
        for number, decompose in enumerate(FORMATS):
            result = shared(decompose, slab(x), **limits)
            if number % count == own:
                check(x, result, **limits)


def slabs_may_be_uneven_or_empty_along_any_mode():
    for shape in [(40, 9, 30, 28), (6000, 50), (7, 5, 3), (11,)]:
        x = train_like(rng, shape, 4, "fast", np.float64)
        for mode in [*range(x.ndim), None]:
            for decompose in FORMATS:
                bounds = sorted(rng.choice([0, 1, 2, shape[mode or 0]], count - 1))
                part = x if mode is None else np.asarray(slab(x, mode, bounds), order="CF"[own % 2])
                result = shared(decompose, part, tol=1e-4, shard_mode=mode)
                check_error(x, result, 1e-4, None, x.dtype)
                assert result.compression >= 0.95 * decompose(x, tol=1e-4).compression


def a_sixth_order_file_of_eight_times_the_limit():
    x = np.load(Path(folder, "x.npy"), mmap_mode="r")
    for number, decompose in enumerate(FORMATS):
        for part, mode in [(slab(x), -1), (x, None)]:
            result = shared(decompose, part, tol=1e-3, memory_limit=x.nbytes // 8, shard_mode=mode)
            assert (result.usage.reads, result.usage.peak_bytes <= x.nbytes // 8) == (2, True)
            assert result.usage.exchanged_bytes < x.nbytes / (32 if (decompose, mode) == (tt.decompose, -1) else 4)
        if number % count == own:
            assert np.linalg.norm(result.full() - x) <= 1e-3 * np.linalg.norm(x)


def scales_that_one_shard_cannot_see():
    x = train_like(rng, (60, 70, 80), 4, "fast", np.float64)
    x[..., -1] *= 1e200
    for scaled in (x, 0 * x):
        check_error(scaled, shared(tt.decompose, slab(scaled), tol=1e-3), 1e-3, None, x.dtype)


def a_fault_on_one_shard_is_the_same_error_on_all():
    class Damaged:
        shape, dtype = (60, 70, 80), np.dtype("f8")

        def __getitem__(self, box):
            raise OSError("bad sector")

    x = train_like(rng, (60, 70, 80), 4, "fast", np.float64)
    fails(ValueError, "NaN or infinity", np.where(is_last & (x == x.max()), np.nan, x))
    fails(OSError, f"bad sector .on shard {count - 1}", Damaged() if is_last else x, memory_limit=LIMIT)
    fails(MemoryError, "the minimum for this work", x, memory_limit=1000 if is_last else None)
    fails(MemoryError, "the minimum for this work", rng.standard_normal((900, 900)), memory_limit=LIMIT)
    fails(TypeError, "dtype", np.array(["text"]) if is_last else x)
    fails(ValueError, "tol", x, tol=-1 if is_last else 1e-3)
    fails(ValueError, "a tree is binary", x, ht.decompose, tree=(0, 1, 2) if is_last else None)
    fails(ValueError, "every extent", x[..., :0])
    with pytest.raises(RuntimeError if own else ZeroDivisionError, match="division by zero"):
        tt.decompose(x, tol=1e-3, comm=comm, device=device, progress=lambda _: 1 / 0)
    with pytest.raises(TypeError, match="comm"):
        tubal.compress(x, tol=1e-3, comm=comm)
    if count > 1:
        fails(ValueError, r"disagree.*\(60, 70, \*\).*\(59, 70, \*\)", x[is_last:])
        fails(ValueError, "disagree.*float64.*float32", x.astype("f4" if is_last else "f8"))
        fails(ValueError, r"disagree.*tol=0\.001.*tol=0\.01", x, tol=1e-2 if is_last else 1e-3)
        fails(ValueError, "disagree.*tt.*tucker", x, tucker.decompose if is_last else tt.decompose)
        fails(ValueError, "disagree.*tt.*ht", x, ht.decompose if is_last else tt.decompose)
        fails(ValueError, "disagree.*tree", x, ht.decompose, tree=(0, (1, 2)) if is_last else ((0, 1), 2))
    check(np.concatenate([x] * count, -1), shared(tt.decompose, x, tol=1e-3), tol=1e-3)


def slabs_may_be_tensors_on_the_device():
    x = train_like(rng, (60, 70, 80), 4, "fast", np.float32)
    part = sys.modules["torch"].from_numpy(slab(x)).to(device)
    full = tenfold.tt.decompose(part, tol=1e-3, comm=comm).full()
    assert full.device == part.device
    assert np.linalg.norm(full.cpu().numpy() - x) <= 1e-3 * np.linalg.norm(x)


the_contract_holds()
slabs_may_be_uneven_or_empty_along_any_mode()
a_sixth_order_file_of_eight_times_the_limit()
scales_that_one_shard_cannot_see()
a_fault_on_one_shard_is_the_same_error_on_all()
if engine != "mpi":
    slabs_may_be_tensors_on_the_device()
    del comm  # Gloo's threads live as long as the group, and can abort an interpreter that is exiting
    gc.collect()
    distributed.destroy_process_group()
Path(folder, f"passed-{own}").touch()
