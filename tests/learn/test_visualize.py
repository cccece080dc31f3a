import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from placesbuild.cli import app
from placesbuild.errors import UsageError
from placesbuild.imaging.refs import FileRef
from placesbuild.learn.models import Normalise, save_weights
from placesbuild.learn.training.start import starting_model
from placesbuild.learn.units import activation_map, choose_layers, first_filters, unit_responses
from placesbuild.learn.visualize import visualize
from tests.learn.swatches import QUICK, three_colours
from tests.support import encoded, picture


def random_model(name, size, **options):
    return starting_model(replace(QUICK, model=name, size=size, **options), ["$a^$", "b"], 0)


def saved(model, file):
    save_weights(file, model, model.network.state_dict())
    return str(file)


def test_the_map_of_a_pooled_network_is_the_class_activation_map():
    model = random_model("test_resnet", 128)
    pixels = model.preprocessing.pixels(encoded(picture(0)))
    best, _, evidence = activation_map(model, pixels)
    images = Normalise(model.preprocessing)(torch.tensor(pixels).permute(2, 0, 1)[None].float())
    expected = torch.einsum("c,chw->hw", model.network.fc.weight[best], model.network.forward_features(images)[0])
    np.testing.assert_allclose(evidence * 16, expected.detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "size", "side"), [("test_vit", 64, 4), ("test_convnext", 64, 2), ("small-cnn", 28, 3), ("mlp", 8, 8)]
)
def test_every_kind_of_network_can_be_looked_into(tmp_path, name, size, side):
    model = random_model(name, size)
    (tmp_path / "a.jpg").write_bytes(encoded(picture(0)))
    responses = unit_responses(model, choose_layers(model), [FileRef(str(tmp_path / "a.jpg"))] * 2)
    assert responses and all(len(values) == 2 and values.shape[1] >= 24 for values in responses.values())
    evidence = activation_map(model, model.preprocessing.pixels(encoded(picture(0))))[2]
    assert evidence.shape == (side, side) and np.ptp(evidence) > 0
    assert first_filters(model).shape[3] == 3


def test_a_transformers_map_is_how_its_score_follows_each_patch():
    model = random_model("test_vit", 32)
    pixels = model.preprocessing.pixels(encoded(picture(0)))
    best, _, evidence = activation_map(model, pixels)
    images = Normalise(model.preprocessing)(torch.tensor(pixels).permute(2, 0, 1)[None]).double()

    def score(scales):
        with model.network.blocks[-1].norm1.register_forward_hook(lambda _, __, tokens: tokens * scales[:, None]):
            return model.network.double()(images)[0, best].item()

    slopes = [(score(1 + step) - score(1 - step)) / 2e-4 for step in 1e-4 * torch.eye(5, dtype=torch.float64)[1:]]
    np.testing.assert_allclose(evidence.ravel(), slopes, rtol=1e-2)


def test_a_unit_that_detects_red_shows_red_images(tmp_path):
    model = random_model("small-cnn", 28)
    with torch.no_grad():
        model.network.features[0].weight[0] = torch.tensor([1.0, -0.5, -0.5]).view(3, 1, 1)
    weights, data = saved(model, tmp_path / "model.safetensors"), three_colours(tmp_path / "data")
    result = visualize(weights, data, layers=["features.0"], images=30)
    unit = result.models[0].layers["features.0"][0]
    assert (result.images, result.images_in_mean) == (30, 3)
    assert {Path(origin).parent.name for origin in unit.top_images} == {"red"}
    assert unit.mean_image.mean((0, 1)) == pytest.approx([200, 60, 60], abs=15)
    with pytest.raises(UsageError, match="no layer called conv9"):
        visualize(weights, data, layers=["conv9"])


def test_the_command_draws_two_models_side_by_side(tmp_path):
    first = saved(random_model("small-cnn", 28, grey=True), tmp_path / "$grey^$.safetensors")
    second = saved(random_model("mlp", 8), tmp_path / "mlp.safetensors")
    data, out = three_colours(tmp_path / "data", count=1), tmp_path / "out"
    arguments = ["visualize", first, data, "--beside", second, "--units", 2, "--out", out, "--json"]
    result = json.loads(CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout)
    assert [len(view["layers"]) for view in result["models"]] == [3, 1]
    assert (out / "report.html").read_text().count("data:image/png") == 5
