"""The library, the run script and the docs, as seen from outside the checkout."""

import os
import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest

# From `nvcc --list-gpu-arch`.
KNOWN_TO_NVCC = {
    "12.8": (50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 120),
    "13.0": (75, 80, 86, 87, 88, 89, 90, 100, 110, 103, 120, 121),
}
FETCHING_PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX)
include(FetchContent)
set(STREAMLAP_CUDA OFF)
set(STREAMLAP_HARNESS OFF)
FetchContent_Declare(streamlap GIT_REPOSITORY "{url}" GIT_TAG main)
FetchContent_MakeAvailable(streamlap)
add_executable(user user.cpp)
target_link_libraries(user PRIVATE streamlap::plan)
"""
FETCHING_SOURCE = """
#include <streamlap/plan.hpp>
using namespace streamlap;
int main() { return make_plan({8, {{"x", Role::in_out, 4}}}, {}).steps.size() != 3; }
"""


def call(*command, status=0, **options):
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, **options
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def build_project(source, folder, *flags):
    call("cmake", "-S", source, "-B", folder, *flags)
    call("cmake", "--build", folder, "--parallel", os.cpu_count())


def test_the_released_examples_build_against_the_installed_package(
    root, build, installed, tmp_path
):
    shutil.copytree(root / "tests/released/examples", tmp_path / "examples")
    dependencies = ";".join(map(str, [installed, *build.glob("_deps/*-build")]))
    flags = [f"-DCMAKE_PREFIX_PATH={dependencies}", "-DCMAKE_CUDA_ARCHITECTURES=90-virtual"]
    build_project(tmp_path / "examples", tmp_path / "build", *flags)
    assert "tone_map/plain/auto/pinned" in call(
        tmp_path / "build/tone-map-bench", "--benchmark_list_tests"
    )
    assert not re.search(
        "cupti|benchmark", call("readelf", "--dynamic", tmp_path / "build/tone-map-production")
    )


@pytest.fixture
def architectures(root, tmp_path):
    def choose(cards, known):
        script = tmp_path / "choose.cmake"
        script.write_text(f"""
            cmake_minimum_required(VERSION 3.25)
            include("{root}/cmake/Architectures.cmake")
            streamlap_choose_architectures(chosen "{cards}" "{known}")
            message("chose ${{chosen}}.")""")
        return re.search(r"chose (.*)\.", call("cmake", "-P", script))[1].split(";")

    return choose


@pytest.mark.parametrize(
    ("cards", "chosen"),
    [("9.0\n6.1\n9.0", ["90"]), ("8.6\n13.0", ["86", "121"]), ("11.0", ["110"])],
)
def test_code_is_built_for_the_cards_present(architectures, cards, chosen):
    assert architectures(cards, KNOWN_TO_NVCC["13.0"]) == chosen


@pytest.mark.parametrize("toolkit", KNOWN_TO_NVCC)
@pytest.mark.parametrize("cards", ["7.0", "NVIDIA-SMI has failed"])
def test_a_build_without_a_usable_card_runs_on_every_gpu(architectures, cards, toolkit):
    chosen = architectures(cards, KNOWN_TO_NVCC[toolkit])
    machine_code = {int(each.removesuffix("-real")) for each in chosen}
    ptx = {int(each) for each in chosen if each.isdigit()}
    assert machine_code <= set(KNOWN_TO_NVCC[toolkit])
    for gpu in KNOWN_TO_NVCC["13.0"]:
        same_major = {each for each in machine_code if each // 10 == gpu // 10}
        assert min(ptx | same_major) <= gpu, f"nothing runs on sm_{gpu}"


@pytest.mark.parametrize("relocate", [shutil.move, partial(shutil.copytree, symlinks=True)])
def test_a_relocated_checkout_runs_its_own_python(root, tmp_path, relocate):
    def set_up(checkout):
        call(
            "bash", "-ec", 'root=$0; source "$1"; ensure_venv', checkout, root / "scripts/setup.sh"
        )

    first, second = tmp_path / "first", tmp_path / "the second"
    (first / "plots/streamlap").mkdir(parents=True)
    (first / "plots/streamlap/__init__.py").touch()
    (first / "plots/streamlap/__main__.py").write_text("print(__file__)")
    set_up(first)
    relocate(first, second)
    plain = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    assert call(second / ".venv/bin/streamlap", env=plain).startswith(str(second))
    set_up(second)
    assert str(first) not in (second / ".venv/bin/activate").read_text()


def test_fetch_content_takes_a_local_git_url(root, tmp_path):
    origin = tmp_path / "origin"
    for part in ("cmake", "include", "plots", "src"):
        shutil.copytree(root / part, origin / part)
    shutil.copy(root / "CMakeLists.txt", origin)
    for command in ("init -b main", "add .", "-c user.name=test -c user.email= commit -m test"):
        call("git", *command.split(), cwd=origin)
    (tmp_path / "CMakeLists.txt").write_text(FETCHING_PROJECT.format(url=origin.as_uri()))
    (tmp_path / "user.cpp").write_text(FETCHING_SOURCE)
    quickly = ["-DCMAKE_BUILD_TYPE=Quick", "-DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON"]
    build_project(tmp_path, tmp_path / "build", *quickly)
    call(tmp_path / "build/user")


def test_only_a_bare_command_falls_back_to_the_recording(root, bench):
    if bench.path.parent not in (root / "build/release", root / "build/quick"):
        pytest.skip("./run builds only in a preset's folder")
    no_gpu = {key: value for key, value in os.environ.items() if key != "CI"} | {
        "CUDA_VISIBLE_DEVICES": "",
        "STREAMLAP_PRESET": bench.path.parent.name,
    }
    assert "RECORDED" not in call(root / "run", "bench", "--sizes=1", env=no_gpu, status=3)
    assert "RECORDED" not in call(root / "run", "bench", env=no_gpu | {"CI": "true"}, status=3)
    assert "./run demo" in call(root / "run", "bench", "--quick", env=no_gpu, status=3)
    assert "--runs" in call(root / "run", "bench", "--runs", "0", env=no_gpu, status=2)
    output = call(root / "run", "bench", env=no_gpu)
    assert all(
        words in output
        for words in ("nothing was measured", "RECORDED", "regression", "blocking_call")
    )
    assert (
        "A recording" in Path(re.findall(r"^/.*report\.html$", output, re.MULTILINE)[0]).read_text()
    )


def test_the_docs_quote_the_examples_as_they_are(root):
    page = (root / "docs/library.md").read_text()
    for example in root.glob("examples/tone_map*"):
        assert example.read_text() in page, example.name
