"""The version is stated once, and every part gives it."""

import re
import subprocess
import sys

import pytest
from support import streamlap

from streamlap import __version__


def test_the_changelog_begins_with_it(root):
    assert re.search(r"^## (.+)", (root / "CHANGELOG.md").read_text(), re.M)[1] == __version__


def test_the_command_gives_it():
    assert streamlap("--version") == f"streamlap {__version__}\n"


@pytest.mark.parametrize("name", ["streamlap-bench", "streamlap-advise", "fake-bench"])
def test_a_program_gives_it_without_a_gpu(program, name):
    result = program(name)("--version", env={"CUDA_VISIBLE_DEVICES": ""})
    assert result.stdout == f"streamlap {__version__}\n"


def test_the_module_gives_it(build):
    if not any(build.glob("python/streamlap_cuda/_native*")):
        pytest.skip("streamlap_cuda is not built")
    command = [sys.executable, "-c", "import streamlap_cuda as sl; print(sl.__version__)"]
    assert subprocess.check_output(command, cwd=build / "python", text=True).strip() == __version__


def test_the_cmake_package_gives_it(installed):
    (file,) = installed.rglob("streamlap-config-version.cmake")
    assert f'set(PACKAGE_VERSION "{__version__}")' in file.read_text()
