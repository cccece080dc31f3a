import pytest

from placesbuild.sources import client
from placesbuild.sources.registry import open_source
from placesbuild.sources.source import SourceOptions
from tests.sources.services import KEYS, Clock, Services


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    for name in (*KEYS, "SEARXNG_URL", "SEARXNG_SECONDS_PER_CALL", "PLACESBUILD_CONTACT"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def services(monkeypatch):
    for name in ("FLICKR_API_KEY", "SERPAPI_API_KEY"):
        monkeypatch.setenv(name, KEYS[name])
    with Services() as server:
        yield server
        server.shutdown()


@pytest.fixture
def registered(monkeypatch):
    for name in ("OPENVERSE_CLIENT_ID", "OPENVERSE_CLIENT_SECRET"):
        monkeypatch.setenv(name, KEYS[name])


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(client, "time", clock := Clock())
    return clock


@pytest.fixture
def as_if_public(monkeypatch):
    """The loopback server is given the manners that a public service is."""
    monkeypatch.setattr(client, "is_loopback", lambda host: False)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def source(services, clock):
    return lambda name, **options: open_source(f"{name}={services.url}", SourceOptions(stop=clock, **options))
