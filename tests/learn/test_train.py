import json
import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file

from placesbuild import manifests
from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.formats.photos import list_photos
from placesbuild.formats.readers import open_dataset
from placesbuild.formats.survey import survey
from placesbuild.learn.classifier import probabilities
from placesbuild.learn.fit import fit
from placesbuild.learn.model_identity import model_identity
from placesbuild.learn.models import load_model
from placesbuild.learn.recipes import load_recipe
from placesbuild.learn.training import loop
from placesbuild.learn.training.learner import Learner, rate_factor
from placesbuild.learn.training.partition import Labelled
from placesbuild.learn.training.start import starting_model
from placesbuild.study import train as train_module
from placesbuild.study.evaluate import evaluate
from placesbuild.study.train import train
from tests.learn.swatches import QUICK, RESNET, three_colours, write_swatches
from tests.support import command_line, write_files

RECIPE_FILE = 'model = "{}"\nsize = {}\nepochs = {}\nbatch_size = 8\nlearning_rate = 0.01\noptimiser = "sgd"\n'


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    return three_colours(tmp_path_factory.mktemp("data") / "colours")


def stop_at_step(monkeypatch, last):
    write = train_module.write_checkpoint

    def write_and_stop(file, state):
        write(file, state)
        if state.step == last:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(train_module, "write_checkpoint", write_and_stop)


def test_a_run_holds_its_best_epoch_and_works_after_a_move(colours, tmp_path):
    result = train(colours, tmp_path / "run", recipe=RESNET, epochs=4)
    assert (result.train_images, result.val_images, result.held_out_images) == (48, 6, 6)
    assert result.val_top1.value == max(epoch.val_top1 for epoch in result.history)
    assert len((tmp_path / "run/history.csv").read_text().splitlines()) == 5
    assert not (tmp_path / "run/checkpoint.safetensors").exists()
    identity = model_identity(tmp_path / "run")
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    alone = shutil.copy(moved / "weights.safetensors", tmp_path / "alone.safetensors")
    assert model_identity(moved) == model_identity(alone) == identity
    assert load_model(alone).classes == ("blue", "green", "red")
    train(colours, tmp_path / "other", recipe=RESNET, epochs=1)
    assert model_identity(tmp_path / "other") != identity


def test_the_kept_weights_are_those_of_the_best_epoch_not_the_last(tmp_path):
    # The validation labels are swapped, so learning makes validation worse.
    write_swatches(tmp_path / "data", {"train/a": "red", "train/b": "blue"})
    write_swatches(tmp_path / "data", {"val/a": "blue", "val/b": "red"}, count=4, first=100)
    result = train(tmp_path / "data", tmp_path / "run", recipe=QUICK)
    assert result.best_epoch == 1
    val = list_photos(sample for sample in open_dataset(tmp_path / "data").samples() if sample.split == "val")
    (shares,) = map(torch.tensor, probabilities(load_model(tmp_path / "run"), val[:4]))
    (others,) = map(torch.tensor, probabilities(load_model(tmp_path / "run"), val[4:]))
    loss = -torch.cat([shares[:, 0], others[:, 1]]).log().mean().item()
    assert loss == pytest.approx(result.history[0].val_loss, rel=1e-4)
    assert loss < 0.9 * result.history[-1].val_loss


@pytest.mark.parametrize(
    ("recipe", "step"),
    [
        (RESNET, 8),
        (replace(RESNET, optimiser="sgd"), 6),
        (replace(RESNET, model="block-cnn", size=16, optimiser="rmsprop"), 3),
    ],
    ids=["within an epoch", "between epochs", "with dropout"],
)
def test_a_resumed_run_ends_as_an_unbroken_one(colours, tmp_path, monkeypatch, recipe, step):
    whole = train(colours, tmp_path / "whole", recipe=recipe, val=0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at_step(patch, step)
        train(colours, tmp_path / "broken", recipe=recipe, val=0)
    steps, learn = [], Learner.step
    monkeypatch.setattr(Learner, "step", lambda *arguments: steps.append(1) or learn(*arguments))
    resumed = train(colours, tmp_path / "broken", recipe=recipe, val=0, resident=False)
    assert len(steps) == 3 * 7 - step
    assert resumed.history == whole.history
    assert model_identity(tmp_path / "broken") == model_identity(tmp_path / "whole")
    assert train(colours, tmp_path / "broken", recipe=recipe, val=0).history == whole.history
    assert len(steps) == 3 * 7 - step


def test_a_killed_process_is_resumed(colours, tmp_path):
    (recipe := tmp_path / "recipe.toml").write_text(RECIPE_FILE.format("mlp", 8, 60))
    command = command_line("train", colours, "--out", tmp_path / "run", "--recipe", recipe, "--val", 0)
    with subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}) as process:
        while not (tmp_path / "run/weights.safetensors").exists() and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    train(colours, tmp_path / "run", recipe=recipe, val=0)
    train(colours, tmp_path / "whole", recipe=recipe, val=0)
    assert model_identity(tmp_path / "run") == model_identity(tmp_path / "whole")
    assert sorted(os.listdir(tmp_path / "run")) == sorted(os.listdir(tmp_path / "whole"))


