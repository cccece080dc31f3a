"""The processes that share a run: one, or those that torchrun started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed as distributed

from placesbuild.learn.inference import best_device

Value = TypeVar("Value")

# One machine may still be packing millions of images while another is ready.
_PATIENCE = timedelta(hours=6)


@dataclass(frozen=True)
class Ranks:
    device: torch.device = field(default_factory=best_device)
    rank: int = 0
    count: int = 1

    @property
    def leads(self) -> bool:
        """The first rank alone writes the run and shows progress."""
        return self.rank == 0

    def total(self, values: torch.Tensor) -> list[float]:
        """The sums over all ranks."""
        values = values.clone()
        if self.count > 1:
            distributed.all_reduce(values)
        return values.tolist()

    def leaders(self, value: Value) -> Value:
        """The first rank's value, so that the others need no access to the run folder."""
        box = [value]
        if self.count > 1:
            distributed.broadcast_object_list(box)
        return box[0]

    def share_buffers(self, network: torch.nn.Module) -> None:
        """Each rank's batch norm has seen its own last batch; the first rank's is the one that is saved."""
        if self.count > 1:
            for buffer in network.buffers():
                distributed.broadcast(buffer, 0)


@contextmanager
def join_ranks() -> Iterator[Ranks]:
    device = best_device()
    if not distributed.is_torchelastic_launched():
        yield Ranks(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    yield Ranks(device, distributed.get_rank(), distributed.get_world_size())
    # Not after an error: it would wait for ranks that are waiting for this one. torchrun ends them.
    distributed.destroy_process_group()
