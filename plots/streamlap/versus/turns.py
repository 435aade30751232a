"""Pairs from programs built on our harness: two live processes that take turns within a case.

A program that is given `--take-turns` greets, then answers each line of its input with a line of
JSON. Any answer may be `{"error": CAUSE}` or `{"skipped": REASON}`, which ends the case.

    (at the start)   {"turns": 1, "context": {...}}
    open NAME        {}, once the case is set up and warm
    turn US CPU      {"us": MEAN, "cpu": CPU}, of about US of iterations, begun on that CPU
    close            {"figures": {...}, "label": TEXT, "warnings": [...]}, once it is verified
"""

import json
import subprocess
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import Any

from streamlap.errors import InputError
from streamlap.results.context import settings
from streamlap.versus.child import Child, ChildError
from streamlap.versus.programs import TURNS_FLAG, Program
from streamlap.versus.samples import SIDES, Pair, Reading, figures_in

METHOD = "side by side, taking turns"
_PROTOCOL = 1
_GREETING = b'{"turns"'
_TURN_US = 2000
_FEWEST_TURNS, _MOST_TURNS = 4, 32
# Only more pairs overcome the bias of a process, so turns get this, or a share of a long set-up.
_TURNS_SECONDS, _SHARE_OF_SET_UP = 0.1, 0.25


class _Case:
    """One side's part in a pair."""

    def __init__(self, process: Child | ChildError, name: str) -> None:
        self._process = process
        self._turns_us: list[float] = []
        self.ended: Reading | None = None
        self._ask(f"open {name}")

    def _ask(self, request: str) -> dict[str, Any]:
        """The answer is empty once the case has ended."""
        if self.ended:
            return {}
        try:
            if isinstance(self._process, ChildError):
                raise self._process
            self._process.send(request)
            answer: dict[str, Any] = json.loads(self._process.line_starting(b"{"))
        except ChildError as error:
            answer = {"error": str(error)}
        if answer.keys() & {"error", "skipped"}:
            self.ended = Reading(error=answer.get("error", ""), skipped=answer.get("skipped", ""))
            return {}
        return answer

    def turn(self, cpu: int) -> int:
        """Gives the CPU that it ended on. Cores differ, so the other side goes on from there."""
        if answer := self._ask(f"turn {_TURN_US} {cpu}"):
            self._turns_us.append(answer["us"] or 0)
        return int(answer.get("cpu", cpu))

    def close(self) -> Reading:
        answer = self._ask("close")
        return self.ended or Reading(
            self._turns_us, figures_in(answer["figures"]), answer["label"], answer["warnings"]
        )


def _take_turns(cases: list[_Case], seconds: float) -> None:
    """In the order A B B A, which cancels a steady drift."""
    deadline, cpu = time.monotonic() + seconds, -1
    for turns in range(2, _MOST_TURNS + 1, 2):
        for case in (*cases, *reversed(cases)):
            cpu = case.turn(cpu)
        alone = len(cases) == 1 or any(case.ended for case in cases)
        if alone or (turns >= _FEWEST_TURNS and time.monotonic() > deadline):
            return


class Turns:
    """A `Round`. It fills in `context`, by side, as it learns it."""

    def __init__(self, programs: dict[str, Program], context: dict[str, dict[str, str]]) -> None:
        self._programs, self._context = programs, context

    def _start(self, side: str, owner: ExitStack) -> Child | ChildError:
        program = self._programs[side]
        command = [*program.command, TURNS_FLAG]
        child = owner.enter_context(Child(command, program.patience, subprocess.PIPE))
        try:
            greeting = json.loads(child.line_starting(_GREETING))
        except ChildError as error:
            return error
        if greeting["turns"] != _PROTOCOL:
            raise InputError(f"{program.command[0]} takes turns in a newer way; upgrade streamlap")
        self._context.setdefault(side, settings(greeting["context"]))
        return child

    def __call__(self, names: Iterator[str], first: str) -> Generator[Pair, None, None]:
        order = sorted(SIDES, key=lambda side: side != first)
        with ExitStack() as owner:
            processes: dict[str, Child | ChildError] = {}
            for name in names:
                begun = time.monotonic()
                processes = processes or {side: self._start(side, owner) for side in order}
                started = time.monotonic()
                cases = {
                    side: _Case(processes[side], self._programs[side].rows[name][0])
                    for side in order
                    if name in self._programs[side].rows
                }
                set_up = time.monotonic() - started
                _take_turns(list(cases.values()), max(_TURNS_SECONDS, _SHARE_OF_SET_UP * set_up))
                readings = {side: case.close() for side, case in cases.items()}
                base, new = readings.get("base"), readings.get("new")
                yield Pair(name, first, base, new, time.monotonic() - started, started - begun)
                # An error may have cost the process its CUDA context, or its life.
                if any(reading.error for reading in readings.values()):
                    owner.close()
                    processes = {}
