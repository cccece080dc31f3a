"""The main job, through the command line, on real photographs and real pretrained weights."""

from statistics import fmean

import pytest

from tests.support import cli, cli_json, listed

MODEL = "resnet18.a1_in1k"


def test_a_crawl_becomes_a_release_that_is_measured_against_two_other_datasets(data, serve, tmp_path):
    files = {f"/{path.parent.name}/{path.name}": path.read_bytes() for path in (data / "web-rooms").glob("*/*")}
    site = serve(files)

    def results(text):
        """Each query brings half of its category, overlapping the one before."""
        adjective, _, category = text.rpartition(" ")
        paths = sorted(path for path in files if path.startswith(f"/{category}/"))
        start = ["", "old", "modern"].index(adjective) * len(paths) // 4
        return paths[start : start + len(paths) // 2 + 1]

    pool, release, run = tmp_path / "pool", tmp_path / "rooms", tmp_path / "run"
    search = ("--categories", "bathroom,bedroom,kitchen,office", "--adjectives", "old,modern")
    funnel = cli_json("crawl", pool, *search, "--source", site.search_with(results), "--allow-private-hosts")
    assert funnel["status"]["funnel"]["fetched"] == len(files) == 345
    assert funnel["status"]["funnel"]["too_small"] == 179

    counts = cli_json("split", pool, release, "--test", "0.3")["counts"]
    kept = [row for row in listed(pool) if row["status"] == "kept"]
    assert len(list(release.glob("*/*/*"))) == sum(counts.values()) == len(kept) > 150
    assert all(min(int(row["width"]), int(row["height"])) >= 200 for row in kept)
    assert cli_json("audit", release, "--fail-on-leaks")["leaks"] == 0

    datasets = (release, data / "houses", data / "house-rooms")
    measured = cli_json("measure-diversity", *datasets, "--model", MODEL, "--out", tmp_path / "diversity")
    judge = measured["judges"][MODEL]
    diversity = {name: estimate["value"] for name, estimate in judge["diversity"].items()}
    assert sum(diversity.values()) == pytest.approx(2)
    assert sum(estimate["value"] for estimate in judge["density"].values()) == pytest.approx(1)
    assert diversity["rooms"] > diversity["houses"]

    matrix = cli_json("cross-eval", *datasets, "--model", MODEL, "--out", tmp_path / "cross")["accuracy"]
    assert [len(row) for row in matrix.values()] == [3, 3, 3]
    assert fmean(cell["value"] for row in matrix.values() for cell in row.values()) > 0.85
    assert all("data:image/png" in (tmp_path / out / "report.html").read_text() for out in ("diversity", "cross"))

    cli("train", release, "--out", run, "--model", MODEL, "--size", 112)
    scores = cli_json("evaluate", run, release)
    assert 0.5 < scores["top1"]["value"] <= scores["top5"]["value"]
    ours = cli_json("cross-eval", *datasets[:2], "--model", run)["accuracy"]
    assert fmean(cell["value"] for row in ours.values() for cell in row.values()) > 0.65
