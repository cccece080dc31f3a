import pytest

from tests.release.pools import enter, photo


@pytest.fixture
def workspace(tmp_path):
    """Ten images in each of two categories."""
    enter(tmp_path / "pool", "bar", map(photo, range(10)))
    return enter(tmp_path / "pool", "zoo", map(photo, range(10, 20)))
