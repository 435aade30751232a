"""The two command lines: which benchmarks each has, and whether it can take turns."""

import os
import shlex
import tempfile
from collections import Counter
from dataclasses import dataclass, field

from streamlap.errors import InputError, reading
from streamlap.results.names import matching_keys, numbered
from streamlap.versus.child import Child, ChildError
from streamlap.versus.samples import SIDES

TURNS_FLAG = "--take-turns"
_LIST = ("--benchmark_list_tests=true", "--benchmark_format=console")
_LONGEST_LIST = 2**26

# A name as its program lists it, and how many of that name come before it.
Listed = tuple[str, int]


@dataclass
class Program:
    command: list[str]
    patience: float
    rows: dict[str, Listed] = field(default_factory=dict)  # by the name that the comparison uses
    takes_turns: bool = False
    failure: str = ""  # if it crashed or hung even when asked for its list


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


def _listing(program: Program) -> dict[str, Listed]:
    """By a key that is the same on both sides, whatever says how a benchmark is run."""
    names = [line for line in _output(program, *_LIST).splitlines() if line.strip()]
    if not names:
        raise InputError("lists no benchmarks; is it a Google Benchmark program?")
    keys, seen, listing = matching_keys(names), Counter[str](), {}
    for name in names:
        listing[numbered(keys[name], seen[name])] = (name, seen[name])
        seen[name] += 1
    return listing


def _takes_turns(program: Program) -> bool:
    # A program that ignores --help lists its benchmarks again, and does not run them all.
    try:
        return TURNS_FLAG in _output(program, *_LIST, "--help")
    except (InputError, ChildError):
        return False


def _words(command: str) -> list[str]:
    try:
        words = [command] if os.access(command, os.X_OK) else shlex.split(command)
    except ValueError as error:
        raise InputError(f"is not a command line: {error}") from None
    if not words:
        raise InputError("is empty")
    return words


def find_programs(base: str, new: str, patience: float) -> dict[str, Program]:
    """By side. A side that fails before it lists anything is taken to have the other's rows."""
    programs, listings = {}, {}
    for side, command in zip(SIDES, (base, new), strict=True):
        with reading(f"{side.upper()} '{command}'"):
            program = programs[side] = Program(_words(command), patience)
            try:
                listings[side] = _listing(program)
                program.takes_turns = _takes_turns(program)
            except ChildError as error:
                program.failure = str(error)
    if not listings:
        raise InputError(f"neither side can list its benchmarks: NEW {programs['new'].failure}")
    either = listings.get("base", {}) | listings.get("new", {})
    for side, program in programs.items():
        program.rows = {
            numbered(*either[key]): listed for key, listed in listings.get(side, either).items()
        }
    return programs
