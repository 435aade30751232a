"""Piped input and output that cannot be written, which all commands treat alike."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support import FIXTURES, ROW, as_json, streamlap, write_rows

from streamlap.commands import common
from streamlap.compare import judge


@pytest.fixture
def piped(tmp_path):
    def pipe_of(content):
        pipe = tmp_path / f"pipe{len(list(tmp_path.iterdir()))}"
        os.mkfifo(pipe)
        threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
        return pipe

    return pipe_of


def process(*arguments, **options):
    return subprocess.run(
        [sys.executable, "-m", "streamlap", *arguments],
        env=os.environ | {"PYTHONPATH": str(Path(common.__file__).parents[2])},
        stderr=subprocess.PIPE,
        text=True,
        check=False,
        **options,
    )


def test_a_pipe_gives_what_its_file_gives(piped):
    base, new = FIXTURES / "noise" / "run01.csv", FIXTURES / "noise" / "run02.csv"
    pipes = piped(base.read_bytes()), piped(new.read_bytes())
    assert as_json("compare", *pipes) == as_json("compare", base, new)
    profile = FIXTURES / "healthy.sqlite"
    assert as_json("trace", piped(profile.read_bytes())) == as_json("trace", profile)


def test_a_bad_pipe_is_refused_by_its_own_name(piped, monkeypatch):
    pipe = piped(b"")
    assert streamlap("compare", pipe, pipe, status=2) == f"error: {pipe}: is empty\n"
    monkeypatch.setattr(common, "LARGEST_PIPED", 10)
    assert "larger than the limit" in streamlap("trace", piped(b"x" * 11), status=2)


def test_standard_input_and_a_full_device(tmp_path):
    file = write_rows(tmp_path / "run.csv", [ROW])
    with Path("/dev/full").open("w") as full:
        result = process("compare", "-", file, input=file.read_text(), stdout=full)
    assert result.stderr == "error: cannot write the output: No space left on device\n"
    assert result.returncode == 2


@pytest.mark.parametrize("arguments", [["--help"], ["compare", "--help"]])
def test_a_closed_pipe_ends_the_command_quietly(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    result = process(*arguments, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


def test_a_bug_is_not_reported_as_a_regression(tmp_path, monkeypatch):
    file = write_rows(tmp_path / "run.csv", [ROW])
    monkeypatch.setattr(judge, "compare", None)
    with pytest.raises(AssertionError, match="this is a bug"):
        streamlap("compare", file, file)
