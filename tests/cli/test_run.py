"""`./run versus` and `./run build`, in a repository whose whole suite is the CPU benchmark."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(stand_in NONE)
add_custom_target(streamlap-bench cp ${CMAKE_SOURCE_DIR}/bench streamlap-bench VERBATIM)
add_custom_target(streamlap-advise)
"""


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def checkout(root, program, tmp_path):
    """Its working tree is slower than its one commit."""
    bench, folder = program("cpu-bench").path, tmp_path / "my checkout"
    shutil.copytree(root / "scripts", folder / "scripts")
    for name in ("run", "CMakePresets.json"):
        shutil.copy(root / name, folder)
    (folder / "CMakeLists.txt").write_text(PROJECT)
    write_script(folder / "bench", f"exec '{bench}' \"$@\"")
    for command in ("init -b main", "add .", "-c user.name=test -c user.email= commit -m test"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True, capture_output=True)
    write_script(folder / "bench", f"CPU_BENCH=slow exec '{bench}' \"$@\"")
    (folder / "plots").symlink_to(root / "plots")
    write_script(tmp_path / "nvcc", "")
    return folder


def run(checkout, *arguments, status):
    path = f"{checkout.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    result = subprocess.run(
        [checkout / "run", *arguments],
        capture_output=True,
        text=True,
        env=os.environ | {"PATH": path, "PIP_NO_INDEX": "1"},
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def test_the_commit_is_the_base_and_the_working_tree_is_new(checkout):
    flags = ("--threshold=1%", "--format=json", "--", "--benchmark_filter=^(twin|no such)")
    rows = json.loads(run(checkout, "versus", "main", *flags, status=1).stdout)["benchmarks"]
    assert [row["verdict"] for row in rows] == ["regression", "unchanged"]
    assert len(list(checkout.glob("results/local/*/samples.jsonl"))) == 1
    assert "CPU_BENCH=slow" in (checkout / "bench").read_text()


@pytest.mark.parametrize(("arguments", "words"), [([], "give a commit"), (["next"], "no commit")])
def test_a_bad_reference_builds_nothing(checkout, arguments, words):
    assert words in run(checkout, "versus", *arguments, status=2).stderr
    assert not (checkout / "build").exists()


def test_an_unknown_compiler_is_refused_with_the_known_ones(checkout):
    assert "gcc-13" in run(checkout, "compilers", "gcc-3", status=2).stderr


def test_build_makes_the_benchmark_and_the_command(checkout):
    run(checkout, "build", status=0)
    assert (checkout / "build/release/streamlap-bench").exists()
    subprocess.run([checkout / ".venv/bin/streamlap", "--help"], check=True, capture_output=True)
