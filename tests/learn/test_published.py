"""Files written here in the layout of the Places365 checkpoints: torchvision networks under DataParallel."""

import re
from collections import OrderedDict

import pytest
import torch
import torchvision

from placesbuild.errors import PlacesbuildError
from placesbuild.learn.models import LastHiddenLayer, load_model


def write_checkpoint(file, arch, network):
    state = OrderedDict()
    for key, tensor in network.state_dict().items():
        if not key.endswith("num_batches_tracked"):
            key = re.sub(r"(denselayer\d+\.(?:norm|conv))([12])", r"\1.\2", key)
            state[key.replace("features.", "features.module.") if arch == "alexnet" else f"module.{key}"] = tensor
    content = {"epoch": 90, "arch": arch, "state_dict": state, "best_prec1": 53.05}
    torch.save(content, file, _use_new_zipfile_serialization=False)
    return file


@pytest.mark.parametrize(
    ("arch", "width"),
    [("alexnet", 4096), ("resnet18", 512), ("wideresnet18", 512), ("resnet50", 2048), ("densenet161", 2208)],
)
def test_a_checkpoint_gives_torchvisions_outputs(tmp_path, arch, width):
    network = torchvision.models.get_model(arch.removeprefix("wide"), num_classes=365).eval()
    if arch == "wideresnet18":
        network.maxpool = torch.nn.Identity()
    file = write_checkpoint(tmp_path / "places365.pth.tar", arch, network)
    model = load_model(file)
    file.unlink()
    images = torch.rand((1, 3, 224, 224) if arch == "alexnet" else (1, 3, 64, 64))
    with torch.no_grad():
        torch.testing.assert_close(model.network(images), network(images), rtol=1e-3, atol=1e-3)
        assert LastHiddenLayer(model)(images).shape == (1, width)
    assert (model.classes[8], model.classes[364]) == ("apartment_building/outdoor", "zen_garden")


def test_only_weights_are_loaded(tmp_path):
    torch.save(torch.nn.Linear(2, 2), tmp_path / "whole.pth.tar")
    torch.save({"state_dict": torch.nn.Linear(2, 2).state_dict()}, tmp_path / "other.pth")
    (tmp_path / "page.pth").write_text("<html>Not found</html>")
    for name, message in (("whole.pth.tar", "never run"), ("page.pth", "damaged"), ("other.pth", "neither a run")):
        with pytest.raises(PlacesbuildError, match=message):
            load_model(tmp_path / name)
