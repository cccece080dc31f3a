import os

import pytest

from tests.site import Site
from tests.support import DATA

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """One cache for the whole run, so that no photograph is embedded twice, and never the user's own."""
    base = tmp_path_factory.getbasetemp()
    run = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["PLACESBUILD_CACHE"] = os.environ.get("PLACESBUILD_TEST_CACHE", str(run / "cache"))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PLACESBUILD_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip(f"the real photographs are not at {DATA}; PLACESBUILD_TEST_DATA names another folder")
    return DATA


@pytest.fixture
def serve():
    """Start loopback sites, which stop when the test ends."""
    sites = []

    def start(*arguments, **options):
        sites.append(Site(*arguments, **options))
        return sites[-1]

    yield start
    for site in sites:
        site.close()


def write_model(file, seed):
    # Imported here, since some tests check that torch has not been.
    import torch

    from placesbuild.learn.models import Model, save_weights
    from placesbuild.learn.networks import build_network
    from placesbuild.learn.preprocessing import Preprocessing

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
