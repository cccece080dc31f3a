"""The Commons source against a real MediaWiki that holds real photographs."""

import os
import shutil

import pytest
from PIL import Image

from placesbuild.sources.registry import open_source
from placesbuild.sources.source import SourceOptions
from tests.sources import mediawiki
from tests.sources.services import every_hit
from tests.support import cli, listed


@pytest.fixture
def wiki(tmp_path, data):
    if not mediawiki.is_installed() and not os.environ.get("CI"):
        pytest.skip("needs Debian's mediawiki, php-cli, php-gd and php-sqlite3")
    uploads = tmp_path / "uploads"
    uploads.mkdir()
    kitchens, bedrooms = (sorted((data / "house-rooms" / room).iterdir()) for room in ("Kitchen", "Bedroom"))
    for number, photograph in enumerate(kitchens[:5]):
        shutil.copy(photograph, uploads / f"{'Sunny k' if number < 2 else 'K'}itchen {number}.jpg")
    shutil.copy(kitchens[5], uploads / "IMG 0005.jpg")
    (uploads / "IMG 0005.txt").write_text("A kitchen that only its description names.")
    shutil.copy(bedrooms[0], uploads / "Bedroom, café & 침실.jpg")
    Image.open(bedrooms[1]).resize((1400, 1000)).save(uploads / "Bedroom large.jpg")
    Image.open(bedrooms[2]).resize((150, 150)).save(uploads / "Bedroom small.png")
    Image.open(bedrooms[0]).save(uploads / "Bedroom copy.png")
    (tmp_path / "wiki").mkdir()
    with mediawiki.serving(tmp_path / "wiki", uploads) as url:
        yield url


def test_a_real_wiki_is_searched_and_crawled(wiki, tmp_path):
    """One test, so that the wiki is installed once however the tests are shared out."""
    source = open_source(f"commons={wiki}/api.php", SourceOptions())
    source.page_size = 2
    titles = [hit.credit.title for hit in every_hit(source, "kitchen")]
    assert sorted(titles) == [
        *("IMG 0005.jpg", "Kitchen 2.jpg", "Kitchen 3.jpg", "Kitchen 4.jpg"),
        *("Sunny kitchen 0.jpg", "Sunny kitchen 1.jpg"),
    ]
    assert len(every_hit(source, "sunny kitchen")) == 2
    assert [hit.credit.title for hit in every_hit(source, "café")] == ["Bedroom, café & 침실.jpg"]
    assert every_hit(source, "volcano") == []

    cli(
        *("crawl", tmp_path / "workspace", "--categories", "kitchen,bedroom", "--adjectives", "sunny,old"),
        *("--source", f"commons={wiki}", "--contact", "me@example.org", "--allow-private-hosts"),
    )
    rows = listed(tmp_path / "workspace")
    outcomes = sorted((row["category"], row["status"]) for row in rows)
    bedrooms = [("bedroom", status) for status in ("duplicate", "kept", "kept", "rejected")]
    assert outcomes == bedrooms + [("kitchen", "kept")] * 6
    assert [row["width"] for row in rows if "large" in row["origin"]] == ["960"]
    assert all(row["page"].startswith(f"{wiki}/index.php") for row in rows)
