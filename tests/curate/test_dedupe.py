import csv
import random
import shutil
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageOps

from benchmarks.edits import EDITS
from placesbuild.collect.add import add
from placesbuild.curate import finder
from placesbuild.curate.alignment import Plate
from placesbuild.curate.confirmation import score
from placesbuild.curate.dedupe import dedupe
from placesbuild.errors import PlacesbuildError
from placesbuild.learn.copy_features import CopyFeatures
from placesbuild.study.audit import audit
from placesbuild.workspace.listing import list_candidates
from tests.support import cli, cli_json, encoded, picture, write_files


def rows(workspace):
    return {Path(row.origin).stem: row for row in list_candidates(workspace)}


def kept(workspace):
    return {name for name, row in rows(workspace).items() if row.status == "kept"}


def add_pictures(tmp_path, batch, pictures):
    write_files(tmp_path / batch, {f"scene/{name}.jpg": image for name, image in pictures.items()})
    return add(tmp_path / "pool", tmp_path / batch, min_size=64)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_the_largest_copy_is_kept_whatever_the_order(tmp_path, order):
    for step in order:
        add_pictures(tmp_path, f"batch{step}", {f"size{step}": picture(0, (320 + 100 * step, 240 + 75 * step))})
    assert kept(tmp_path / "pool") == {"size2"}
    assert len({row.group for row in rows(tmp_path / "pool").values()}) == 1


def test_a_chain_of_likenesses_is_one_group_and_keeps_both_ends(tmp_path):
    wide = Image.new("RGB", (640, 240))
    wide.paste(picture(1), (0, 0))
    wide.paste(picture(2), (320, 0))
    windows = {f"at{left}": wide.crop((left, 0, left + 400, 240)) for left in range(0, 241, 40)}
    add_pictures(tmp_path, "photos", windows | {"at0": windows["at0"].resize((800, 480))})
    dedupe(tmp_path / "pool")
    found = rows(tmp_path / "pool")
    assert len({row.group for row in found.values()}) == 1
    assert found["at240"].copy_of != found["at0"].sha256 and 2 <= len(kept(tmp_path / "pool")) <= 4