@pytest.mark.skipif(torch.cuda.is_available(), reason="each rank would need a GPU of its own")
def test_two_ranks_learn_what_one_does(colours, tmp_path):
    (recipe := tmp_path / "recipe.toml").write_text(
        RECIPE_FILE.format("small-cnn", 20, 2) + "[augmentation]\nshift=0.1"
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    arguments = ["-m", "placesbuild", "train", colours, "--out", tmp_path / "two", "--recipe", recipe, "--json"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run(
        [*launch, f"--master-port={port}", *arguments], capture_output=True, text=True, env=environment
    )
    assert done.returncode == 0, done.stderr
    one = train(colours, tmp_path / "one", recipe=recipe)
    for theirs, ours in zip(json.loads(done.stdout)["history"], one.history, strict=True):
        assert theirs == pytest.approx(vars(ours), abs=1e-4)
    weights = [load_file(tmp_path / name / "weights.safetensors") for name in ("one", "two")]
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)
    assert (tmp_path / "two/curves.png").exists()


def test_a_hybrid_has_the_union_of_the_classes(tmp_path):
    scenes = write_swatches(tmp_path / "scenes", {"Living Room": "red", "coast": "blue"})
    objects = write_swatches(
        tmp_path / "objects", {"living_room": "red", "seashore": "blue", "frog": "green"}, first=50
    )
    (tmp_path / "map.csv").write_text("seashore,coast\n")
    result = train([scenes, objects], tmp_path / "run", recipe=QUICK, category_map=tmp_path / "map.csv")
    assert (result.classes, result.train_images) == (["Living Room", "coast", "frog"], 80)
    scored = evaluate(tmp_path / "run", objects)
    assert {name: score.images for name, score in scored.by_class.items()} == {"Living Room": 2, "coast": 2, "frog": 2}
    assert scored.top1.value == 1


@pytest.mark.parametrize("count", [1, 5])
def test_batch_norm_copes_with_any_number_of_images(tmp_path, count, caplog):
    data = write_swatches(tmp_path / "data", {"a": "red", "b": "blue", "c": "green"}, count=count)
    result = train(data, tmp_path / "run", recipe=RESNET, epochs=1)
    assert result.train_images == {1: 3, 5: 9}[count]
    assert ("no validation images" in caplog.text) == (result.val_top1 is None) == (count == 1)


def test_unreadable_files_are_named_and_counted(tmp_path, caplog):
    data = write_files(three_colours(tmp_path / "data"), {"green/0.png": b"<html>"})
    result = train(data, tmp_path / "run", recipe=QUICK)
    assert (result.unreadable, result.val_top1.value) == (1, 1)
    assert "green/0.png (not an image)" in caplog.text


def test_one_class_is_refused(tmp_path):
    data = write_swatches(tmp_path / "data", {"Living Room": "red", "living_room": "blue"}, count=3)
    with pytest.raises(PlacesbuildError, match="two classes or more, and there is only one"):
        train(data, tmp_path / "run", recipe=QUICK)
    assert not (tmp_path / "run").exists()


def test_a_folder_that_is_not_ours_is_left_alone(colours, tmp_path):
    write_files(tmp_path, {"theirs/run.json": b'{"loss": 1}', "file": b""})
    for out in (tmp_path / "theirs", tmp_path / "file"):
        with pytest.raises(PlacesbuildError, match="not a run"):
            train(colours, out, recipe=QUICK, overwrite=True)
    assert os.listdir(tmp_path / "theirs") == ["run.json"]
    with pytest.raises(UsageError, match="part of the dataset"):
        train(colours, colours / "run", recipe=QUICK)


def test_another_run_is_replaced_only_on_request(tmp_path, monkeypatch, caplog):
    data, run = three_colours(tmp_path / "data"), tmp_path / "run"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at_step(patch, 8)
        train(data, run, recipe=QUICK)
    with caplog.at_level(logging.WARNING):
        load_model(run)
    assert "unfinished" in caplog.text
    before = (run / "checkpoint.safetensors").read_bytes()
    with pytest.raises(PlacesbuildError, match="epochs 3, not 5"):
        train(data, run, recipe=QUICK, epochs=5)
    with FileLock(run / ".run.lock"), pytest.raises(PlacesbuildError, match="Another process"):
        train(data, run, recipe=QUICK)
    write_swatches(data, {"red": "red"}, count=5, first=70)
    with pytest.raises(PlacesbuildError, match="other images or labels"):
        train(data, run, recipe=QUICK)
    assert (run / "checkpoint.safetensors").read_bytes() == before
    (run / "notes.txt").write_text("mine")
    assert train(data, run, recipe=QUICK, overwrite=True).history == train(data, tmp_path / "new", recipe=QUICK).history
    assert (run / "notes.txt").read_text() == "mine"
    (run / "run.json").write_text((run / "run.json").read_text().replace('"version": 1', '"version": 2'))
    for attempt in (lambda: load_model(run), lambda: train(data, run, recipe=QUICK, overwrite=True)):
        with pytest.raises(PlacesbuildError, match="newer placesbuild"):
            attempt()


def test_a_loss_that_is_not_finite_gets_advice(colours, tmp_path):
    with pytest.raises(PlacesbuildError, match=r"stopped being finite.*--learning-rate 1e\+11"):
        train(colours, tmp_path / "run", recipe=replace(QUICK, optimiser="sgd"), learning_rate=1e12)
    assert not (tmp_path / "run/weights.safetensors").exists()
    assert train(colours, tmp_path / "run", recipe=QUICK).val_top1.value == 1


def test_running_out_of_memory_gets_advice(colours, tmp_path, monkeypatch):
    monkeypatch.setattr(Learner, "step", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(PlacesbuildError, match="out of memory; try --batch-size 4"):
        train(colours, tmp_path / "run", recipe=QUICK)


def test_a_batch_that_would_exhaust_the_memory_is_refused_at_once(colours, tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=5 * 10**8))
    monkeypatch.setattr(psutil, "swap_memory", lambda: SimpleNamespace(free=0))
    # ResNet-18 keeps about 22 MB of activations for each image of this size.
    with pytest.raises(PlacesbuildError, match=r"batch of 48 needs at least 1\.\d GB.*try --batch-size 1\d "):
        train(colours, tmp_path / "run", recipe="resnet", size=224)


def test_a_run_can_have_the_name_of_its_network(colours, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert train(colours, "mlp", recipe=QUICK) == train(colours, "mlp", recipe=QUICK)


def test_fit_trains_in_memory_with_the_given_labels(colours):
    photos = survey(list_photos(open_dataset(colours).samples())).photos
    labels = photos.labels({"red": 0, "blue": 1, "green": 2})
    model = fit(Labelled(photos[::2], labels[::2]), QUICK, seed=1)
    assert next(probabilities(model, photos[3::4][labels[3::4] == 0])).argmax(1).tolist() == [0] * 5


def test_fine_tuning_a_run_keeps_its_frozen_layers_and_what_it_has_seen(colours, tmp_path):
    train(colours, tmp_path / "first", recipe=RESNET, epochs=1)
    other = write_swatches(tmp_path / "other", {"red": "red", "grey": "grey"}, first=100)
    recipe = replace(RESNET, pretrained=True, frozen=0.5, epochs=1)
    train(other, tmp_path / "second", recipe=recipe, model=str(tmp_path / "first"))
    first, second = (load_file(tmp_path / name / "weights.safetensors") for name in ("first", "second"))
    same = {key for key in first if torch.equal(first[key], second[key])}
    assert {"conv1.0.weight", "bn1.running_mean"} <= same
    assert not {"layer4.0.conv1.weight", "layer4.0.bn1.running_mean"} & same
    assert evaluate(tmp_path / "second", colours).images == 2


def test_the_default_recipe_learns_real_rooms(data, tmp_path):
    for room in ("Bathroom", "Kitchen"):
        files = sorted((data / "house-rooms" / room).iterdir())[:24]
        write_files(tmp_path / "rooms", {f"{room}/{file.name}": file.read_bytes() for file in files})
    train(tmp_path / "rooms", tmp_path / "run", epochs=2, batch_size=8, val=0, test=0.5)
    assert evaluate(tmp_path / "run", tmp_path / "rooms").top1.value > 0.8


@pytest.mark.parametrize("name", sorted(manifests.bundled("recipes", ".toml").keys() - {"finetune"}))
def test_each_recipe_builds_its_network(name):
    model = starting_model(load_recipe(name), list("0123456789"), 0)
    look = model.preprocessing
    images = torch.randn(1, len(look.mean), look.size, look.size)
    hidden = model.network.forward_head(model.network.forward_features(images), pre_logits=True)
    torch.testing.assert_close(model.network.get_classifier()(hidden), model.network(images))
    # The published sizes; CaffeNet has 60,965,224 with 1,000 classes.
    published = {"small-cnn": 93_322, "places-cnn": 60_965_224 - 990 * 4097}
    if name in published:
        assert sum(parameter.numel() for parameter in model.network.parameters()) == published[name]


def test_the_papers_schedule_falls_tenfold_at_each_third():
    factors = [rate_factor(load_recipe("places-cnn"), step, 300) for step in (0, 99, 100, 199, 200, 299)]
    assert factors == pytest.approx([1, 1, 0.1, 0.1, 0.01, 0.01])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "fast"}, "neither a file nor one of the recipes"),
        ({"epochs": 0}, "epochs must be 1 or more"),
        ({"learning_rate": float("nan")}, "learning_rate must be above 0"),
        ({"val": 100}, "shares from 0 to 0.5"),
        ({"model": "resnet19"}, "not a timm model"),
        ({"model": "resnet18.nonsense"}, "for that network it has .*resnet18.a1_in1k"),
        ({"model": "small-cnn"}, "raise --size"),
    ],
)
def test_bad_settings_are_named(colours, tmp_path, options, message):
    with pytest.raises(PlacesbuildError, match=message):
        train(colours, tmp_path / "run", **{"recipe": QUICK} | options)
    assert not (tmp_path / "run").exists()
