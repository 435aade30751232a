"""The two command lines: which benchmarks each has, and whether it can take turns."""

import os
import re
import shlex
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from streamlap.errors import InputError, reading
from streamlap.results.names import matching_keys, numbered
from streamlap.versus.child import Child, ChildError
from streamlap.versus.samples import SIDES

TURNS_FLAG = "--take-turns"
# In the help of a program that takes turns in this version's way. Others run as short processes.
_TURNS_PROTOCOL = "turns-protocol-2"
# In the help of Google Benchmark 1.8 and later, which warn of a bare number. 1.7 refuses a unit.
_MIN_TIME_WITH_UNIT = "<float>s"
_LIST = ("--benchmark_list_tests=true", "--benchmark_format=console")
_LONGEST_LIST = 2**26

# A name as its program lists it, and how many of that name come before it.
Listed = tuple[str, int]
Rename = Callable[[str], str]


@dataclass
class Program:
    command: list[str]
    patience: float
    rows: dict[str, Listed] = field(default_factory=dict)  # by the name that the comparison uses
    usage: str = ""  # what it prints for --help
    failure: str = ""  # if it crashed or hung even when asked for its list

    @property
    def takes_turns(self) -> bool:
        return _TURNS_PROTOCOL in self.usage

    @property
    def min_time_unit(self) -> str:
        return "s" if _MIN_TIME_WITH_UNIT in self.usage else ""


def _output(program: Program, *flags: str) -> str:
    with tempfile.TemporaryFile() as output:

        def require_an_end() -> int:
            if os.fstat(output.fileno()).st_size > _LONGEST_LIST:
                raise InputError("prints without end, so it is no Google Benchmark program")
            return 0

        with Child([*program.command, *flags], program.patience, output) as child:
            if (status := child.wait(require_an_end)) < 0:
                raise ChildError(child.ending())
            if status > 0:
                raise InputError(f"cannot list its benchmarks: it {child.ending()}")
        output.seek(0)
        return output.read().decode(errors="backslashreplace")


def _listing(program: Program, common_name: Rename, *flags: str) -> dict[str, Listed]:
    """By a key that is the same on both sides, whatever says how a benchmark is run."""
    names = [line for line in _output(program, *_LIST, *flags).splitlines() if line.strip()]
    if not names:
        raise InputError("lists no benchmarks; is it a Google Benchmark program?")
    keys, seen, listing = matching_keys(names), Counter[str](), {}
    for name in names:
        listing[numbered(common_name(keys[name]), seen[name])] = (name, seen[name])
        seen[name] += 1
    return listing


def _usage(program: Program) -> str:
    # A program that ignores --help lists its benchmarks again, and does not run them all.
    try:
        return _output(program, *_LIST, "--help")
    except (InputError, ChildError):
        return ""


def _words(command: str) -> list[str]:
    try:
        words = [command] if os.access(command, os.X_OK) else shlex.split(command)
    except ValueError as error:
        raise InputError(f"is not a command line: {error}") from None
    if not words:
        raise InputError("is empty")
    return words


def _on_request(program: Program, common_name: Rename) -> dict[str, Listed]:
    """Our programs have cases that they list only for a filter."""
    has_filter = any("benchmark_filter" in word.lower() for word in (*program.command, *os.environ))
    if has_filter or not program.takes_turns:
        return {}
    return _listing(program, common_name, "--benchmark_filter=^.")


def find_programs(
    commands: tuple[str, str],
    patience: float,
    pattern: re.Pattern[str] | None,
    common_name: Rename,
) -> dict[str, Program]:
    """By side. A side that fails before it lists anything is taken to have the other's rows."""
    programs, listings, on_request = {}, {}, {}
    for side, command in zip(SIDES, commands, strict=True):
        with reading(f"{side.upper()} '{command}'"):
            program = programs[side] = Program(_words(command), patience)
            try:
                listings[side] = _listing(program, common_name)
                program.usage = _usage(program)
                on_request[side] = _on_request(program, common_name)
            except ChildError as error:
                program.failure = str(error)
    if not listings:
        raise InputError(f"neither side can list its benchmarks: NEW {programs['new'].failure}")
    usual = {key for listing in listings.values() for key in listing}
    for side, listing in on_request.items():
        listings[side] = listings[side] | {
            key: listed
            for key, listed in listing.items()
            if key in usual or (pattern and pattern.search(key))
        }
    either = listings.get("base", {}) | listings.get("new", {})
    names = {key: numbered(common_name(name), earlier) for key, (name, earlier) in either.items()}
    for side, program in programs.items():
        program.rows = {names[key]: listed for key, listed in listings.get(side, either).items()}
    return programs