def test_a_crowd_of_copies_takes_linearly_many_comparisons(tmp_path, monkeypatch):
    compared, confirm = [], finder.confirm
    monkeypatch.setattr(finder, "confirm", lambda pool, pairs: (compared.append(len(pairs)), confirm(pool, pairs))[1])
    copies = {f"{n}": encoded(picture(0, (120 + n % 50, 90)), quality=60 + n // 50) for n in range(300)}
    result = add_pictures(tmp_path, "photos", copies | {f"same{n}": copies["0"] for n in range(1000)})
    assert (result.status.funnel.kept, result.status.funnel.copies) == (1, 1299)
    assert sum(compared) < 6 * 300


def test_a_shared_frame_and_watermark_join_no_photographs(data, tmp_path):
    framed = {}
    for path in sorted((data / "oliva" / "coast").iterdir()):
        image = ImageOps.expand(Image.open(path).convert("RGB"), 90, "white")
        draw = ImageDraw.Draw(image)
        draw.rectangle((0, 380, 436, 436), "navy")
        draw.text((218, 218), "STOCK", "white", font_size=64, anchor="mm")
        framed[path.stem] = image
    add_pictures(tmp_path, "photos", framed)
    plain = audit(
        [
            write_files(
                tmp_path / "plain", {f"coast/{p.name}": p.read_bytes() for p in (data / "oliva" / "coast").iterdir()}
            )
        ]
    )
    assert dedupe(tmp_path / "pool").status.funnel.copies <= plain.datasets["plain"].copies


def test_edited_copies_of_real_photographs_are_found_and_no_others(data, tmp_path):
    chance = random.Random(1)
    originals = sorted((data / "places365" / "val_256").iterdir())[: 6 * len(EDITS)]
    files = {f"{number}": path.read_bytes() for number, path in enumerate(originals)}
    for number, (path, edit) in enumerate(zip(originals, list(EDITS.values()) * 6, strict=True)):
        files[f"{number}-edited"] = edit(Image.open(path).convert("RGB"), chance)
    add_pictures(tmp_path, "photos", files)
    dedupe(tmp_path / "pool")
    group = {name: row.group for name, row in rows(tmp_path / "pool").items()}
    assert len({group[f"{number}"] for number in range(len(originals))}) == len(originals)
    assert sum(group[f"{number}"] != group[f"{number}-edited"] for number in range(len(originals))) <= 2


def test_two_shots_of_one_kitchen_are_two_photographs(data):
    shots = [Plate((data / f"scene15/train/Kitchen/image_00{number}.jpg").read_bytes()) for number in (13, 15)]
    assert 0.5 < score(*shots, 1.0) < finder.COPY_SCORE


def test_only_new_images_are_embedded_even_without_the_cache(tmp_path, monkeypatch, empty_cache):
    embedded, extract = [], CopyFeatures.extract

    def counted(extractor, refs):
        embedded.append(len(refs := list(refs)))
        return extract(extractor, refs)

    monkeypatch.setattr(CopyFeatures, "extract", counted)
    add_pictures(tmp_path, "first", {f"{seed}": picture(seed) for seed in range(20)})
    assert dedupe(tmp_path / "pool").dropped == 0
    shutil.rmtree(tmp_path / "cache")
    add_pictures(tmp_path, "second", {"mirrored": ImageOps.mirror(picture(3, (300, 225))), "new": picture(50)})
    assert [dedupe(tmp_path / "pool").dropped for _ in range(2)] == [1, 0]
    assert embedded == [20, 2] and rows(tmp_path / "pool")["mirrored"].reason == "copy"


@pytest.mark.parametrize("others", [0, 1, 5])
def test_a_copy_is_found_in_a_tiny_pool(tmp_path, others):
    pictures = {"whole": picture(0), "cropped": picture(0).crop((30, 20, 300, 220))}
    add_pictures(tmp_path, "photos", pictures | {f"{seed}": picture(seed + 1) for seed in range(others)})
    assert dedupe(tmp_path / "pool").dropped == 1 and "whole" in kept(tmp_path / "pool")


def test_a_benchmark_stays_out_of_the_pool_until_it_is_forgotten(tmp_path):
    benchmark = write_files(tmp_path / "sun", {f"x/{seed}.jpg": picture(seed) for seed in range(4)})
    add_pictures(tmp_path, "first", {"same": picture(0), "larger": picture(1, (640, 480)), "own": picture(10)})
    result = cli_json("dedupe", tmp_path / "pool", "--against", benchmark, "--hash-only")
    assert result["status"]["reasons"]["duplicate"] == {"also in sun": 2}
    add_pictures(tmp_path, "second", {"turned": picture(2).rotate(90, expand=True), "own too": picture(11)})
    dedupe(tmp_path / "pool")
    assert kept(tmp_path / "pool") == {"own", "own too"}
    shutil.rmtree(benchmark)
    add_pictures(tmp_path, "third", {"late": picture(12)})
    with pytest.raises(PlacesbuildError, match="--forget-against"):
        dedupe(tmp_path / "pool")
    assert dedupe(tmp_path / "pool", forget_against=True).status.funnel.kept == 6


def test_the_photographs_that_oliva_shares_with_scene15_are_all_found(data):
    result = audit([data / "oliva", data / "scene15"])
    groups = [{file.origin for file in group.files} for group in result.groups]
    known = [line.split() for line in (data / "oliva-in-scene15.tsv").read_text().splitlines()]
    assert len(known) == 75
    for pair in known:
        assert any({str((data / name).resolve()) for name in pair} <= group for group in groups), pair
    assert 74 <= result.shared["oliva"]["scene15"] <= 78


def test_audit_reports_every_kind_of_fault_and_can_fail_on_leaks(tmp_path):
    mine = write_files(
        tmp_path / "mine",
        {
            "train/a/leak.jpg": picture(0),
            "test/a/leak.jpg": picture(0, (300, 225)),
            "train/a/conflict.jpg": picture(1),
            "train/<b>/conflict.jpg": picture(1),
            "train/a/shared.jpg": picture(2),
            "train/a/small.jpg": picture(3, (100, 100)),
            "train/a/blank.jpg": Image.new("RGB", (300, 300)),
            "test/a/blank.jpg": Image.new("RGB", (300, 300)),
            "test/<b>/broken.jpg": b"no",
        },
    )
    theirs = write_files(tmp_path / "theirs", {"c/shared.png": encoded(picture(2), "PNG"), "c/own.jpg": picture(4)})
    result = cli_json("audit", mine, theirs, "--hash-only", "--out", tmp_path / "out")
    counts = {"files": 9, "unreadable": 1, "small": 1, "blank": 2, "copies": 2, "conflicts": 1, "split_leaks": 1}
    assert (result["datasets"]["mine"], result["shared"]["mine"], result["leaks"]) == (counts, {"theirs": 1}, 2)
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.count("data:image/jpeg") == 6 and "<b>" not in page
    assert len(list(csv.DictReader((tmp_path / "out" / "copies.csv").open()))) == 6
    cli("audit", mine, "--hash-only", "--fail-on-leaks", expect=1)
    cli("audit", theirs, "--hash-only", "--fail-on-leaks")
