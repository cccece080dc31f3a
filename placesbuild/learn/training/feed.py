"""Bringing rows of a pack to the device: from its own memory where the pack fits, and else as a stream."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from placesbuild.learn.training.pack import LARGEST_IN_MEMORY, Records
from placesbuild.parallel import parallel_map
from placesbuild.strata import Rows

_UPLOAD_BYTES = 2**26
# The rest of a GPU's free memory is left to the network and its activations.
_SHARE_OF_GPU = 0.5


def send(values: NDArray[Any], device: torch.device) -> Tensor:
    """Copy a small array without waiting for the device to finish its queued work."""
    tensor = torch.from_numpy(values)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def fits(records: Records, device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(records.nbytes <= _SHARE_OF_GPU * torch.cuda.mem_get_info(device)[0])
    return records.nbytes <= LARGEST_IN_MEMORY


class Feed:
    def __init__(self, records: Records, device: torch.device, resident: bool | None = None) -> None:
        self._records = records
        self._device = device
        self._copies = torch.cuda.Stream(device) if device.type == "cuda" else None
        self.resident = fits(records, device) if resident is None else resident
        if self.resident:
            self._held = torch.empty(records.shape, dtype=torch.uint8, device=device)
            rows = max(1, _UPLOAD_BYTES // records.shape[1])
            for start in range(0, len(records), rows):
                self._held[start : start + rows] = torch.from_numpy(np.array(records[start : start + rows]))

    def batches(self, wanted: Iterable[Rows]) -> Iterator[tuple[Rows, Tensor]]:
        """Each set of rows with its records."""
        if self.resident:
            return ((rows, self._held.index_select(0, send(rows, self._device))) for rows in wanted)
        return ((rows, self._upload(block)) for rows, block in parallel_map(self._gather, wanted, "threads"))

    def _gather(self, rows: Rows) -> tuple[Rows, Tensor]:
        """One call reads a batch, without the interpreter lock, straight into memory that the GPU can fetch."""
        shape = (len(rows), self._records.shape[1])
        if self._copies is None:
            block = torch.empty(shape, dtype=torch.uint8)
        else:
            # A new thread starts on GPU 0, whichever GPU its rank has.
            with torch.cuda.device(self._device):
                block = torch.empty(shape, dtype=torch.uint8, pin_memory=True)
        # The default mode would copy through a buffer.
        np.take(self._records, rows, axis=0, out=block.numpy(), mode="clip")
        return rows, block

    def _upload(self, block: Tensor) -> Tensor:
        """On a stream of its own, the copy overlaps the steps that are still queued."""
        if self._copies is None:
            return block.to(self._device)
        work = torch.cuda.current_stream(self._device)
        with torch.cuda.stream(self._copies):
            uploaded = block.to(self._device, non_blocking=True)
        work.wait_stream(self._copies)
        uploaded.record_stream(work)
        return uploaded
