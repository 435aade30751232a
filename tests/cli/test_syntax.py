"""scripts/syntax.py, on a build of two sources, of which the broken one is in a unity file."""

import json
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        (".", 1, "2 compilations, 1 failed"),
        ("broken.cpp", 1, "a planted fault"),
        ("fine.cpp", 0, "1 compilations, 0 failed"),
        ("unused.cpp", 2, "compiles none of those paths"),
    ],
)
def test_it_checks_the_chosen_sources(root, tmp_path, path, status, words):
    build = tmp_path / "build"
    build.mkdir()
    (tmp_path / "fine.cpp").write_text("int fine;\n")
    (tmp_path / "broken.cpp").write_text('static_assert(false, "a planted fault");\n')
    (build / "unity.cxx").write_text(f'#include "{tmp_path}/broken.cpp"\n')
    entries = [
        {"directory": str(build), "command": f"g++ -o x.o -c '{file}'", "file": str(file)}
        for file in (tmp_path / "fine.cpp", build / "unity.cxx")
    ]
    (build / "compile_commands.json").write_text(json.dumps(entries))
    command = [sys.executable, root / "scripts/syntax.py", build, path]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == status
    assert words in result.stdout + result.stderr
