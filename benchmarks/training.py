"""Images a second from JPEG files, through our input path and through a stock torchvision DataLoader.

    python benchmarks/training.py PHOTOS              # the input paths alone
    python benchmarks/training.py PHOTOS --train      # to the optimiser step, on the GPU if there is one

Both sides use the same network, resolution, augmentation, precision, layout and optimiser, and the stock loader gets
its best worker count. "With packing" spreads the one-off reading and packing over the recipe's epochs.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, repeat
from pathlib import Path

import numpy as np
import torch
from harness import hardware, photographs
from PIL import Image
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision import transforms

from placesbuild.formats.dataset import Sample
from placesbuild.formats.photos import list_photos
from placesbuild.formats.survey import survey
from placesbuild.imaging.refs import FileRef
from placesbuild.learn.preprocessing import Preprocessing
from placesbuild.learn.recipes import Augmentation, Recipe, load_recipe
from placesbuild.learn.training.batches import Speed, TrainingBatches
from placesbuild.learn.training.learner import Learner
from placesbuild.learn.training.partition import Labelled
from placesbuild.learn.training.ranks import Ranks
from placesbuild.learn.training.start import starting_model
from placesbuild.parallel import core_count

Batches = Iterator[tuple[torch.Tensor, torch.Tensor]]

CLASSES = [str(number) for number in range(205)]
RECIPES = {
    "resnet18": replace(
        load_recipe("resnet", size=224), augmentation=Augmentation(area=(0.25, 1), aspect=4 / 3, mirror=True)
    ),
    "alexnet": load_recipe("places-cnn"),
}


class Files(Dataset[tuple[torch.Tensor, int]]):
    """ImageFolder's work, for a list of files."""

    def __init__(self, paths: list[str], recipe: Recipe, look: Preprocessing) -> None:
        self.paths, area, side = paths, recipe.augmentation.area, round(look.size / look.crop)
        fixed = [transforms.Resize((side, side)), transforms.RandomCrop(look.size)]
        crop = [transforms.RandomResizedCrop(look.size, area)] if area else fixed
        finish = [transforms.RandomHorizontalFlip(), transforms.ToTensor(), transforms.Normalize(look.mean, look.std)]
        self.transform = transforms.Compose(crop + finish)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.open(self.paths[index]).convert("RGB")), index % len(CLASSES)


def stock_batches(files: Files, size: int, steps: int, workers: int, device: torch.device) -> Batches:
    sampler = RandomSampler(files, num_samples=size * steps)
    for images, labels in DataLoader(
        files, size, sampler=sampler, num_workers=workers, pin_memory=device.type == "cuda"
    ):
        yield images.to(device, non_blocking=True), labels.to(device, non_blocking=True)


def rate(batches: Batches, use: Callable[..., object], warmup: int, steps: int) -> float:
    """Images a second after the warm-up, which holds any compilation."""

    def run(count: int) -> int:
        done = 0
        for images, labels in islice(batches, count):
            use(images, labels)
            done += len(labels)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return done

    run(warmup)
    start = time.perf_counter()
    return run(steps) / (time.perf_counter() - start)


def compare(name: str, paths: list[Path], arguments: argparse.Namespace) -> None:
    recipe, ranks = replace(RECIPES[name], batch_size=arguments.batch_size), Ranks()
    timed = partial(rate, warmup=arguments.warmup, steps=arguments.steps)
    steps, on_gpu = arguments.warmup + arguments.steps, ranks.device.type == "cuda"
    look = starting_model(recipe, CLASSES, 0).preprocessing

    start = time.perf_counter()
    photos = survey(list_photos(Sample(FileRef(str(path.resolve())), str(path), "") for path in paths)).photos
    reading = (time.perf_counter() - start) / len(paths)
    photos = photos[np.arange(arguments.images) % len(photos)]
    data = Labelled(photos, np.arange(len(photos)) % len(CLASSES))
    start = time.perf_counter()
    first = TrainingBatches(data, look, recipe, 0, ranks, Speed(resident=False))
    one_off = reading + (time.perf_counter() - start) / len(photos)

    def stepper(compiled: bool) -> Callable[..., object]:
        if not arguments.train:
            return lambda images, labels: None
        model = starting_model(recipe, CLASSES, 0)
        learner = Learner(model, recipe, data.labels, ranks, bf16=first.bf16, compiled=compiled)
        return lambda images, labels: learner.step(images.contiguous(memory_format=torch.channels_last), labels, 0.01)

    files, eager = Files([photo.origin for photo in photos], recipe, look), stepper(False)
    stock = {n: timed(stock_batches(files, first.size, steps, n, ranks.device), eager) for n in arguments.workers}
    best = max(stock.values())
    print(f"\n{name}, {look.size} px, batch {first.size}, {'bf16' if first.bf16 else 'fp32'}")
    print("stock DataLoader: " + ", ".join(f"{speed:,.0f}/s with {n} workers" for n, speed in stock.items()))
    print(f"reading and packing, once: {1 / one_off:,.0f}/s")
    for compiled in (False, True) if arguments.train and (on_gpu or arguments.compile) else (False,):
        step, mode = stepper(True) if compiled else eager, "compiled" if compiled else "eager"
        ceiling = 0.0
        for resident in (True, False):
            batches = TrainingBatches(data, look, replace(recipe, min_steps=steps), 0, ranks, Speed(resident, compiled))
            if arguments.train and not ceiling:
                ceiling = timed(repeat(next(batches.from_step(0))), step)
                print(f"{mode}, tensors already on the device: {ceiling:,.0f}/s")
            speed = timed(batches.from_step(0), step)
            overall = 1 / (1 / speed + one_off / recipe.epochs)
            share = f", {speed / ceiling:.0%} of the rate on the device" if ceiling else ""
            print(
                f"{mode}, {'resident' if resident else 'streamed'}: {speed:,.0f}/s, {speed / best:.2f}× stock{share}; "
                f"with packing {overall:,.0f}/s, {overall / best:.2f}×",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path, help="a folder of photographs, which are repeated up to --images")
    parser.add_argument("--train", action="store_true")
    parser.add_argument("--compile", action="store_true", help="on the CPU too")
    parser.add_argument("--networks", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--images", type=int, default=2000)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--steps", type=int, default=80)
    parser.add_argument("--warmup", type=int, default=10)
    cores = core_count()
    parser.add_argument("--workers", type=int, nargs="+", default=sorted({cores // 2, cores, cores + cores // 2}))
    arguments = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    print(hardware(), *([torch.cuda.get_device_name()] if torch.cuda.is_available() else []), sep="; ")
    for name in arguments.networks:
        with tempfile.TemporaryDirectory() as cache:
            os.environ["PLACESBUILD_CACHE"] = cache
            compare(name, photographs(arguments.photos)[: arguments.images], arguments)


if __name__ == "__main__":
    main()
