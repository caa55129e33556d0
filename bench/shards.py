"""Times shards beside one process: ``OMP_NUM_THREADS=1 mpirun -n 2 python bench/shards.py``."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tenfold
from mpi4py import MPI
from workloads import F32, F64, Case

CASES = [Case((25,) * 6, F32, 8), Case((640,) * 3, F32, 16), Case((8,) * 9, F64, 8), Case((16,) * 6, F32, 8)]


def fastest(run: Callable[[], Any], comm: MPI.Intracomm) -> tuple[float, Any]:
    times = []
    for _ in range(5):
        comm.Barrier()
        start = time.perf_counter()
        result = run()
        times.append(comm.allreduce(time.perf_counter() - start, MPI.MAX))
    return 1e3 * min(times), result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device, world = parser.parse_args().device, MPI.COMM_WORLD
    for case in CASES:
        x = case.make("cpu").numpy().copy()
        slab = np.array_split(x, world.size, -1)[world.rank].copy()
        tol = 1.25 * (x.ndim - 1) ** 0.5 * tenfold.tt.decompose(slab, max_rank=case.rank, comm=world).error
        for family in ["tt", "ht", "tucker"] if min(case.shape) > case.rank else ["tt", "ht"]:
            for name, limit in [("max_rank", case.rank), ("tol", tol)]:
                run = partial(getattr(tenfold, family).decompose, device=device, **{name: limit})
                together, result = fastest(partial(run, slab, comm=world), world)
                if world.rank == 0:
                    alone, whole = fastest(partial(run, x), MPI.COMM_SELF)
                    print(
                        f"{case!s:28}{family:7}{name:9}{alone:7.0f} ms alone,{together:6.0f} ms shared:"
                        f" {alone / together:.2f}x; {result.usage.exchanged_bytes / 1e6:5.2f} MB exchanged;"
                        f" errors {whole.error:.3e} and {result.error:.3e}",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
