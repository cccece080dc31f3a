"""Features from placesbuild against a plain timm loop: with a DataLoader's workers on a GPU, without on a CPU.

Both read and decode the same files. Loading the model is outside the timings, and our cache is not used.
"""

import argparse
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import timm
import torch
from harness import hardware, photographs
from PIL import Image

from placesbuild.imaging.refs import FileRef
from placesbuild.learn.features import Features, unit_rows
from placesbuild.learn.inference import best_device, infer
from placesbuild.learn.models import LastHiddenLayer, Model, load_model
from placesbuild.parallel import core_count


class Files(torch.utils.data.Dataset[torch.Tensor]):
    def __init__(self, files: list[Path], transform: Callable[[Image.Image], torch.Tensor]) -> None:
        self.files, self.transform = files, transform

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.transform(Image.open(self.files[index]).convert("RGB"))


def plain_loop(model: Model, files: list[Path]) -> Features:
    device, size = best_device(), model.preprocessing.size
    network, on_gpu = model.network.to(device), device.type == "cuda"
    settings = timm.data.resolve_model_data_config(network) | {"input_size": (3, size, size)}
    loader = torch.utils.data.DataLoader(
        Files(files, timm.data.create_transform(**settings)),
        batch_size=256 if on_gpu else 32,
        num_workers=core_count() if on_gpu else 0,
        pin_memory=on_gpu,
    )
    with torch.inference_mode():
        maps = (network.forward_features(batch.to(device)) for batch in loader)
        return torch.cat([network.forward_head(some, pre_logits=True).cpu() for some in maps]).numpy()


def ours(model: Model, files: list[Path]) -> Features:
    refs = [FileRef(str(file.resolve())) for file in files]
    return np.concatenate(list(infer(LastHiddenLayer(model), model.preprocessing.pixels, refs)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--model", default="resnet18.a1_in1k")
    parser.add_argument("--images", type=int, default=600, help="files are repeated to reach this many")
    options = parser.parse_args()
    files, model = list(islice(cycle(photographs(options.photos)), options.images)), load_model(options.model)
    print(f"{hardware()}; {best_device()}; {options.model}; {len(files):,} images")
    rates, vectors = [], []
    for name, loop in (("timm loop", plain_loop), ("placesbuild", ours)):
        loop(model, files[:8])
        start = time.perf_counter()
        vectors.append(unit_rows(loop(model, files)))
        rates.append(len(files) / (time.perf_counter() - start))
        print(f"{name:12} {rates[-1]:9.1f} images a second")
    cosines = (vectors[0] * vectors[1]).sum(axis=1)
    print(
        f"{rates[1] / rates[0]:.2f}× as fast; cosine {cosines.mean():.4f} on average and {cosines.min():.4f} at least"
    )


if __name__ == "__main__":
    main()
