"""Each writing command, killed at random moments or run on a full disk, is finished by the same command."""

import os
import random
import signal
import subprocess
import time

import psutil
import pytest

from placesbuild.collect.check import check
from placesbuild.workspace.listing import list_candidates
from placesbuild.workspace.summary import status
from tests.isolation import isolated
from tests.support import cli, command_line, encoded, picture, write_files


@pytest.fixture
def commands(tmp_path, serve):
    """The commands of one job, for a folder to work in."""
    files = {f"{'ab'[seed % 2]}/{seed}.jpg": encoded(picture(seed)) for seed in range(400)}
    files |= {f"a/copy{seed}.jpg": encoded(picture(seed, (280, 210))) for seed in range(0, 100, 2)}
    photos = write_files(tmp_path / "photos", files)
    benchmark = write_files(
        tmp_path / "benchmark", {f"x/{seed}.jpg": picture(seed, (300, 225)) for seed in range(350, 400)}
    )
    site = serve({f"/{seed}.jpg": encoded(picture(seed)) for seed in range(400, 500)})
    (tmp_path / "c.txt").write_text("\n".join(site.url + path for path in site.routes))
    return lambda folder: [
        ("add", folder / "pool", photos),
        ("crawl", folder / "pool", "--urls", tmp_path / "c.txt", "--allow-private-hosts"),
        ("dedupe", folder / "pool", "--against", benchmark, "--hash-only"),
        ("split", folder / "pool", folder / "release", "--hash-only", "--resize", 224),
    ]


def outcome(folder):
    assert check(folder / "pool").ok
    rows = [row._replace(fetched_at=None) for row in list_candidates(folder / "pool")]
    return rows, {path.relative_to(folder): path.read_bytes() for path in (folder / "release").rglob("*.*")}


def test_killed_commands_are_finished_by_the_same_command(commands, tmp_path):
    chance, kills = random.Random(0), 0
    for whole, broken in zip(commands(tmp_path / "whole"), commands(tmp_path / "broken"), strict=True):
        start = time.monotonic()
        cli(*whole)
        seconds = time.monotonic() - start
        for share in sorted(chance.uniform(0.15, 0.9) for _ in range(4)):
            with subprocess.Popen(command_line(*broken), start_new_session=True, stdout=subprocess.DEVNULL) as process:
                time.sleep(share * seconds)
                kills += process.poll() is None and not os.killpg(process.pid, signal.SIGKILL)
            if (tmp_path / "broken/pool/catalogue.sqlite").exists():
                assert status(tmp_path / "broken/pool").funnel.found <= 550
        cli(*broken)
    assert kills >= 4 and outcome(tmp_path / "broken") == outcome(tmp_path / "whole")
    assert {path.name for path in (tmp_path / "broken").iterdir()} == {"pool", "release"}


@isolated
def test_a_full_disk_gets_one_sentence_and_the_same_command_goes_on(commands, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", disk], check=True)

    def leave_free(kilobytes):
        size = psutil.disk_usage(disk).used + 1024 * kilobytes + 4096
        subprocess.run(["mount", "-o", f"remount,size={size}", disk], check=True)

    shortages = [(0, 200, 3000), (40, 900), (40,), (40, 2000)]
    for whole, starved, amounts in zip(commands(tmp_path / "whole"), commands(disk), shortages, strict=True):
        cli(*whole)
        for kilobytes in amounts:
            leave_free(kilobytes)
            message = cli(*starved, expect=1).stderr.strip().splitlines()[-1]
            assert "No space left" in message or "disk is full" in message
            if (disk / "pool/catalogue.sqlite").exists():
                leave_free(0)
                assert status(disk / "pool").funnel.found <= 550
        leave_free(100_000)
        cli(*starved)
    assert outcome(disk) == outcome(tmp_path / "whole")
