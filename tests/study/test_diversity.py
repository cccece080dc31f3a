import csv
import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from placesbuild.collect.add import add
from placesbuild.collect.crawl import crawl
from placesbuild.collect.settings import CrawlSettings
from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.files import to_json
from placesbuild.imaging.resize import shrink
from placesbuild.learn.extractors import EvenView
from placesbuild.report import contributions as contributions_report
from placesbuild.study.contributions import ALL_ADJECTIVES, NOT_SEARCHED, measure_contributions
from placesbuild.study.diversity import measure_diversity
from tests.study.scenes import scene, write_scenes
from tests.support import cli, cli_json, encoded, write_files


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    root = tmp_path_factory.mktemp("diversity")
    return [
        write_scenes(root / "wide", 0, strength=0.1),
        write_scenes(root / "_wide $2$ & <b>", 100, strength=0.1),
        write_scenes(root / "narrow", 200, strength=0.6),
    ]


def test_a_narrowed_dataset_ranks_last(datasets, tiny, other_tiny):
    result = measure_diversity(datasets, models=[tiny, other_tiny], hash_only=True)
    for judge in result.judges.values():
        assert judge.diversity["narrow"].high < judge.diversity["wide"].low
        assert judge.vendi["narrow"] < judge.vendi["wide"]
        assert sum(one.value for one in judge.diversity.values()) == pytest.approx(2)
        assert sum(one.value for one in judge.density.values()) == pytest.approx(1)
    assert "wide is more diverse than narrow, by every judge." in [finding.text for finding in result.findings]


def test_copies_blanks_and_broken_files_change_nothing(datasets, tiny, tmp_path):
    littered = shutil.copytree(datasets[0], tmp_path / "wide")
    (littered / "red").rename(littered / "Red")
    extras = {f"Red/copy{seed}.jpg": scene(seed, "red", 0.1).resize((100, 100)) for seed in range(6)}
    write_files(littered, extras | {"Red/blank.jpg": Image.new("RGB", (112, 112)), "Red/broken.jpg": b"<html>"})
    clean, found = (
        measure_diversity([datasets[1], one], models=[tiny], hash_only=True) for one in (datasets[0], littered)
    )
    assert to_json(found.judges) == to_json(clean.judges)
    used = found.inputs["wide"]
    assert (used.copies, used.blank, used.unreadable, used.digest) == (6, 1, 1, clean.inputs["wide"].digest)


def test_a_map_merges_and_small_categories_are_named(datasets, tiny, tmp_path):
    other = write_scenes(tmp_path / "other", 300, 3, ("crimson", "maroon", "blue"))
    (tmp_path / "map.csv").write_text("crimson,red\nmaroon,red\n")
    result = measure_diversity([datasets[0], other], models=[tiny], category_map=tmp_path / "map.csv", hash_only=True)
    assert result.images == {"red": {"wide": 12, "other": 6}}
    assert "blue (3 in other)" in result.notes[-1]
    with pytest.raises(PlacesbuildError, match="No shared category has 4 distinct"):
        measure_diversity([datasets[0], other], models=[tiny], hash_only=True)


def test_the_view_is_as_coarse_and_as_grey_as_a_dataset(datasets, tiny, tmp_path):
    small = {f"red/{seed}.jpg": scene(seed, "red").convert("L").resize((64, 64)) for seed in range(400, 406)}
    both = [datasets[0], write_files(tmp_path / "small", small)]
    assert measure_diversity(both, models=[tiny], hash_only=True).view == EvenView(56, grey=True)
    assert measure_diversity(both, models=[tiny], hash_only=True, colour="colour").view == EvenView(56)


@pytest.mark.parametrize("options", [{"pairs": 0}, {"pairs": 1000}, {"per_category": 3}, {"models": []}])
def test_bad_options_are_refused(datasets, tiny, options):
    with pytest.raises(UsageError):
        measure_diversity(datasets, **{"models": [tiny]} | options)


