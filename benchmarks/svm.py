"""Our SVM against scikit-learn's LinearSVC, and at the paper's size from a memory map.

python benchmarks/svm.py                   # generated features, 8,270 × 512 in 88 classes
python benchmarks/svm.py --photos FOLDER   # a network's features, in classes found by k-means
python benchmarks/svm.py --rows 440000 --dimensions 4096 --memory-map DIR   # ours alone
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import hardware, photographs
from numpy.typing import NDArray

from placesbuild.formats.dataset import Sample
from placesbuild.formats.photos import list_photos
from placesbuild.formats.survey import survey
from placesbuild.imaging.refs import FileRef
from placesbuild.learn.extractors import ModelFeatures
from placesbuild.learn.features import Features, embed, unit_rows
from placesbuild.learn.svm import LinearSvm, fit_svm

_BLOCK = 8192


def generate(features: Features, classes: int) -> NDArray[np.int64]:
    """Fill in rows like a ReLU layer's: not negative, with a decaying spectrum, and classes that overlap."""
    random, (rows, dimensions) = np.random.default_rng(0), features.shape
    factors = min(dimensions, 256)
    mixing = random.standard_normal((factors, dimensions)) / np.arange(1, factors + 1)[:, None] ** 0.5
    centres, labels = 0.3 * random.standard_normal((classes, factors)), np.arange(rows) % classes
    for start in range(0, rows, _BLOCK):
        some = labels[start : start + _BLOCK]
        hidden = (centres[some] + random.standard_normal((len(some), factors))).astype(np.float32)
        features[start : start + _BLOCK] = unit_rows((hidden @ mixing.astype(np.float32)).clip(0))
    return labels


def real(folder: Path, model: str, rows: int, classes: int) -> tuple[Features, NDArray[np.int64]]:
    from sklearn.cluster import KMeans

    files = [str(path.resolve()) for path in photographs(folder)[:rows]]
    features = embed(
        survey(list_photos(Sample(FileRef(file), file, "") for file in files)).photos, ModelFeatures(model)
    )
    return features, KMeans(classes, random_state=0).fit_predict(features).astype(np.int64)


def objective(svm: LinearSvm, features: Features, labels: NDArray[np.int64]) -> float:
    signs = np.where(labels[:, None] == np.arange(len(svm.bias)), np.float32(1), np.float32(-1))
    loss = np.square((1 - signs * svm.scores(features)).clip(0)).sum(dtype=np.float64)
    return float(loss + (np.square(svm.weights).sum() + np.square(svm.bias).sum()) / 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--model", default="resnet18.a1_in1k")
    parser.add_argument("--rows", type=int, default=8270)
    parser.add_argument("--dimensions", type=int, default=512)
    parser.add_argument("--classes", type=int, default=88)
    parser.add_argument("--memory-map", type=Path, metavar="DIR", help="a folder on a disk with room for the features")
    options = parser.parse_args()
    shape = (options.rows, options.dimensions)
    if options.photos:
        features, labels = real(options.photos, options.model, options.rows, options.classes)
    elif options.memory_map:
        with tempfile.TemporaryFile(dir=options.memory_map) as file:
            features = np.memmap(file, np.float32, "w+", shape=shape)
        labels = generate(features, options.classes)
    else:
        labels = generate(features := np.empty(shape, np.float32), options.classes)
    print(f"{hardware()}; {features.shape[0]:,} × {features.shape[1]:,}, {options.classes} classes")

    start = time.perf_counter()
    ours = fit_svm(features, labels)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    reached = objective(ours, features, labels)
    print(f"placesbuild  {seconds:8.2f} s  objective {reached:.2f}  {ours.steps} steps, peak {peak:.2f} GB resident")
    if options.memory_map:
        return
    from sklearn.svm import LinearSVC

    for dual in ("auto", True):
        start = time.perf_counter()
        peer = LinearSVC(C=1, dual=dual).fit(features, labels)
        theirs = time.perf_counter() - start
        target = objective(LinearSvm(peer.coef_.T, peer.intercept_, 0), features, labels)
        print(
            f"LinearSVC    {theirs:8.2f} s  objective {target:.2f}  dual={dual}: ours is {theirs / seconds:.1f}× as "
            f"fast, and {reached / target - 1:+.4%} from it"
        )


if __name__ == "__main__":
    main()
