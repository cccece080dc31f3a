import io
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from placesbuild.curate.grouping import group_copies
from placesbuild.formats.dataset import Dataset, Sample
from placesbuild.formats.matching import CategoryMap
from placesbuild.formats.photos import list_photos
from placesbuild.formats.readers import open_dataset
from placesbuild.formats.survey import survey
from placesbuild.imaging.measurement import Measurement
from placesbuild.imaging.refs import FileRef
from placesbuild.learn.models import Normalise
from placesbuild.learn.networks import _ResponseNorm
from placesbuild.learn.preprocessing import Preprocessing
from placesbuild.learn.recipes import Augmentation, load_recipe
from placesbuild.learn.training import pack as packing
from placesbuild.learn.training.augment import Render, draw_maps
from placesbuild.learn.training.batches import Speed, TrainingBatches, epoch_order
from placesbuild.learn.training.checkpoint import Checkpoint
from placesbuild.learn.training.loop import run_loop
from placesbuild.learn.training.pack import Planes
from placesbuild.learn.training.partition import in_digest_order, partition
from placesbuild.learn.training.ranks import Ranks
from placesbuild.learn.training.start import starting_model
from tests.learn.swatches import QUICK, RESNET, three_colours
from tests.support import encoded, picture, write_files

CLASSES = ["blue", "green", "red"]
LEVELS = Preprocessing(64, mean=(0, 0, 0), std=(1 / 255,) * 3)


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    photos = survey(list_photos(open_dataset(three_colours(tmp_path_factory.mktemp("colours"))).samples())).photos
    return in_digest_order(photos, photos.labels({name: n for n, name in enumerate(CLASSES)}))


def rendered(image, look, augmentation, count=1):
    layout = Planes(look)
    records = torch.tensor(list(layout(encoded(image, "PNG"))), dtype=torch.uint8).repeat(count, 1)
    maps = draw_maps(np.random.default_rng(0), count, augmentation, layout)
    render = Render(layout, torch.float32)
    images, on_cores = (apply(records, torch.from_numpy(maps)) for apply in (render, render.on_cores))
    # The GPU's code and the CPU's differ by the rounding of each plane to whole levels.
    levels = (images - on_cores).abs() * 255 * look.std[0]
    assert levels.mean() < 0.6 and levels.max() < 4
    assert on_cores.is_contiguous(memory_format=torch.channels_last)
    return images


@pytest.mark.parametrize(
    "look", [Preprocessing(112, 0.875), Preprocessing(33), Preprocessing(28, 0.9, True, (0,), (1,))]
)
def test_the_gpus_code_and_the_cpus_agree_under_every_augmentation(look):
    images = rendered(picture(4), look, Augmentation((0.2, 1.5), 1.5, 40, 0.2, True, True, 0.2), count=40)
    assert len(images.unique(dim=0)) == 40


@pytest.mark.parametrize(
    ("look", "levels"),
    [(Preprocessing(64), 0.5), (Preprocessing(28, mean=(0.4,), std=(0.2,)), 0.01)],
    ids=["colour", "grey"],
)
def test_without_augmentation_training_sees_what_inference_sees(look, levels):
    pixels = torch.tensor(look.pixels(encoded(picture(1), "PNG"))).permute(2, 0, 1)[None].float()
    images = rendered(picture(1), look, Augmentation())
    assert images.is_contiguous(memory_format=torch.channels_last)
    assert (images - Normalise(look)(pixels)).abs().mean() * 255 * look.std[0] < levels


def test_halving_the_colour_planes_loses_no_more_than_the_best_jpeg():
    image = picture(1, (224, 224))
    ours = rendered(image, replace(LEVELS, size=224), Augmentation())[0].permute(1, 2, 0).clamp(0, 255).numpy()
    jpeg = Image.open(io.BytesIO(encoded(image, quality=100, subsampling="4:2:0")))
    ours_loses, jpeg_loses = (np.abs(np.float32(pixels) - np.asarray(image)).mean() for pixels in (ours, jpeg))
    assert ours_loses < 1.02 * jpeg_loses


def test_crops_and_mirrors_are_exact_and_all_occur():
    image = picture(2, (20, 20)).convert("L")
    look = Preprocessing(18, 0.9, mean=(0,), std=(1 / 255,))
    stored = np.asarray(image)
    windows = [stored[top : top + 18, left : left + 18][:, ::way] for top, left in np.ndindex(3, 3) for way in (1, -1)]
    images = rendered(image, look, Augmentation(mirror=True), count=700).numpy()
    errors = np.abs(images - np.array(windows)).max(axis=(2, 3))
    assert errors.min(axis=1).max() < 0.01
    assert len(set(errors.argmin(axis=1))) == 18


def test_the_orientation_recipe_turns_images_but_never_far():
    ramp = Image.linear_gradient("L").resize((64, 64)).convert("RGB")
    middle = rendered(ramp, LEVELS, load_recipe("block-cnn").augmentation, count=200)[:, 0, 24:40, 24:40]
    down, across = (middle.diff(dim=axis).mean((1, 2)) for axis in (1, 2))
    assert 6 < torch.rad2deg(torch.atan(across / down)).abs().max() < 7.2
    assert 70 < (down < 0).sum() < 130