def test_the_command_writes_its_report_and_a_second_run_needs_no_torch(datasets, tiny, tmp_path):
    expected = measure_diversity(datasets, models=[tiny], hash_only=True)
    printed = cli_json("measure-diversity", *datasets, "--model", tiny, "--hash-only", "--out", tmp_path)
    assert printed == json.loads(to_json(expected))
    assert printed["judges"]["tiny.safetensors"]["density_equal_size"]["wide"].keys() == {"value", "low", "high"}
    assert len(list(csv.DictReader((tmp_path / "diversity-by-category.csv").open()))) == 9
    assert r"\_wide \$2\$ \& \textless{}b\textgreater{} &" in (tmp_path / "diversity.tex").read_text()
    assert (tmp_path / "density-diversity.pdf").read_bytes().startswith(b"%PDF")
    page = (tmp_path / "report.html").read_text()
    assert "<b>" not in page
    assert page.count("data:image/jpeg") == 3 * 3 * 4
    program = (
        "import sys; from placesbuild.study import cross_eval, diversity\n"
        "diversity.measure_diversity(sys.argv[2:], models=[sys.argv[1]], hash_only=True)\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, tiny, *datasets], check=True)


def test_the_command_refuses_what_cannot_work(datasets, tiny):
    assert "two or more" in cli("measure-diversity", datasets[0], "--model", tiny, expect=2).stderr
    assert "one workspace" in cli("measure-diversity", *datasets, "--by", "source", expect=2).stderr
    assert "needs --out" in cli("measure-diversity", *datasets, "--judge", "human", expect=2).stderr
    assert "part of the dataset" in cli("measure-diversity", *datasets, "--out", datasets[0] / "new", expect=2).stderr


def test_how_photographs_were_saved_does_not_sway_the_default_judges(data, tmp_path):
    large = [file for file in sorted(data.glob("houses/images/*_bedroom.jpg")) if min(Image.open(file).size) >= 400]
    versions = {
        "original": lambda file: file,
        "small": lambda file: encoded(shrink(file, 128), quality=90),
        "compressed": lambda file: encoded(shrink(file, 256), quality=30),
        "square": lambda file: encoded(shrink(file, 400).resize((224, 224)), quality=75),
    }
    for name, save in versions.items():
        write_files(tmp_path / name, {f"bedroom/{file.name}": save(file.read_bytes()) for file in large[:40]})
    result = measure_diversity([tmp_path / name for name in versions], hash_only=True)
    assert len(result.judges) == 2
    for judge in result.judges.values():
        assert [one.value for one in judge.diversity.values()] == pytest.approx([0.75] * 4, abs=0.03)
    assert {finding.verdict for finding in result.findings} == {"undecided"}


def test_an_adjective_that_brings_other_pictures_adds_diversity(serve, tiny, tmp_path):
    looks = {"room": 0.6, "plain room": 0.6, "cold room": 0}
    files = {
        query: {f"/{n}-{seed}.jpg": encoded(scene(500 + 30 * n + seed, "red", strength)) for seed in range(25)}
        for n, (query, strength) in enumerate(looks.items())
    }
    site = serve({route: body for some in files.values() for route, body in some.items()})
    # The adjective also returns four images that the bare name finds, and earns nothing for them.
    results = {query: list(some) for query, some in files.items()}
    results["cold room"] += results["room"][:4]
    source = site.search_with(results.__getitem__)
    options = {"min_size": 100, "allow_private_hosts": True, "contact": "tests@example.org"}
    crawl(tmp_path / "pool", CrawlSettings(["room"], ["plain", "cold"], [source], **options))

    result = measure_contributions(tmp_path / "pool", by="adjective", models=[tiny])
    assert result.new_images == {"cold": 25, ALL_ADJECTIVES: 50, "plain": 25}
    assert (result.verdict("cold"), result.verdict("plain")) == ("widens", "no clear change")
    assert result.judges["tiny.safetensors"].uncovered["cold"] > 0.9
    assert contributions_report.sections(result, tmp_path)
    assert (tmp_path / "by-adjective.csv").read_text().count("widens") >= 1
    with pytest.raises(PlacesbuildError, match="two sources"):
        measure_contributions(tmp_path / "pool", by="source", models=[tiny])

    add(tmp_path / "pool", write_files(tmp_path / "own", {f"room/{n}.jpg": scene(n, "red", 0.7) for n in range(20)}))
    result = measure_contributions(tmp_path / "pool", by="source", models=[tiny])
    assert result.new_images == {"commons": 75, NOT_SEARCHED: 20}
    assert result.verdict("commons") == "widens"
