import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.formats.readers import open_dataset
from placesbuild.release.rule import Rule, rule_for
from placesbuild.release.settings import SplitSettings
from placesbuild.workspace.answers import create_batch, record_choices
from placesbuild.workspace.catalogue import open_workspace
from placesbuild.workspace.questions import sample_questions
from tests.release.pools import enter, index, name_of, photo, release, splits, tree
from tests.support import cli, cli_json, write_files


def seeds_in(out, split):
    placed = splits(out)
    return [seed for seed in range(10) if placed.get(name_of(photo(seed))) == split]


def test_presets_carry_the_papers_rules_and_scale():
    assert rule_for(SplitSettings(preset="places205")) == Rule(100, 200, 5000, 15000)
    assert rule_for(SplitSettings(preset="Places365")) == Rule(100, 900, 3068, 5000)
    assert rule_for(SplitSettings(preset="places88", scale=0.001, test=7)) == Rule(1, 7, 1, shared=True)


@pytest.mark.parametrize(
    "settings",
    [{"val": 1.5}, {"test": -1}, {"val": 0.5, "test": 0.5}, {"scale": 0.1}, {"preset": "x"}, {"fit": "crop"}],
)
def test_impossible_settings_are_refused_before_the_workspace_is_opened(tmp_path, settings):
    with pytest.raises(UsageError):
        release(tmp_path / "absent", tmp_path / "out", **settings)


def test_short_categories_are_listed_and_none_means_no_release(workspace, tmp_path):
    with pytest.raises(PlacesbuildError, match="bar lacks 5,290, zoo lacks 5,290"):
        release(workspace, tmp_path / "out", preset="places205")
    assert [entry.name for entry in tmp_path.iterdir()] == ["pool"]
    enter(workspace, "gym", [photo(20), photo(21)])
    result = release(workspace, tmp_path / "out", preset="places205", scale=0.0004)
    assert result.lacking == {"gym": 2}
    assert result.counts == {"train": 12, "val": 2, "test": 2}
    assert not list((tmp_path / "out").glob("*/gym"))


def test_a_larger_copy_takes_the_place_of_a_released_image(workspace, tmp_path):
    release(workspace, tmp_path / "first")
    (tested,), (trained, *_) = seeds_in(tmp_path / "first", "test"), seeds_in(tmp_path / "first", "train")
    larger = {seed: photo(seed, (96, 72)) for seed in (tested, trained)}
    for seed, data in larger.items():
        enter(workspace, "zoo", [data], copies_of=[photo(seed)], judge="person")
    enter(workspace, "bar", map(photo, range(20, 40)))
    release(workspace, tmp_path / "second", seed=5)
    before, after = splits(tmp_path / "first"), splits(tmp_path / "second")
    assert [after[name_of(data)] for data in larger.values()] == ["test", "train"]
    assert all(after.get(name, split) == split for name, split in before.items())
    assert len(before.keys() - after.keys()) == 2


@pytest.mark.parametrize("size", [(24, 18), (96, 72)])
def test_training_gives_way_when_a_new_image_links_it_to_test(workspace, tmp_path, size):
    release(workspace, tmp_path / "out")
    (tested,), (trained, *_) = seeds_in(tmp_path / "out", "test"), seeds_in(tmp_path / "out", "train")
    link = photo(99, size)
    enter(workspace, "bar", [link], copies_of=[photo(tested), photo(trained)])
    release(workspace, tmp_path / "out")
    after = splits(tmp_path / "out")
    group = {data: after[name_of(data)] for data in (link, photo(tested), photo(trained)) if name_of(data) in after}
    assert group == {link if size[0] > 48 else photo(tested): "test"}


def test_a_smaller_fraction_keeps_the_test_set_and_a_smaller_count_trims_it(workspace, tmp_path, caplog):
    release(workspace, tmp_path / "out", test=0.4)
    assert release(workspace, tmp_path / "out").counts["test"] == 8
    assert "off its fraction in bar, zoo" in caplog.text
    result = release(workspace, tmp_path / "out", test=1)
    assert (result.counts, result.left_out) == ({"train": 10, "val": 2, "test": 2}, {"its split is full": 6})


def test_a_rule_that_earlier_releases_forbid_needs_reassign(workspace, tmp_path):
    release(workspace, tmp_path / "out")
    with pytest.raises(PlacesbuildError, match="--reassign"):
        release(workspace, tmp_path / "out", test=4)
    assert release(workspace, tmp_path / "out", test=4, reassign=True).counts["test"] == 8
    assert release(workspace, tmp_path / "out", test=4).counts["test"] == 8


def test_the_card_counts_who_verified_each_split(workspace, tmp_path):
    enter(workspace, "bar", [photo(20)], judge="person")
    enter(workspace, "bar", [photo(21), photo(22)], judge="model")
    release(workspace, tmp_path / "out")
    card = (tmp_path / "out/README.md").read_text()
    assert "| train | 19 | 0 | 1 | 18 |\n| val | 2 | 0 | 1 | 1 |\n| test | 2 | 1 | 0 | 1 |" in card
    assert "| 23 | 23 | 0 | 0 | 0 | 23 |" in card


def test_the_card_gives_the_precision_of_a_reviewed_sample(workspace, tmp_path):
    with open_workspace(workspace, "write") as opened:
        batch = create_batch(opened, "reviewer", "sample", "", sample_questions(opened, None, 12))
        record_choices(opened, batch, [(position, "yes") for position in range(12)])
    release(workspace, tmp_path / "out")
    assert "a random sample of 12, by which 100.0% (" in (tmp_path / "out/README.md").read_text()


