"""What the manual of release 0.1 shows keeps working."""

import gzip
import importlib
import inspect
import re
from pathlib import Path

import pytest
from support import streamlap

HERE = Path(__file__).parent
NAMES_A_FILTER = 50
FLAGS = dict(line.split(": ") for line in (HERE / "flags.txt").read_text().splitlines())
KEYWORDS = {
    "upload": "like out stream",
    "download": "out stream",
    "pipeline": "like halo tolerance check device_memory progress",
    "benchmark": "out csv name repetitions min_time trace",
}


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


@pytest.mark.parametrize("command", FLAGS)
def test_every_flag_is_still_offered(program, command):
    name, *words = command.split()
    text = streamlap(*words, "--help") if words else program(name)("--help").stdout
    assert set(FLAGS[command].split()) - set(re.findall(r"-[\w-]+", text)) == set()


def test_the_python_module_has_its_names_and_keywords(build, monkeypatch):
    if not any(build.glob("python/streamlap_cuda/_native*")):
        pytest.skip("streamlap_cuda is not built")
    monkeypatch.syspath_prepend(build / "python")
    sl = importlib.import_module("streamlap_cuda")
    assert {"CudaError", "Framework", "NoGpuError", "NotRowWiseError"} <= set(sl.__all__)
    for function, keywords in KEYWORDS.items():
        assert set(keywords.split()) <= set(inspect.signature(getattr(sl, function)).parameters)
