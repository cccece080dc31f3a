import os
import shutil

import pytest

from placesbuild.collect.add import add
from tests.support import picture, write_files


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """Two categories of 40 different pictures, and one picture that is too small."""
    folder = tmp_path_factory.mktemp("drawn")
    files = {
        f"{name}/{n}.jpg": picture(100 * k + n) for k, name in enumerate(("bedroom", "kitchen")) for n in range(40)
    }
    add(folder / "pool", write_files(folder / "source", files | {"kitchen/tiny.jpg": picture(999, (120, 90))}))
    return folder / "pool"


@pytest.fixture
def pool(drawn, tmp_path):
    return shutil.copytree(drawn, tmp_path / "pool")


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    opened, errors = browser.new_page(), []
    opened.on("pageerror", lambda error: errors.append(error))
    yield opened
    opened.close()
    assert not errors
