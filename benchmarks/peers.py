"""What people run today in place of each command. The peers' own Python runs it: `peers.py JOB ARGUMENT...`.

Each job uses every core, as placesbuild does, and otherwise follows its library's own examples.
"""

import hashlib
import os
import sys
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

_WORKERS = int(os.environ.get("PLACESBUILD_WORKERS") or os.cpu_count())


def _on_all_cores(function: Any, folder: str) -> list[Any]:
    with get_context("fork").Pool(_WORKERS) as pool:
        return pool.map(function, sorted(Path(folder).glob("*/*")), chunksize=32)


def _phash(path: Path) -> str:
    import imagehash
    from PIL import Image

    return str(imagehash.phash(Image.open(path)))


def imagehash(folder: str) -> None:
    _on_all_cores(_phash, folder)


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def checksums(folder: str) -> None:
    _on_all_cores(_sha256, folder)


def _resize(out: str, side: int, quality: int, path: Path) -> None:
    from PIL import Image

    image = Image.open(path).convert("RGB")
    scale = side / min(image.size)
    size = (round(image.width * scale), round(image.height * scale))
    image.resize(size, Image.BICUBIC).save(f"{out}/{path.stem[:16]}.jpg", quality=quality)


def pillow(folder: str, out: str, side: str, quality: str) -> None:
    os.mkdir(out)
    _on_all_cores(partial(_resize, out, int(side), int(quality)), folder)


def cleanvision(folder: str) -> None:
    """Only the kinds of fault that `audit` looks for."""
    from cleanvision import Imagelab

    kinds = ("near_duplicates", "exact_duplicates", "odd_size", "low_information")
    Imagelab(data_path=folder, verbose=False).find_issues({kind: {} for kind in kinds}, verbose=False)


def imagededup(folder: str, model: str) -> None:
    """Its CNN method, the one that finds crops, with its own default network in timm's weights."""
    from imagededup.methods import CNN
    from imagededup.utils import CustomModel

    network, transform = _timm(model)
    finder = CNN(verbose=False, model_config=CustomModel(name=model, model=network, transform=transform))
    finder.find_duplicates(image_dir=folder, recursive=True)


def _timm(model: str) -> tuple[Any, Any]:
    import timm

    network = timm.create_model(model, pretrained=True, num_classes=0).eval()
    return network, timm.data.create_transform(**timm.data.resolve_model_data_config(network))


def _features(model: str, *folders: str) -> list[tuple[Any, Any]]:
    import torch
    from torchvision.datasets import ImageFolder

    network, transform = _timm(model)
    found = []
    with torch.inference_mode():
        for dataset in (ImageFolder(folder, transform) for folder in folders):
            loader = torch.utils.data.DataLoader(dataset, 32, num_workers=_WORKERS)
            features = torch.nn.functional.normalize(torch.cat([network(images) for images, _ in loader]))
            found.append((features.numpy(), torch.tensor(dataset.targets).numpy()))
    return found


def features(model: str, folder: str) -> None:
    _features(model, folder)


def linear_svc(model: str, *folders: str) -> None:
    """Five folds of each dataset, scored on every dataset. It draws no learning curves and looks for no copies."""
    from sklearn.model_selection import KFold
    from sklearn.svm import LinearSVC

    datasets = _features(model, *folders)
    for vectors, labels in datasets:
        for train, test in KFold(5, shuffle=True, random_state=0).split(vectors):
            svm = LinearSVC().fit(vectors[train], labels[train])
            print([svm.score(x[test], y[test]) if x is vectors else svm.score(x, y) for x, y in datasets])


def torchvision(release: str, epochs: str) -> None:
    """The network and the augmentation of `small-cnn`, fed by a DataLoader, with validation after each epoch."""
    import torch
    from torch import nn
    from torchvision import transforms
    from torchvision.datasets import ImageFolder

    plain = [transforms.Resize((28, 28)), transforms.Grayscale(), transforms.ToTensor()]
    shaken = [*plain, transforms.RandomAffine(12, (0.07, 0.07), (0.9, 1.1))]
    train, val = (
        torch.utils.data.DataLoader(
            ImageFolder(f"{release}/{split}", transforms.Compose(steps)), 64, shuffle=True, num_workers=_WORKERS
        )
        for split, steps in (("train", shaken), ("val", plain))
    )
    network = nn.Sequential(
        *(nn.Conv2d(1, 32, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(64, 64, 3), nn.ReLU(), nn.Flatten(), nn.Linear(576, 64), nn.ReLU()),
        nn.Linear(64, len(train.dataset.classes)),
    )
    optimiser = torch.optim.AdamW(network.parameters(), 3e-3)
    for _ in range(int(epochs)):
        for images, labels in train:
            nn.functional.cross_entropy(network(images), labels).backward()
            optimiser.step()
            optimiser.zero_grad()
        with torch.inference_mode():
            print(sum(int((network(images).argmax(1) == labels).sum()) for images, labels in val))


JOBS = (imagehash, checksums, pillow, cleanvision, imagededup, features, linear_svc, torchvision)

if __name__ == "__main__":
    next(job for job in JOBS if job.__name__ == sys.argv[1])(*sys.argv[2:])