def test_colour_jitter_leaves_grey_grey():
    images = rendered(Image.new("RGB", (64, 64), (128, 128, 128)), LEVELS, Augmentation(colour=0.25), count=200)
    assert (images - images.mean((1, 2, 3), keepdim=True)).abs().max() < 0.01
    assert 96 <= images.min() < 100 and 156 < images.max() <= 160


@pytest.mark.parametrize("count", [2, 37, 200_003])
def test_each_epoch_has_every_image_in_a_new_order(count):
    orders = [epoch_order(count, count + 5, 0, epoch) for epoch in range(6)]
    assert all(np.array_equal(np.sort(order[:count]), np.arange(count)) for order in orders)
    assert len({order.tobytes() for order in orders}) > 1


def test_batches_are_the_same_resident_streamed_from_disk_and_split_over_ranks(colours, monkeypatch, empty_cache):
    def batches(resident, rank=0, count=1):
        ranks = Ranks(torch.device("cpu"), rank, count)
        return TrainingBatches(colours, Preprocessing(32), RESNET, 3, ranks, Speed(resident))

    resident = list(batches(True).from_step(0))
    assert len(resident) == 3 * 8
    monkeypatch.setattr(packing, "LARGEST_IN_MEMORY", 0)
    torch.testing.assert_close(list(batches(False).from_step(11)), resident[11:], rtol=0, atol=0)
    monkeypatch.setattr(FileRef, "read", None)
    halves = zip(*(batches(False, rank, 2).from_step(0) for rank in (0, 1)), strict=True)
    torch.testing.assert_close([tuple(map(torch.cat, zip(*pair, strict=True))) for pair in halves], resident)


def test_bf16_follows_full_precision(colours):
    def losses(bf16):
        model, speed = starting_model(QUICK, CLASSES, 0), Speed(bf16=bf16)
        return [e.val_loss for e in run_loop(model, colours, colours, QUICK, 0, Ranks(), speed, Checkpoint()).history]

    half, full = losses(True), losses(False)
    assert half != full
    assert half == pytest.approx(full, rel=0.1)


def test_response_norm_is_torchs():
    maps = 100 * torch.randn(2, 9, 3, 3).contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(_ResponseNorm()(maps), torch.nn.functional.local_response_norm(maps, 5))
    assert _ResponseNorm()(maps).is_contiguous(memory_format=torch.channels_last)


def measured(name, rows):
    """A dataset of (category, split, perceptual hash), which needs no files."""
    samples = [
        Sample(
            FileRef(""),
            f"{name}{n}",
            category,
            split,
            Measurement(f"{name}{n}".encode(), "PNG", 1, 99, 99, phash, 99, 0),
        )
        for n, (category, split, phash) in enumerate(rows)
    ]
    return Dataset(name, Path(name), "", lambda: iter(samples))


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["train", "val", "test"]), st.integers(0, 40))),
    st.lists(st.tuples(st.sampled_from("bcd"), st.none(), st.integers(0, 40)), min_size=1, max_size=60),
    st.sampled_from([None, 0.3]),
)
def test_validation_shares_nothing_with_training_or_test(with_splits, without, val):
    with_splits = [("a", "train", 100), ("b", "train", 101), *with_splits]
    data = partition([measured("x", with_splits), measured("y", without)], CategoryMap(), val, 0.2, 0)
    hashes = [{photo.measurement.phash for photo in part.photos} for part in (data.train, data.val)]
    assert not hashes[0] & hashes[1]
    used = {photo.split for photo in (*data.train.photos, *data.val.photos)}
    assert used <= {None, "train", *([] if val else ["val"])}
    assert set(data.train.labels) == set(range(len(data.classes)))
    for part in (data.train, data.val):
        assert [data.classes[n] for n in part.labels] == [photo.category for photo in part.photos]


def test_carving_is_by_class_and_by_seed_and_not_by_file_order():
    dataset = measured("x", [("a" if n < 100 else "b", None, n) for n in range(130)])
    backwards = replace(dataset, samples=lambda: reversed(list(dataset.samples())))
    first, second, third = (
        partition([each], CategoryMap(), None, 0.2, seed) for each, seed in ((dataset, 0), (backwards, 0), (dataset, 1))
    )
    assert (np.bincount(first.val.labels).tolist(), first.held_out) == ([10, 3], 26)
    assert first.digest() == second.digest() != third.digest()


def test_carving_keeps_resized_and_recompressed_copies_together(tmp_path):
    files = {f"{n % 2}/{n}.jpg": picture(n) for n in range(12)}
    files |= {f"{n % 2}/{n}-copy.jpg": encoded(picture(n).crop((2, 2, 320, 240)), quality=40) for n in range(12)}
    dataset = open_dataset(write_files(tmp_path, files))

    def straddling(finder):
        data = partition([dataset], CategoryMap(), 0.5, 0, 0, finder)
        train, val = ({Path(p.origin).stem.split("-")[0] for p in part.photos} for part in (data.train, data.val))
        assert val
        return train & val

    assert straddling(None) and not straddling(partial(group_copies, hash_only=True))
