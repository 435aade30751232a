import csv
import io
import os
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# The one that `./run test` made.
USUAL_BUILD = (
    ROOT / "build" / ("quick" if (ROOT / "build/quick/fake-bench").exists() else "release")
)
BUILD = Path(os.environ.get("STREAMLAP_BUILD_DIR", USUAL_BUILD)).resolve()


def pytest_configure():
    # A shell starts a background job with SIGINT ignored, and tests interrupt what they start.
    signal.signal(signal.SIGINT, signal.default_int_handler)


class Program:
    def __init__(self, name):
        self.path = BUILD / name
        if not self.path.exists():
            pytest.skip(f"{self.path} is not built")

    def __call__(self, *arguments, env=None, status=0, **options):
        result = subprocess.run(
            [self.path, *map(str, arguments)],
            capture_output=True,
            text=True,
            env={**os.environ, **(env or {})},
            timeout=300,
            check=False,
            **options,
        )
        assert status is None or result.returncode == status, result.stdout + result.stderr
        return result

    def rows(self, pattern, *arguments, **options):
        flags = [
            "--benchmark_format=csv",
            "--benchmark_min_time=2x",
            f"--benchmark_filter={pattern}",
        ]
        return list(csv.DictReader(io.StringIO(self(*flags, *arguments, **options).stdout)))


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session")
def program():
    return Program


@pytest.fixture(scope="session")
def bench():
    return Program("streamlap-bench")


@pytest.fixture(scope="session")
def gpu(bench):
    probe = bench("--benchmark_filter=^link/h2d/pinned/size:4096$", status=None)
    if probe.returncode == 3:
        pytest.skip(probe.stderr.strip())


@pytest.fixture(scope="session")
def installed(bench, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True)
    return prefix
