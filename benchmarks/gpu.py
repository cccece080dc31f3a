"""Run and time every GPU path: training speed, training correctness, the other commands, features and the SVM.

    python benchmarks/gpu.py DATASET                  # all parts
    python benchmarks/gpu.py DATASET --only alexnet   # one part
    python benchmarks/gpu.py DATASET --tiny           # a check of this script, which a CPU can afford

DATASET is a few thousand JPEG files in a few classes, with train and val splits. Each part runs in a process of its
own, and the script exits with 1 if any part fails. Nothing is downloaded.
"""

import argparse
import math
import os
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from harness import PLACESBUILD, hardware

from placesbuild.estimates import Z_95
from placesbuild.formats.matching import CategoryMap
from placesbuild.formats.readers import open_dataset
from placesbuild.learn.classifier import probabilities
from placesbuild.learn.inference import best_device
from placesbuild.learn.models import save_weights
from placesbuild.learn.recipes import load_recipe
from placesbuild.learn.runs import WEIGHTS
from placesbuild.learn.training.batches import Speed, TrainingBatches
from placesbuild.learn.training.checkpoint import Checkpoint
from placesbuild.learn.training.loop import run_loop
from placesbuild.learn.training.partition import Labelled, partition
from placesbuild.learn.training.ranks import Ranks
from placesbuild.learn.training.start import starting_model

HERE = Path(__file__).parent
RECIPE = "resnet-small"


def run(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True)


def require(holds: bool, claim: str) -> None:
    print(f"{'ok' if holds else 'FAILED'}: {claim}", flush=True)
    if not holds:
        sys.exit(1)


def speed(dataset: Path, tiny: bool, network: str) -> None:
    sizes = "--images 16 --batch-size 2 --steps 2 --warmup 1 --workers 1"
    if not tiny:
        sizes = "--images 50000 --batch-size 256 --steps 300 --warmup 50"
    run(sys.executable, HERE / "training.py", dataset, "--train", "--networks", network, *sizes.split())


def correctness(dataset: Path, tiny: bool) -> None:
    """The same batches as on the CPU, and the same accuracy, in each mode."""
    recipe = load_recipe(RECIPE, **({"epochs": 1, "size": 16, "model": "test_resnet"} if tiny else {}))
    data = partition([open_dataset(dataset)], CategoryMap(), None, 0, 0)
    cpu, device = Ranks(torch.device("cpu")), Ranks(best_device())
    modes = {"resident": Speed(True, False), "streamed": Speed(False, False)}
    if device.device.type == "cuda":
        modes["streamed and compiled"] = Speed(False, True)

    # At this size the colour planes are halved, as they are in the large recipes.
    large = replace(recipe, size=128, epochs=1)
    look = starting_model(large, data.classes, 0).preprocessing

    def first_batches(ranks: Ranks, mode: Speed) -> list[torch.Tensor]:
        batches = TrainingBatches(data.val, look, large, 0, ranks, replace(mode, bf16=False)).from_step(0)
        # Copied only after the last is queued, so that a race between streams would show.
        return [tensor.cpu() for tensor in [tensor for batch in batches for tensor in batch]]

    expected = first_batches(cpu, modes["resident"])
    for name, mode in modes.items():
        gap = max(float((a - b).abs().max()) for a, b in zip(first_batches(device, mode), expected, strict=True))
        # The CPU rounds each plane to whole levels, of which one is 0.018 after normalisation.
        require(gap < 0.08, f"{name} batches are the CPU's (largest difference {gap:.3f})")

    def accuracy(name: str, ranks: Ranks, mode: Speed) -> float:
        model, start = starting_model(recipe, data.classes, 0), time.perf_counter()
        # With no validation the last epoch is kept, so the validation images are a fair test.
        run_loop(
            model, data.train, Labelled(data.val.photos[:0], data.val.labels[:0]), recipe, 0, ranks, mode, Checkpoint()
        )
        seconds = time.perf_counter() - start
        guesses = np.concatenate([rows.argmax(1) for rows in probabilities(model, data.val.photos)])
        top1 = float((guesses == data.val.labels).mean())
        print(f"{name}: top-1 {top1:.1%} on {len(guesses)} images, trained in {seconds:.1f} s", flush=True)
        return top1

    reference = accuracy("CPU", cpu, Speed())
    margin = Z_95 * math.sqrt(2 * reference * (1 - reference) / len(data.val.photos))
    for name, mode in modes.items():
        top1 = accuracy(f"{device.device.type}, {name}", device, mode)
        require(top1 >= reference - margin, f"{name} reaches the CPU's accuracy, within {margin:.1%} of sampling error")


def commands(dataset: Path, tiny: bool) -> None:
    """A run under torchrun on every GPU, stopped and resumed, and then each command that uses a run."""
    with tempfile.TemporaryDirectory() as scratch, socket.create_server(("127.0.0.1", 0)) as free:
        out, port = Path(scratch, "run"), free.getsockname()[1]
        free.close()
        os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
        ranks = max(1, torch.cuda.device_count())
        torchrun = f"-m torch.distributed.run --nproc-per-node={ranks} --master-addr=127.0.0.1 --master-port={port}"
        recipe = "--recipe mlp --epochs 8" if tiny else f"--recipe {RECIPE}"
        train = ["-m", "placesbuild", "train", str(dataset), "--out", str(out), *recipe.split()]
        with subprocess.Popen([sys.executable, *train]) as first:
            while first.poll() is None and not (out / WEIGHTS).exists():
                time.sleep(0.01)
            first.kill()
        require(first.returncode < 0, "the first process was killed during training")
        run(sys.executable, *torchrun.split(), *train)
        run(*PLACESBUILD, "evaluate", out, dataset, "--crops", 10)
        run(*PLACESBUILD, "visualize", out, dataset, "--images", 20 if tiny else 2000, "--out", Path(scratch, "units"))


def features(dataset: Path, tiny: bool) -> None:
    """ResNet-18 with random weights, which are as fast as trained ones and need no download."""
    model = starting_model(load_recipe("resnet", size=32 if tiny else 224), ("a", "b"), 0)
    with tempfile.TemporaryDirectory() as scratch:
        save_weights(file := Path(scratch, WEIGHTS), model, model.network.state_dict())
        run(sys.executable, HERE / "features.py", dataset, "--model", file, "--images", 16 if tiny else 50_000)


def svm(dataset: Path, tiny: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        sizes = (
            ["--rows", 300, "--dimensions", 16, "--classes", 5] if tiny else ["--rows", 440_000, "--dimensions", 4096]
        )
        run(sys.executable, HERE / "svm.py", *sizes, "--memory-map", scratch)


PARTS = {
    "resnet18": lambda dataset, tiny: speed(dataset, tiny, "resnet18"),
    "alexnet": lambda dataset, tiny: speed(dataset, tiny, "alexnet"),
    "correctness": correctness,
    "commands": commands,
    "features": features,
    "svm": svm,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--tiny", action="store_true")
    arguments = parser.parse_args()
    if arguments.only:
        PARTS[arguments.only](arguments.dataset, arguments.tiny)
        return
    if not (torch.cuda.is_available() or arguments.tiny):
        sys.exit("There is no GPU here; --tiny runs the same code on the CPU.")
    print(
        hardware(), torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU", torch.__version__, sep="; "
    )
    failed = []
    for part in PARTS:
        print(f"\n== {part} ==", flush=True)
        if subprocess.run([sys.executable, *sys.argv, "--only", part]).returncode:
            failed.append(part)
    sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
