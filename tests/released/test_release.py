"""What the manual of release 0.1 shows keeps working."""

import gzip
import re
from pathlib import Path

import pytest

HERE = Path(__file__).parent
NAMES_A_FILTER = 50


def test_every_default_benchmark_is_found_by_its_name(bench):
    names = (HERE / "benchmarks.txt").read_text().split()
    for start in range(0, len(names), NAMES_A_FILTER):
        asked = names[start : start + NAMES_A_FILTER]
        listed = bench("--benchmark_list_tests", f"--benchmark_filter=^({'|'.join(asked)})$")
        assert sorted(listed.stdout.split()) == sorted(asked)


def test_the_full_sweep_still_has_its_benchmarks(bench):
    names = gzip.decompress((HERE / "benchmarks_full_sweep.txt.gz").read_bytes()).decode().split()
    listed = bench("--benchmark_list_tests", "--sweep=full").stdout.split()
    assert set(names) - set(listed) == set()


@pytest.mark.parametrize("flags", [[], ["--sweep=full"]])
def test_the_suite_defines_no_case_twice(bench, flags):
    assert "instance:" not in bench("--benchmark_list_tests", "--benchmark_filter=/", *flags).stdout


def test_only_the_public_headers_are_installed(root, installed):
    def headers(prefix):
        return {path.relative_to(prefix) for path in (prefix / "include/streamlap").rglob("*")}

    assert headers(installed) == headers(root)


def test_every_target_is_installed(installed):
    exports = "".join(path.read_text() for path in installed.rglob("*-targets.cmake"))
    assert set(re.findall(r"add_library\(streamlap::(\w+)", exports)) >= {
        "plan",
        "core",
        "runner",
        "harness",
    }
