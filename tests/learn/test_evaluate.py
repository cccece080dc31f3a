import csv
import os
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from typer.testing import CliRunner

from placesbuild.cli import app
from placesbuild.errors import PlacesbuildError
from placesbuild.formats.dataset import Sample
from placesbuild.formats.photos import list_photos
from placesbuild.imaging.measure import measure
from placesbuild.imaging.refs import FileRef
from placesbuild.imaging.resize import encode_jpeg, shrink
from placesbuild.learn.classifier import probabilities
from placesbuild.learn.models import Normalise, load_model, save_weights
from placesbuild.learn.predict import predict
from placesbuild.learn.training.start import starting_model
from placesbuild.study.cross_eval import cross_eval
from placesbuild.study.evaluate import evaluate
from placesbuild.study.probe import probe
from placesbuild.study.train import train
from tests.learn.swatches import QUICK, RESNET, swatch, three_colours, write_swatches
from tests.support import cli_json, encoded, picture, write_files


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    return three_colours(tmp_path_factory.mktemp("data") / "colours")


@pytest.fixture(scope="module")
def run(colours):
    return train(colours, colours.parent / "run", recipe=QUICK).run


@pytest.fixture(scope="module")
def guesser(tmp_path_factory):
    """Random weights over eight classes, and a dataset of seven of them."""
    root = tmp_path_factory.mktemp("guesser")
    model = starting_model(QUICK, list("abcdefgh"), 0)
    save_weights(root / "model.safetensors", model, model.network.state_dict())
    write_files(root / "data", {f"{'abcdefg'[n % 7]}/{n}.jpg": picture(n, (40, 30)) for n in range(45)})
    return root / "model.safetensors", root / "data"


def brute_force(weights, data):
    model, files = load_model(weights), sorted(data.glob("*/*"))
    pixels = torch.tensor(np.stack([model.preprocessing.pixels(file.read_bytes()) for file in files]))
    logits = model.network(Normalise(model.preprocessing)(pixels.permute(0, 3, 1, 2).float()))
    return logits.detach().softmax(1), torch.tensor([model.classes.index(file.parent.name) for file in files])


def test_the_figures_match_brute_force(guesser, caplog):
    shares, labels = brute_force(*guesser)
    result = evaluate(*guesser)
    assert "not in a run folder" in caplog.text
    hits = shares.topk(5).indices == labels[:, None]
    assert (result.top1.value, result.top5.value) == (hits[:, 0].sum().item() / 45, hits.sum().item() / 45)
    assert 0 < result.top1.low < result.top1.value < result.top5.value < result.top5.high < 1
    pairs = Counter(("abcdefgh"[a], "abcdefgh"[b]) for a, b in zip(labels, shares.argmax(1), strict=True))
    assert {(a, b): count for a, row in result.confusion.items() for b, count in row.items()} == pairs
    assert result.mean_class_top1 == pytest.approx(np.mean([hits[labels == n, 0].float().mean() for n in range(7)]))
    assert result.mistakes[0].confidence == pytest.approx(shares[~hits[:, 0]].max().item(), rel=1e-5)
    narrowed = evaluate(*guesser, shared_only=True)
    assert narrowed.top5.value == (shares[:, :7].topk(5).indices == labels[:, None]).sum().item() / 45


def test_a_map_adds_up_the_classes_that_it_merges(guesser, tmp_path):
    shares, labels = brute_force(*guesser)
    (tmp_path / "map.csv").write_text("a,c\nb,c\n")
    merged = torch.cat([shares[:, :3].sum(1, keepdim=True), shares[:, 3:]], 1)
    result = evaluate(*guesser, category_map=tmp_path / "map.csv")
    assert (result.choices, result.top1.value) == (6, (merged.argmax(1) == (labels - 2).clamp(0)).sum().item() / 45)


@pytest.mark.parametrize("mirror", [True, False])
def test_ten_crops_are_torchvisions(tmp_path, mirror):
    model = replace(starting_model(replace(QUICK, size=28, crop=0.875), "ab", 0), mirror=mirror)
    image = picture(3, (32, 32))
    image.save(tmp_path / "a.png")
    crops = torchvision.transforms.functional.ten_crop(torch.tensor(np.array(image)).permute(2, 0, 1).float(), 28)
    expected = model.network(Normalise(model.preprocessing)(torch.stack(crops[: 10 if mirror else 5]))).softmax(1)
    (found,) = probabilities(model, list_photos([Sample(FileRef(str(tmp_path / "a.png")), "", "")]), crops=10)
    np.testing.assert_allclose(found[0], expected.mean(0).detach(), rtol=1e-5)


def test_a_dataset_without_splits_is_scored_on_its_held_out_images(run, colours):
    for model in (run, run / "weights.safetensors"):
        result = evaluate(model, colours)
        assert (result.images, result.top1.value, result.caveat) == (6, 1, "")
        assert result.left_out == {"seen in training": 48, "seen in validation": 6}
    everything = evaluate(run, colours, include_seen=True)
    assert everything.images == 60 and "too high" in everything.caveat


def test_copies_of_training_images_are_left_out_of_any_dataset(run, tmp_path, caplog):
    write_swatches(tmp_path, {"Red": "red", "GREEN": "green", "cloud": "grey"}, count=3, first=100)
    write_files(tmp_path, {f"Red/copy{n}.bmp": encoded(swatch("red", n), "BMP") for n in range(20)})
    result = evaluate(run, tmp_path)
    assert result.left_out == {"of other classes": 3, "seen in training": 16, "seen in validation": 2}
    assert result.images == 8 and "no such class: cloud" in caplog.text


