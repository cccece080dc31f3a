"""Running a network over many images, on the GPU where there is one."""

import copy
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

import numpy as np
import torch
from numpy.typing import NDArray

from placesbuild.imaging.refs import ImageRef
from placesbuild.learn.folding import streamlined
from placesbuild.parallel import batches, parallel_map

Prepare = Callable[[bytes], NDArray[np.uint8]]

_GPU_BATCH = 128
# Below this many images, streamlining a network takes longer than it saves.
_WORTH_STREAMLINING = 64


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Runner:
    """A network on the best device, for any number of calls.

    `prepare` turns a file into height × width × channel pixels. The network takes a batch of those, channels
    first, as floats from 0 to 255.
    """

    def __init__(self, network: torch.nn.Module, prepare: Prepare, cpu_batch: int = 8) -> None:
        self._device = best_device()
        self._network = copy.deepcopy(network).eval().to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._prepare, self._cpu_batch = prepare, cpu_batch
        self._streamlined = False

    def __call__(self, refs: Iterable[ImageRef]) -> Iterator[NDArray[np.float32]]:
        """Yield the network's outputs in order."""
        threads, on_cpu = torch.get_num_threads(), self._device.type == "cpu"
        rest = iter(refs)
        first = list(islice(rest, _WORTH_STREAMLINING))
        refs = chain(first, rest)
        try:
            # Each core decodes its own batch, and on the CPU runs it too, which beats splitting each layer.
            torch.set_num_threads(1)
            if len(first) == _WORTH_STREAMLINING and not self._streamlined:
                example = _as_input(_pixels(self._prepare, first[:2]).to(self._device))
                self._network = streamlined(self._network, example, self._cpu_batch, pack=on_cpu)
                self._streamlined = True
            if on_cpu:
                yield from _on_cores(self._network, self._prepare, refs, self._cpu_batch)
            else:
                # GPUs before Ampere only emulate bfloat16.
                half = torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
                yield from in_half_precision(self._network, self._prepare, refs, self._device, half)
        finally:
            torch.set_num_threads(threads)


def infer(network: torch.nn.Module, prepare: Prepare, refs: Iterable[ImageRef]) -> Iterator[NDArray[np.float32]]:
    return Runner(network, prepare)(refs)


def _on_cores(
    network: torch.nn.Module, prepare: Prepare, refs: Iterable[ImageRef], size: int
) -> Iterator[NDArray[np.float32]]:
    def forward(batch: list[ImageRef]) -> NDArray[np.float32]:
        torch.set_num_threads(1)  # Each thread has its own setting.
        with torch.inference_mode():
            return _as_array(network(_as_input(_pixels(prepare, batch))))

    return parallel_map(forward, batches(refs, size), "threads")


def in_half_precision(
    network: torch.nn.Module, prepare: Prepare, refs: Iterable[ImageRef], device: torch.device, half: torch.dtype
) -> Iterator[NDArray[np.float32]]:
    """The GPU's loop. Threads decode ahead into pinned memory, and pixels cross the bus as bytes."""
    decoded = parallel_map(
        lambda batch: _pixels(prepare, batch, pinned=device.type == "cuda"), batches(refs, _GPU_BATCH), "threads"
    )
    running = None
    for pixels in decoded:
        finished = None if running is None else _as_array(running)
        with torch.inference_mode(), torch.autocast(device.type, half):
            running = network(_as_input(pixels.to(device, non_blocking=True)))
        # The caller stores one batch while the GPU works on the next.
        if finished is not None:
            yield finished
    if running is not None:
        yield _as_array(running)


def _pixels(prepare: Prepare, refs: Iterable[ImageRef], pinned: bool = False) -> torch.Tensor:
    images = [prepare(ref.read()) for ref in refs]
    pixels = torch.empty((len(images), *images[0].shape), dtype=torch.uint8, pin_memory=pinned)
    np.stack(images, out=pixels.numpy())
    return pixels


def _as_input(pixels: torch.Tensor) -> torch.Tensor:
    return pixels.permute(0, 3, 1, 2).float()


def _as_array(outputs: torch.Tensor) -> NDArray[np.float32]:
    return np.asarray(outputs.float().cpu().numpy())