def test_outstanding_duplicate_work_runs_first(tmp_path):
    workspace = enter(tmp_path / "pool", "bar", [*(photo(n, (320, 240)) for n in range(4)), photo(0, (300, 225))])
    with open_workspace(workspace, "write") as opened:
        opened.remember("searched:hashes", 0)
    assert release(workspace, tmp_path / "out").funnel.copies == 1
    assert len(index(tmp_path / "out")) == 4


@pytest.mark.parametrize("name", ["thesis.tex", "release.json", ".git/HEAD", "train/bar/0123456789abcdef.jpg"])
def test_a_folder_that_is_not_ours_is_left_alone(workspace, tmp_path, name):
    out = write_files(tmp_path / "out", {name: b"{}"})
    with pytest.raises(PlacesbuildError, match="not a release"):
        release(workspace, out)
    assert tree(out) == {name: b"{}"}


def test_a_release_is_replaced_unless_it_holds_other_files_or_is_newer(workspace, tmp_path):
    out = tmp_path / "out"
    release(workspace, out, format="hdf5")
    release(workspace, out)
    assert not list(out.glob("*.h5"))
    write_files(out, {"train/bar/mine.jpg": b"x"})
    with pytest.raises(PlacesbuildError, match=r"train/bar/mine\.jpg is not part of it"):
        release(workspace, out)
    record = json.loads((out / "release.json").read_text())
    (out / "release.json").write_text(json.dumps(record | {"placesbuild_release": 2}))
    for action in (partial(release, workspace), open_dataset):
        with pytest.raises(PlacesbuildError, match="newer placesbuild"):
            action(out)


def test_a_failed_release_leaves_the_old_one_and_no_assignments(workspace, tmp_path):
    release(workspace, tmp_path / "out")
    before = tree(tmp_path / "out")
    stored = max((workspace / "images").glob("*/*"))
    whole = stored.read_bytes()
    stored.write_bytes(whole[:-9])
    with pytest.raises(PlacesbuildError, match="its bytes have changed"):
        release(workspace, tmp_path / "out", reassign=True, seed=1)
    assert tree(tmp_path / "out") == before
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["out", "pool"]
    stored.write_bytes(whole)
    release(workspace, tmp_path / "out")
    assert tree(tmp_path / "out") == before


def test_edits_to_a_release_are_read_back_and_never_reach_the_workspace(workspace, tmp_path):
    release(workspace, tmp_path / "out")
    before = tree(workspace / "images")
    moved, *others = sorted((tmp_path / "out/train/bar").iterdir())
    moved.rename(tmp_path / "out/train/zoo" / moved.name)
    for file in others:
        file.write_bytes(b"edited")
    assert tree(workspace / "images") == before
    assert sum(sample.category == "zoo" for sample in open_dataset(tmp_path / "out").samples()) == 11


def test_added_files_stay_out_of_a_url_list_and_their_folders_out_of_every_release(workspace, tmp_path):
    enter(workspace, "bar", [photo(0), photo(20)], site=None)
    assert release(workspace, tmp_path / "urls", format="urls").left_out == {"no URL": 1}
    assert all(row["url"].startswith("https://") for row in index(tmp_path / "urls"))
    release(workspace, tmp_path / "out")
    assert not any(b"private" in content for content in tree(tmp_path / "out").values())
    with pytest.raises(PlacesbuildError, match="have no URL"):
        release(enter(tmp_path / "added", "bar", [photo(0)], site=None), tmp_path / "none", format="urls")


def test_crawling_the_url_list_rebuilds_the_release(tmp_path):
    site = write_files(tmp_path / "site", {f"{name_of(data)}.jpg": data for data in map(photo, range(12))})
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        for category, seeds in (("church/indoor", range(6)), ("-1", range(6, 12))):
            enter(tmp_path / "pool", category, map(photo, seeds), site=f"http://127.0.0.1:{server.server_port}")
        original = release(tmp_path / "pool", tmp_path / "list", format="urls", seed=3, test=2)
        urls = tmp_path / "list/urls.csv"
        cli("crawl", tmp_path / "again", "--urls", urls, "--allow-private-hosts", "--min-size", 0)
        server.shutdown()
    assert release(tmp_path / "again", tmp_path / "rebuilt", like=str(urls)).digest == original.digest
    release(tmp_path / "again", tmp_path / "other", reassign=True, seed=4)
    with pytest.raises(PlacesbuildError, match="would move"):
        release(tmp_path / "again", tmp_path / "rebuilt", like=str(tmp_path / "list"))


def test_the_command_keeps_the_categories_common_with_several_datasets(workspace, tmp_path):
    write_files(tmp_path, {f"{name}/1.jpg": b"x" for name in ("one/Bar", "one/zoo", "two/pub", "two/zoos")})
    (tmp_path / "map.csv").write_text("pub,bar\n")
    command = ["split", workspace, tmp_path / "out", "--common-with", tmp_path / "one", tmp_path / "two"]
    options = ["--map", tmp_path / "map.csv", "--hash-only", "--val", "20%", "--test", "3"]
    assert "'zoo' (the workspace) and 'zoos' (two)" in cli(*command, *options, "--dry-run").stdout
    assert not (tmp_path / "out").exists()
    assert cli_json(*command, *options)["categories"] == {"bar": {"train": 5, "val": 2, "test": 3}}
    assert "a count such as 100" in cli(*command, "--val", "many", expect=2).stderr