def test_the_originals_of_a_resized_training_set_are_left_out(data, tmp_path):
    files = {f"{n % 2}/{n}.jpg": path.read_bytes() for n, path in enumerate(sorted(data.glob("houses/images/*"))[:80])}
    resized = {name: encode_jpeg(shrink(content, 256), 90) for name, content in files.items()}
    assert sum(measure(files[name]).phash != measure(resized[name]).phash for name in files) >= 3
    train(write_files(tmp_path / "resized", resized), tmp_path / "run", recipe=QUICK, val=0, test=0)
    result = evaluate(tmp_path / "run", write_files(tmp_path / "originals", files | {"0/new.jpg": picture(0)}))
    assert (result.images, result.left_out) == (1, {"seen in training": 80})


@pytest.mark.parametrize("split", ["val", "test"])
def test_a_datasets_own_splits_are_respected(tmp_path, split):
    three_colours(tmp_path / "data/train")
    three_colours(tmp_path / "data" / split, count=4, first=100)
    trained = train(tmp_path / "data", tmp_path / "run", recipe=QUICK)
    assert (trained.train_images, trained.val_images) == {"val": (60, 12), "test": (54, 6)}[split]
    result = evaluate(tmp_path / "run", tmp_path / "data")
    assert (result.split, result.images, "chose the run's checkpoint" in result.caveat) == (split, 12, split == "val")
    if split == "val":
        with pytest.raises(PlacesbuildError, match="trained on all 60"):
            evaluate(tmp_path / "run", tmp_path / "data", split="train")
        with pytest.raises(PlacesbuildError, match="no test split; it has train, val"):
            evaluate(tmp_path / "run", tmp_path / "data", split="test")


def test_no_shared_class_and_damaged_runs_are_named(run, colours, tmp_path):
    with pytest.raises(PlacesbuildError, match="share no category"):
        evaluate(run, write_swatches(tmp_path / "other", {"x": "red", "y": "blue"}, count=1))
    damaged = shutil.copytree(run, tmp_path / "run")
    os.remove(damaged / "seen.safetensors")
    with pytest.raises(PlacesbuildError, match="missing or damaged"):
        evaluate(damaged, colours)
    os.truncate(damaged / "weights.safetensors", 500)
    with pytest.raises(PlacesbuildError, match="is damaged"):
        evaluate(damaged, colours)


def test_the_command_writes_a_report_in_which_names_stay_text(tmp_path):
    names = {"=1+1": "red", "<b>$x^$": "blue"}
    train(write_swatches(tmp_path / "data", names), tmp_path / "run", recipe=RESNET, epochs=1)
    write_swatches(tmp_path / "new", {"=1+1": "red", "<b>$x^$": "red"}, count=3, first=100)
    result = cli_json("evaluate", tmp_path / "run", tmp_path / "new", "--out", tmp_path / "out", "--crops", 10)
    assert result["top1"]["low"] < result["top1"]["value"] == 0.5 and result["top5"]["value"] == 1
    page = (tmp_path / "out/report.html").read_text()
    assert "<b>$" not in page and page.count("data:image/jpeg") == 3
    header, *rows = csv.reader((tmp_path / "out/confusion.csv").read_text().splitlines())
    assert header == ["label", "<b>$x^$", "'=1+1"] and [int(a) + int(b) for _, a, b in rows] == [3, 3]


def test_predict_takes_files_and_folders(run, tmp_path):
    files = {"a/b/one.jpg": swatch("red", 90), "a/two": swatch("blue", 90), "a/bad.jpg": b"", "a/README": b"x"}
    write_files(tmp_path, files | {"a/.hidden.jpg": b"x", "three.jpg": Image.new("RGB", (9, 300), "green")})
    result = predict(run, [tmp_path / "a", tmp_path / "three.jpg", tmp_path / "a/two"], top=2)
    best = {os.path.basename(file): guesses[0].category for file, guesses in result.predictions.items()}
    assert best == {"one.jpg": "red", "two": "blue", "three.jpg": "green"}
    assert all(a.probability > b.probability for a, b in result.predictions.values())
    assert result.unreadable == {str(tmp_path / "a/bad.jpg"): "empty file"}
    assert CliRunner().invoke(app, ["predict", str(run), str(tmp_path / "a/two")]).stdout.split()[5] == "blue"
    for path, message in (("a/bad.jpg", "no readable image"), ("none.jpg", "does not exist")):
        with pytest.raises(PlacesbuildError, match=message):
            predict(run, tmp_path / path)


def test_probes_and_cross_eval_do_not_test_a_run_on_what_it_learned(run, colours, tmp_path):
    options = {"models": [str(run)], "hash_only": True}
    assert probe(colours, **options).notes == [
        f"Not tested in {colours.name}, since a model was trained on them: 48 images."
    ]
    assert probe(colours, keep_overlap=True, **options).notes == []
    others = three_colours(tmp_path / "others", first=100)
    guarded, leaky = (
        cross_eval([colours, others], model=str(run), hash_only=True, keep_overlap=keep, sizes=[5])
        for keep in (False, True)
    )
    # Every answer is right, so the interval shows how many images were tested.
    lows = [[cell.low for cell in result.accuracy["others"].values()] for result in (guarded, leaky)]
    assert lows[0][0] < lows[1][0] - 0.1 and lows[0][1] == lows[1][1]
