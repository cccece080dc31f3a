"""Running a test in Linux namespaces of its own, where it can mount a small disk or be cut off from the network."""

import functools
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import REPOSITORY

_UNSHARE = ["unshare", "--map-root-user", "--mount", "--net"]


def isolated(test):
    """The test runs in a second pytest, with private mounts and no network but loopback."""

    @functools.wraps(test)
    def run(*arguments, **fixtures):
        if "PLACESBUILD_TEST_ISOLATED" in os.environ:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            return test(*arguments, **fixtures)
        possible = shutil.which("unshare") and shutil.which("ip") and not subprocess.call([*_UNSHARE, "true"])
        if not possible and "CI" not in os.environ:
            pytest.skip("this needs Linux namespaces, `unshare` and `ip`")
        name = os.environ["PYTEST_CURRENT_TEST"].removesuffix(" (call)")
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
        done = subprocess.run(
            [*_UNSHARE, sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", name],
            cwd=REPOSITORY,
            env=inherited | {"PLACESBUILD_TEST_ISOLATED": "1", "HF_HUB_OFFLINE": "1"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr
        return None

    return run
