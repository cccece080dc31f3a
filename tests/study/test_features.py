import shutil

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torch import nn

from placesbuild.errors import PlacesbuildError
from placesbuild.formats.photos import list_photos
from placesbuild.formats.readers import open_dataset
from placesbuild.formats.survey import survey
from placesbuild.imaging.refs import FileRef
from placesbuild.learn import features, inference
from placesbuild.learn.copy_features import MODEL
from placesbuild.learn.copy_network import CopyNetwork, download_weights
from placesbuild.learn.extractors import ModelFeatures, named_extractors
from placesbuild.learn.features import embed, unit_rows
from placesbuild.learn.folding import streamlined
from placesbuild.learn.models import LastHiddenLayer, load_model
from tests.study.scenes import write_scenes


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return survey(list_photos(open_dataset(write_scenes(tmp_path_factory.mktemp("features"), 0, 4)).samples())).photos


def test_features_match_a_plain_timm_loop(data, monkeypatch):
    files = [*sorted(data.glob("houses/images/*"))[:10], *sorted(data.glob("scene15/test/Coast/*"))[:3]]
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    with torch.no_grad():
        expected = network(torch.stack([transform(Image.open(file).convert("RGB")) for file in files])).numpy()
    monkeypatch.setattr(inference, "_WORTH_STREAMLINING", 1)
    ours = np.concatenate(list(ModelFeatures("resnet18.a1_in1k").extract([FileRef(str(file)) for file in files])))
    assert (unit_rows(ours) * unit_rows(expected)).sum(axis=1).min() >= 0.99


@pytest.mark.parametrize("name", ["resnet10t", "mobilenetv3_small_050"])
def test_batch_norm_is_folded_away_with_the_same_output(name):
    torch.manual_seed(0)
    network = timm.create_model(name, zero_init_last=False) if "resnet" in name else timm.create_model(name)
    images = torch.randn(16, 3, 64, 64).contiguous(memory_format=torch.channels_last)
    with torch.no_grad():
        for _ in range(3):
            network(images)  # Gives batch norm statistics of its own.
        fast = streamlined(network.eval(), images[:2], 8, pack=True)
        assert not any(isinstance(layer, nn.BatchNorm2d) for layer in fast.modules())
        assert torch.allclose(fast(images[2:7]), network(images[2:7]), rtol=1e-3, atol=1e-4)


def test_the_copy_network_is_the_start_of_timms():
    ours, theirs = CopyNetwork(download_weights(MODEL)).eval(), timm.create_model(MODEL, pretrained=True).eval()
    grey, cut = torch.randn(4, 1, 96, 96), theirs.blocks[4][0]
    start = nn.Sequential(theirs.conv_stem, theirs.bn1, *theirs.blocks[:4], cut.conv_pw, cut.bn1)
    with torch.no_grad():
        assert torch.allclose(ours.layers(grey), start(grey.repeat(1, 3, 1, 1)), atol=2e-3)
        fast = streamlined(ours, grey[:2], 8, pack=True)
        assert fast is not ours and torch.allclose(fast(grey), ours(grey), atol=1e-3)


def test_a_network_that_folding_would_change_is_left_alone():
    class Skip(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4)
            self.norm.running_mean += 1

        def forward(self, images):
            maps = self.conv(images)
            return maps + self.norm(maps)

    network = Skip().eval()
    assert streamlined(network, torch.randn(2, 3, 8, 8), 8, pack=True) is network


def test_the_gpus_loop_keeps_the_order_in_half_precision(photos, tiny, monkeypatch):
    monkeypatch.setattr(inference, "_GPU_BATCH", 5)
    model = load_model(tiny)
    arguments = LastHiddenLayer(model), model.preprocessing.pixels, [photo.ref for photo in photos]
    halves = np.concatenate(list(inference.in_half_precision(*arguments, torch.device("cpu"), torch.bfloat16)))
    assert (unit_rows(halves) * embed(photos, ModelFeatures(tiny))).sum(axis=1).min() > 0.995


def test_no_image_is_embedded_twice(photos, tiny, empty_cache, monkeypatch):
    asked, extract = [], ModelFeatures.extract

    def counted(extractor, refs):
        asked.append(len(refs := list(refs)))
        return extract(extractor, refs)

    monkeypatch.setattr(ModelFeatures, "extract", counted)
    first = embed([*photos[:5]] * 2, ModelFeatures(tiny))
    monkeypatch.setattr(features, "_LARGEST_IN_MEMORY", 0)
    mapped = embed(photos[::-1], ModelFeatures(tiny))
    assert asked == [5, 7]
    assert isinstance(mapped, np.memmap)
    assert np.array_equal(mapped[::-1][:5], first[5:])


def test_new_weights_in_the_same_place_get_new_features(photos, tiny, other_tiny, tmp_path):
    file = str(shutil.copy(tiny, tmp_path / "tiny.safetensors"))
    before = embed(photos, ModelFeatures(file))
    shutil.copy(other_tiny, file)
    assert not np.allclose(before, embed(photos, ModelFeatures(file)), atol=0.01)
    assert list(named_extractors([tiny, file, tiny])) == [tiny, file]


def test_an_unknown_model_is_refused_before_any_work():
    with pytest.raises(PlacesbuildError, match="not a timm model"):
        named_extractors(["no-such-network"])
