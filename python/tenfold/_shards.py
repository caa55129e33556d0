"""The processes that share a decomposition, over mpi4py or torch.distributed."""

import os
import socket
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from . import _core
from ._calls import devices, explained

_KINDS = (ValueError, TypeError, MemoryError, OSError, KeyboardInterrupt)


class Shards(ABC):
    """The operations of ``tenfold/communicator.hpp`` on memoryviews, and what Python itself must agree on."""

    def __init__(self, comm: Any, own: int, count: int) -> None:
        self.comm, self.own, self.count = comm, own, count
        machines = self.gathered(socket.gethostname())
        self._place = machines[:own].count(machines[own])

    @abstractmethod
    def broadcast(self, buffer: memoryview, source: int) -> None: ...

    @abstractmethod
    def sum(self, values: memoryview) -> None: ...

    @abstractmethod
    def exchange(self, sent: memoryview, sent_sizes: list[int], received: memoryview, sizes: list[int]) -> None: ...

    @abstractmethod
    def gathered(self, value: Any) -> list[Any]:
        """Every shard's value."""

    def communicator(self) -> _core.Communicator:
        return _core.Communicator(self, self.own, self.count)

    def own_gpu(self) -> str:
        """The shards of a machine take its GPUs in turn."""
        gpus = devices()[1:] or ["cuda"]
        return gpus[self._place % len(gpus)]


class _Mpi(Shards):
    def __init__(self, comm: Any) -> None:
        super().__init__(comm, comm.Get_rank(), comm.Get_size())
        self.mpi = sys.modules["mpi4py.MPI"]

    def broadcast(self, buffer: memoryview, source: int) -> None:
        self.comm.Bcast(buffer, source)

    def sum(self, values: memoryview) -> None:
        self.comm.Allreduce(self.mpi.IN_PLACE, values)

    def exchange(self, sent: memoryview, sent_sizes: list[int], received: memoryview, sizes: list[int]) -> None:
        self.comm.Alltoallv([sent, sent_sizes, self.mpi.BYTE], [received, sizes, self.mpi.BYTE])

    def gathered(self, value: Any) -> list[Any]:
        return list(self.comm.allgather(value))


class _Torch(Shards):
    def __init__(self, group: Any) -> None:
        self.torch = sys.modules["torch"]
        self.distributed = self.torch.distributed
        super().__init__(group, self.distributed.get_rank(group), self.distributed.get_world_size(group))
        on_host = "cpu" in self.distributed.get_backend_config(group)
        self.device = "cpu" if on_host else f"cuda:{self.torch.cuda.current_device()}"

    @contextmanager
    def _staged(self, buffer: memoryview) -> Iterator[Any]:
        """The buffer as a tensor that the group can take, which for NCCL is a copy on the GPU."""
        host = self.torch.from_numpy(np.asarray(buffer))
        staged = host.to(self.device)
        yield staged
        host.copy_(staged)

    def broadcast(self, buffer: memoryview, source: int) -> None:
        with self._staged(buffer) as tensor:
            self.distributed.broadcast(tensor, self.distributed.get_global_rank(self.comm, source), self.comm)

    def sum(self, values: memoryview) -> None:
        with self._staged(values) as tensor:
            self.distributed.all_reduce(tensor, group=self.comm)

    def exchange(self, sent: memoryview, sent_sizes: list[int], received: memoryview, sizes: list[int]) -> None:
        with self._staged(sent) as source, self._staged(received) as target:
            self.distributed.all_to_all_single(target, source, sizes, sent_sizes, self.comm)

    def gathered(self, value: Any) -> list[Any]:
        values = [None] * self.count
        self.distributed.all_gather_object(values, value, self.comm)
        return values


def shards_of(comm: Any) -> Shards | None:
    if comm is None:
        return None
    if isinstance(comm, getattr(sys.modules.get("mpi4py.MPI"), "Intracomm", ())):
        return _Mpi(comm)
    if isinstance(comm, getattr(sys.modules.get("torch.distributed"), "ProcessGroup", ())):
        return _Torch(comm)
    raise TypeError(f"comm must be an mpi4py communicator or a torch.distributed group, got {type(comm).__name__}")


@contextmanager
def together(shards: Shards | None) -> Iterator[None]:
    """Local work, whose first failure on any shard is raised on all."""
    if shards is None:
        yield
        return
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        _raise_first(
            shards, (next((kind for kind in _KINDS if isinstance(error, kind)), RuntimeError), explained(error))
        )
    _raise_first(shards, None)


def _raise_first(shards: Shards, failure: tuple[type[BaseException], str] | None) -> None:
    for shard, reported in enumerate(shards.gathered(failure)):
        if reported is not None:
            raise reported[0](f"{reported[1]} (on shard {shard})")


@contextmanager
def launched() -> Iterator[Shards | None]:
    """The shards that mpirun or torchrun started this process among, if there are several."""
    if "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ["WORLD_SIZE"]) > 1:
        distributed = import_module("torch.distributed")
        distributed.init_process_group("gloo")  # the small matrices pass through the host in any case
        try:
            yield _Torch(distributed.group.WORLD)
        finally:
            distributed.destroy_process_group()
    elif any(int(os.environ.get(name, 1)) > 1 for name in ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")):
        try:
            shards = _Mpi(import_module("mpi4py.MPI").COMM_WORLD)
        except ImportError as error:
            raise RuntimeError("shards under MPI need mpi4py: pip install mpi4py, or pass --alone") from error
        if shards.count == 1:
            raise RuntimeError("the launcher started several processes, but mpi4py's MPI sees only one")
        try:
            yield shards
        except KeyboardInterrupt:
            shards.comm.Abort(130)  # or the others would wait for this shard
            raise
    else:
        yield None
