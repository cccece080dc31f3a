"""The batches of a run. Each depends only on the seed and its step, so a run can go on from any step."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from placesbuild.learn.models import Normalise
from placesbuild.learn.preprocessing import Preprocessing
from placesbuild.learn.recipes import Recipe
from placesbuild.learn.training.augment import Render, draw_maps
from placesbuild.learn.training.feed import Feed, send
from placesbuild.learn.training.pack import Pixels, Planes, pack
from placesbuild.learn.training.partition import Labelled
from placesbuild.learn.training.ranks import Ranks
from placesbuild.strata import Rows

# A pack this large may be read from disk, where runs of neighbours come several times as fast as single
# records. A pack is in random order, so neighbours are unrelated.
_READ_IN_RUNS_FROM = 200_000  # images
_RUN = 16
# Compiling costs a minute or so, which a GPU should win back over this many images.
_COMPILE_FROM = 3_000_000


@dataclass(frozen=True)
class Speed:
    """Choices that leave the recipe as it is. None decides by the device and the size of the job."""

    resident: bool | None = None
    compile: bool | None = None
    bf16: bool | None = None


def epoch_order(count: int, length: int, seed: int, epoch: int) -> Rows:
    """Every row once, and then the first ones again up to `length`: no batch is short, which batch norm needs."""
    random = np.random.default_rng([seed, 0, epoch])
    run = _RUN if count >= _READ_IN_RUNS_FROM else 1
    rows = (random.permutation(-(-count // run))[:, None] * run + np.arange(run)).ravel()
    return np.resize((rows[rows < count] + random.integers(count)) % count, length)


class TrainingBatches:
    def __init__(
        self, data: Labelled, preprocessing: Preprocessing, recipe: Recipe, seed: int, ranks: Ranks, speed: Speed
    ) -> None:
        device, count = ranks.device, len(data.photos)
        self.rank_size = max(2, min(recipe.batch_size, count) // ranks.count)
        self.size = self.rank_size * ranks.count
        self.steps_per_epoch = -(-count // self.size)
        self.epochs = max(recipe.epochs, -(-recipe.min_steps // self.steps_per_epoch))
        self.steps = self.epochs * self.steps_per_epoch
        on_gpu = device.type == "cuda"
        long_run = self.steps * self.rank_size >= _COMPILE_FROM
        self.compiled = (on_gpu and long_run) if speed.compile is None else speed.compile
        has_bf16 = on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
        self.bf16 = has_bf16 if speed.bf16 is None else speed.bf16

        self._layout = Planes(preprocessing)
        self.feed = Feed(pack(data.photos, self._layout), device, speed.resident)
        render = Render(self._layout, torch.bfloat16 if self.bf16 else torch.float32).to(device)
        eager = render.forward if on_gpu else render.on_cores
        self._render = torch.compile(render.forward, dynamic=False) if self.compiled else eager
        self._labels, self._augmentation, self._seed, self._device = data.labels, recipe.augmentation, seed, device
        self._mine = slice(ranks.rank * self.rank_size, (ranks.rank + 1) * self.rank_size)

    def from_step(self, first: int) -> Iterator[tuple[Tensor, Tensor]]:
        """This rank's images and labels for each step to the end of the run."""
        for step, (rows, records) in enumerate(self.feed.batches(self._rows(first)), first):
            random = np.random.default_rng([self._seed, 1, step])
            maps = draw_maps(random, self.size, self._augmentation, self._layout)[self._mine]
            yield self._render(records, send(maps, self._device)), send(self._labels[rows], self._device)

    def _rows(self, first: int) -> Iterator[Rows]:
        for epoch in range(first // self.steps_per_epoch, self.epochs):
            order = epoch_order(len(self._labels), self.steps_per_epoch * self.size, self._seed, epoch)
            yield from order.reshape(-1, self.size)[max(0, first - epoch * self.steps_per_epoch) :, self._mine]


class ValidationBatches:
    """This rank's share of the validation images."""

    def __init__(self, data: Labelled, preprocessing: Preprocessing, size: int, ranks: Ranks, speed: Speed) -> None:
        mine = slice(ranks.rank, None, ranks.count)
        self._feed = Feed(pack(data.photos[mine], Pixels(preprocessing)), ranks.device, speed.resident)
        self._labels, self._size, self._side, self._device = data.labels[mine], size, preprocessing.size, ranks.device
        self._normalise = Normalise(preprocessing).to(ranks.device)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        every = np.arange(len(self._labels))
        for rows, records in self._feed.batches(every[n : n + self._size] for n in every[:: self._size]):
            pixels = records.view(len(rows), self._side, self._side, -1).permute(0, 3, 1, 2)
            yield self._normalise(pixels.float()), send(self._labels[rows], self._device)
