"""A real two-node Ray cluster on loopback gives what one machine gives."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from PIL import ImageOps

import placesbuild
from placesbuild.learn import copy_features
from tests.isolation import isolated
from tests.support import cli, encoded, picture, write_files


@pytest.fixture
def downloaded_model():
    if "PLACESBUILD_TEST_ISOLATED" not in os.environ:
        from placesbuild.learn.copy_network import download_weights

        download_weights(copy_features.MODEL)


@contextmanager
def two_nodes(monkeypatch):
    with tempfile.TemporaryDirectory(prefix="ray") as home:
        # Even with usage statistics off, Ray asks cloud metadata services where it is, unless this file tells it.
        write_files(Path(home), {"ray_bootstrap_config.yaml": b"provider: {type: local}\n"})
        settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_TMPDIR": home}
        settings |= {"HOME": home, "HF_HOME": os.environ.get("HF_HOME", os.path.expanduser("~/.cache/huggingface"))}
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        from ray.cluster_utils import Cluster

        node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 10**8}
        cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
        try:
            cluster.add_node(**node)
            yield cluster.address
        finally:
            cluster.shutdown()


def kill_when(condition, title, killed):
    """Kill one of our cluster's workers, by the title that Ray gives a busy one."""

    def watch():
        while not killed.get(title):
            for process in psutil.Process().children(recursive=True) if condition() else ():
                try:
                    if process.cmdline()[0].startswith(title):
                        process.kill()
                        killed[title] = True
                        return
                except (psutil.Error, IndexError):
                    continue
            time.sleep(0.01)

    threading.Thread(target=watch, daemon=True).start()


@isolated
def test_a_cluster_gives_the_local_result_even_when_workers_are_killed(downloaded_model, serve, tmp_path, monkeypatch):
    at_once, peaks = set(), []

    def slowly(data):
        def answer(request):
            at_once.add(request.route)
            peaks.append(len(at_once))
            time.sleep(0.02)
            at_once.discard(request.route)
            request.reply(200, data)

        return answer

    first = serve({f"/{seed}.jpg": slowly(encoded(picture(seed))) for seed in range(150)})
    second = serve({f"/{seed}.jpg": encoded(ImageOps.mirror(picture(seed, (300, 225)))) for seed in range(140, 200)})
    urls = [site.url + path for site in (first, second) for path in (*site.routes, "/gone.jpg")]
    write_files(tmp_path, {f"own/b/{seed}.jpg": picture(seed) for seed in range(200, 600)})
    (tmp_path / "a.txt").write_text("\n".join(urls))
    settings = placesbuild.CrawlSettings(urls=tmp_path / "a.txt", allow_private_hosts=True, per_host=3)

    def job(name):
        monkeypatch.setenv("PLACESBUILD_CACHE", str(tmp_path / name / "cache"))
        pool, release = tmp_path / name / "pool", tmp_path / name / "release"
        placesbuild.crawl(pool, settings)
        placesbuild.add(pool, tmp_path / "own")
        assert placesbuild.dedupe(pool).dropped == 10
        placesbuild.split(pool, release, placesbuild.SplitSettings(resize=128))
        rows = [row._replace(fetched_at=None) for row in placesbuild.list_candidates(pool)]
        return rows, {path.relative_to(release): path.read_bytes() for path in release.rglob("*.*")}

    killed = {}
    with two_nodes(monkeypatch) as address:
        kill_when(lambda: len(first.requests) > 50, "ray::_Resident", killed)
        kill_when(lambda: len(first.requests) > 100, "ray::_attempt", killed)
        kill_when(lambda: (tmp_path / "ray/cache/features").exists(), "ray::_attempt", killed_later := {})
        with placesbuild.on_ray(address):
            on_cluster = job("ray")
        cli("split", tmp_path / "ray/pool", tmp_path / "again", "--resize", 128, "--ray", address)
    assert len(killed) == 2 and killed_later and "torch" not in sys.modules
    assert max(peaks) <= 3 and len(first.asked("/robots.txt")) == 1
    assert (tmp_path / "again/index.csv").read_bytes() == (tmp_path / "ray/release/index.csv").read_bytes()
    assert on_cluster == job("local")


def test_asking_for_ray_without_the_extra_or_a_cluster_is_an_error(tmp_path, serve):
    hidden = "import sys; sys.modules['ray'] = None; from placesbuild.cli import main; main()"
    arguments = ["dedupe", tmp_path, "--ray", "auto"]
    done = subprocess.run([sys.executable, "-c", hidden, *arguments], capture_output=True, text=True)
    assert done.returncode == 2 and "ray extra" in done.stderr and "Traceback" not in done.stderr
    site = serve()
    site.close()
    assert "No Ray cluster" in cli("dedupe", tmp_path, "--ray", f"127.0.0.1:{site.port}", expect=1).stderr
