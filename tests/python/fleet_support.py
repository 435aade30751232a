"""The scripted benchmark, and `streamlap fleet` as a user calls it."""

import ast
import json
import sys
import time
from pathlib import Path
from typing import NamedTuple

from typer.testing import CliRunner

from streamlap.cli import app


class Call(NamedTuple):
    node: str
    file: str
    cpus: list
    pid: int
    flags: tuple


class Script:
    def __init__(self, folder):
        self.folder = folder
        program = Path(__file__).with_name("scripted_benchmark.py")
        self.command = [sys.executable, "-IS", str(program), str(folder)]
        folder.mkdir()
        self.set()

    def set(self, *faults):
        """Also forgets the calls so far."""
        (self.folder / "script").write_text("\n".join(faults))
        (self.folder / "calls").write_text("")

    def calls(self):
        lines = (self.folder / "calls").read_text().splitlines()
        return [Call(*ast.literal_eval(line)) for line in lines]

    def run(self, root, *options, status, flags=()):
        arguments = ["run", "-o", root, "--format=json", *options, "--", *self.command, *flags]
        result = CliRunner().invoke(app, ["fleet", *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        self.progress = result.stderr
        return result.stderr if status == 2 else json.loads(result.stdout)


def named(verdict):
    return {(each["host"], each["gpu"]): each["cause"] for each in verdict["outliers"]}


def states(verdict):
    return {(each["host"], each["gpu"]): each["state"] for each in verdict["unmeasured"]}


def wait_until(condition):
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.2)


def is_alive(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False
