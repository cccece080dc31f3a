import os
import subprocess
import sys
import zipfile

import pytest

from placesbuild import manifests
from placesbuild.building.build import build
from placesbuild.building.manifest import load_manifest
from placesbuild.collect.vocabulary import load_adjectives, load_categories
from placesbuild.errors import PlacesbuildError
from placesbuild.learn.recipes import load_recipe
from placesbuild.release.plan import open_request
from tests.support import REPOSITORY, cli_json, picture, write_files

LIGHT = 'add = ["photos"]\nskip = ["screen", "train"]\n[dedupe]\nhash_only = true\n'


def ran(result):
    return [name for name, stage in result.stages.items() if stage.ran]


def test_the_demo_runs_from_a_wheel_and_is_up_to_date_the_second_time(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=REPOSITORY, check=True
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    installed = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    where = "from placesbuild import manifests; print(manifests.ROOT)"
    assert subprocess.check_output([sys.executable, "-c", where], text=True, **installed).startswith(str(tmp_path))

    first = cli_json("demo", **installed)
    assert list(first["stages"]) == ["crawl", "dedupe", "screen", "split", "diversity", "cross_eval", "train"]
    funnel = first["status"]["funnel"]
    assert (funnel["found"], funnel["fetched"], funnel["too_small"]) == (208, 199, 10)
    assert 17 <= funnel["copies"] <= 19  # It plants 19.
    page = (tmp_path / "demo" / "report.html").read_text()
    assert "synthetic" in page and page.count("data:image/jpeg") >= 24 and page.count("data:image/png") >= 4
    assert 'src="http' not in page

    assert not any(stage["ran"] for stage in cli_json("demo", **installed)["stages"].values())
    assert (tmp_path / "demo" / "report.html").read_text() == page


def test_only_what_a_change_touches_runs_again(tmp_path):
    write_files(tmp_path, {f"photos/{'ab'[seed % 2]}/{seed}.jpg": picture(seed) for seed in range(20)})
    manifest = write_files(tmp_path, {"mine.toml": LIGHT.encode()}) / "mine.toml"
    measures = ["diversity", "cross_eval"]
    assert ran(build(manifest)) == ["add", "dedupe", "split", *measures]
    assert ran(build(manifest)) == []
    manifest.write_text(f"{LIGHT}[split]\nresize = 128\n")
    assert ran(build(manifest)) == ["split", *measures]
    write_files(tmp_path, {"photos/a/new.jpg": picture(99)})
    result = build(manifest)
    assert ran(result) == ["add", "dedupe", "split", *measures] and result.status.funnel.kept == 21
    (result.out / "release").rename(tmp_path / "taken away")
    assert ran(build(manifest)) == ["split"]
    assert result.out == tmp_path / "mine-build"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('add = ["photos"]\n[split]\nvall = 3', "split.vall: unknown key"),
        ('add = ["photos"]\n[split]\npreset = "places206"', "places206"),
        ('add = ["photos"]\n[train]\nrecipe = "nope"', "nope"),
        ('add = ["photos"]\ncompare_with = ["nowhere"]', "nowhere does not exist"),
        ('add = ["photos"]\nskip = ["split"]', "skip"),
        ('add = ["photos"]\nout = "photos"', "holds other files"),
        ('title = "empty"', "brings no images"),
        ("add = [photos]", "not valid TOML"),
    ],
)
def test_a_faulty_manifest_is_refused_before_any_work(tmp_path, text, message):
    write_files(tmp_path, {"photos/a/0.jpg": picture(0), "mine.toml": text.encode()})
    with pytest.raises(PlacesbuildError, match=message):
        build(tmp_path / "mine.toml")
    assert len(list(tmp_path.rglob("*"))) == 4


@pytest.mark.parametrize("name", ["small", "places205", "folders"])
def test_the_built_in_manifests_name_things_that_exist(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    manifest = load_manifest(name)
    assert name in manifests.bundled("builds", ".toml") and manifest.out.startswith(str(tmp_path))
    assert open_request(manifest.split) and load_recipe(manifest.train.recipe)
    if manifest.crawl:
        assert load_categories(manifest.crawl.categories) and load_adjectives(manifest.crawl.adjectives)
