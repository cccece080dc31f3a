import pytest
import torch

from placesbuild.learn.models import Model, save_weights
from placesbuild.learn.networks import build_network
from placesbuild.learn.preprocessing import Preprocessing


def write_model(file, seed):
    torch.manual_seed(seed)
    model = Model("mlp", build_network("mlp", 16, 3, 2), Preprocessing(16), ("a", "b"), "mlp")
    save_weights(file, model, model.network.state_dict())
    return str(file)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A weights file whose features are a random projection of the pixels: quick, and enough to tell colours."""
    return write_model(tmp_path_factory.mktemp("models") / "tiny.safetensors", 0)


@pytest.fixture(scope="session")
def other_tiny(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("models") / "other.safetensors", 1)
