"""Each writing command, killed at random moments or run on a full disk, is finished by the same command."""

import os
import random
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from placesbuild.collect.check import check
from placesbuild.workspace.listing import list_candidates
from placesbuild.workspace.summary import status
from tests.isolation import isolated
from tests.support import cli, command_line, encoded, picture, write_files

_BUILD = """add = ["few"]
[dedupe]
hash_only = true
[screen]
model = "{model}"
teacher = "none"
threshold = 0.1
[train]
recipe = "mlp"
epochs = 40
"""


@pytest.fixture
def commands(tmp_path, serve, tiny):
    """The commands of one job, for a folder to work in."""
    files = {f"{'ab'[seed % 2]}/{seed}.jpg": encoded(picture(seed)) for seed in range(400)}
    write_files(tmp_path / "few", dict(list(files.items())[:60]))
    files |= {f"a/copy{seed}.jpg": encoded(picture(seed, (280, 210))) for seed in range(0, 100, 2)}
    photos = write_files(tmp_path / "photos", files)
    benchmark = write_files(
        tmp_path / "benchmark", {f"x/{seed}.jpg": picture(seed, (300, 225)) for seed in range(350, 400)}
    )
    site = serve({f"/{seed}.jpg": encoded(picture(seed)) for seed in range(400, 500)})
    (tmp_path / "c.txt").write_text("\n".join(site.url + path for path in site.routes))
    (tmp_path / "build.toml").write_text(_BUILD.format(model=tiny))
    return lambda folder: [
        ("add", folder / "pool", photos),
        ("crawl", folder / "pool", "--urls", tmp_path / "c.txt", "--allow-private-hosts"),
        ("dedupe", folder / "pool", "--against", benchmark, "--hash-only"),
        ("screen", folder / "pool", "--model", tiny, "--teacher", "none", "--threshold", 0.3),
        ("split", folder / "pool", folder / "release", "--hash-only", "--resize", 224),
        ("build", tmp_path / "build.toml", "--out", folder / "build"),
    ]


def outcome(folder):
    assert check(folder / "pool").ok and check(folder / "build/workspace").ok
    pools = (list_candidates(folder / name) for name in ("pool", "build/workspace"))
    rows = [row._replace(fetched_at=None) for pool in pools for row in pool]
    assert {row.judge for row in rows} == {"rule", "model"}
    files = [
        *folder.glob("release/**/*.*"),
        *folder.glob("build/release/**/*.*"),
        folder / "build/run/weights.safetensors",
    ]
    return rows, {path.relative_to(folder): path.read_bytes() for path in files}


def test_killed_commands_are_finished_by_the_same_command(commands, tmp_path):
    chance, kills = random.Random(0), 0
    for whole, broken in zip(commands(tmp_path / "whole"), commands(tmp_path / "broken"), strict=True):
        start = time.monotonic()
        cli(*whole)
        seconds = time.monotonic() - start
        # With its features in the cache, as they now are, screening takes about a quarter of the time.
        seconds /= 4 if whole[0] == "screen" else 1
        for share in sorted(chance.uniform(0.15, 0.9) for _ in range(4)):
            with subprocess.Popen(command_line(*broken), start_new_session=True, stdout=subprocess.DEVNULL) as process:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(share * seconds)
                kills += process.poll() is None and not os.killpg(process.pid, signal.SIGKILL)
            for catalogue in (tmp_path / "broken").rglob("catalogue.sqlite"):
                assert status(catalogue.parent).funnel.found <= 550
        cli(*broken)
    assert kills >= 8 and outcome(tmp_path / "broken") == outcome(tmp_path / "whole")
    assert {path.name for path in (tmp_path / "broken").iterdir()} == {"pool", "release", "build"}


@isolated
def test_a_full_disk_gets_one_sentence_and_the_same_command_goes_on(commands, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", disk], check=True)

    def leave_free(kilobytes):
        size = psutil.disk_usage(disk).used + 1024 * kilobytes + 4096
        subprocess.run(["mount", "-o", f"remount,size={size}", disk], check=True)

    # The build's last shortage comes while it trains.
    shortages = [(0, 200, 3000), (40, 900), (40,), (40,), (40, 2000), (0, 700, 1500, 5000)]
    for whole, starved, amounts in zip(commands(tmp_path / "whole"), commands(disk), shortages, strict=True):
        cli(*whole)
        for kilobytes in amounts:
            leave_free(kilobytes)
            message = cli(*starved, expect=1).stderr.strip().splitlines()[-1]
            assert "No space left" in message or "disk is full" in message
            leave_free(0)
            for catalogue in disk.rglob("catalogue.sqlite"):
                assert status(catalogue.parent).funnel.found <= 550
        assert (disk / "build/run/run.json").exists() == (starved[0] == "build")
        leave_free(100_000)
        cli(*starved)
    assert outcome(disk) == outcome(tmp_path / "whole")
