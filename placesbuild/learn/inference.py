"""Running a network over many images, on the GPU where there is one."""

import copy
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from placesbuild.imaging.refs import ImageRef
from placesbuild.parallel import batches, parallel_map

_GPU_BATCH = 256


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def infer(
    network: torch.nn.Module,
    prepare: Callable[[bytes], NDArray[np.uint8]],
    refs: Sequence[ImageRef],
    cpu_batch: int = 8,
) -> Iterator[NDArray[np.float32]]:
    """Yield the network's outputs in order.

    `prepare` must be picklable, and turns a file into height × width × channel pixels. The network takes a
    batch of those, channels first, as floats from 0 to 255.
    """
    device = best_device()
    network = copy.deepcopy(network).eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        with torch.inference_mode():
            batch = torch.from_numpy(pixels).to(device).permute(0, 3, 1, 2).float()
            return np.asarray(network(batch).float().cpu().numpy())

    if device.type != "cpu":
        tasks = ((prepare, batch) for batch in batches(refs, _GPU_BATCH))
        yield from map(forward, parallel_map(_prepare_batch, tasks))
        return

    def on_one_core(batch: list[ImageRef]) -> NDArray[np.float32]:
        # A batch for each core beats splitting each layer among cores, and decoding fills the gaps.
        torch.set_num_threads(1)
        return forward(_prepare_batch((prepare, batch)))

    threads = torch.get_num_threads()
    try:
        yield from parallel_map(on_one_core, batches(refs, cpu_batch), "threads")
    finally:
        torch.set_num_threads(threads)


def _prepare_batch(task: tuple[Callable[[bytes], NDArray[np.uint8]], list[ImageRef]]) -> NDArray[np.uint8]:
    prepare, refs = task
    return np.stack([prepare(ref.read()) for ref in refs])
