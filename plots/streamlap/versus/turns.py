"""Pairs from programs built on our harness: two live processes that take turns within a case.

A program that is given `--take-turns` greets with `{"turns": 2, "context": {...}}`, then answers
each line of JSON with one. A request's `do` is one of these, in this order:

    load    name              {}, once what times nothing is set up; both sides do it at once
    open                      {}, once the case is set up and warm
    turn    us, cpu, discard  {"us": MEAN, "cpu": CPU}, of about `us` of iterations
    finish                    {}, after the iteration that will be verified
    close   verified          {"figures", "label", "warnings", "verified"}; both sides do it at once

A turn begins on `cpu`, with an iteration that does not count if `discard` is true. `verified` lists
the digests of results that passed in this side's earlier processes. Any answer may be
`{"error": CAUSE}` or `{"skipped": REASON}`, which ends the case.
"""

import json
import subprocess
import time
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import Any

from streamlap.results.context import settings
from streamlap.versus.child import Child, ChildError
from streamlap.versus.programs import TURNS_FLAG, Program
from streamlap.versus.samples import SIDES, Pair, Reading, figures_in

METHOD = "side by side, taking turns"
_GREETING = b'{"turns"'
_TURN_US = 2000
_MOST_TURNS = 128
# An iteration this long is a whole turn: the switch of processes hardly shows in it.
_LONG_SECONDS = 0.005
# Only more pairs overcome the bias of a process, so turns get this, or a share of a long set-up.
_TURNS_SECONDS, _SHARE_OF_SET_UP = 0.1, 0.5


class _Case:
    """One side's part in a pair. It keeps `verified` up to date."""

    def __init__(self, process: Child | ChildError, name: str, verified: list[int]) -> None:
        self._process, self._verified = process, verified
        self.turns_us: list[float] = []
        self.ended: Reading | None = None
        self._send("load", name=name)

    def _send(self, verb: str, **arguments: object) -> None:
        if not self.ended and isinstance(self._process, Child):
            self._process.send(json.dumps({"do": verb, **arguments}))

    def answer(self) -> dict[str, Any]:
        """It is empty once the case has ended."""
        if self.ended:
            return {}
        try:
            if isinstance(self._process, ChildError):
                raise self._process
            answer: dict[str, Any] = json.loads(self._process.line_starting(b"{"))
        except ChildError as error:
            answer = {"error": str(error)}
        if answer.keys() & {"error", "skipped"}:
            self.ended = Reading(error=answer.get("error", ""), skipped=answer.get("skipped", ""))
            return {}
        return answer

    def ask(self, verb: str, **arguments: object) -> dict[str, Any]:
        self._send(verb, **arguments)
        return self.answer()

    def iteration_seconds(self) -> float:
        begun = time.monotonic()
        self.ask("turn", us=0, cpu=-1, discard=False)
        return time.monotonic() - begun

    def turn(self, cpu: int, is_long: bool) -> int:
        """Gives the CPU that it ended on. Cores differ, so the other side goes on from there."""
        if answer := self.ask("turn", us=0 if is_long else _TURN_US, cpu=cpu, discard=not is_long):
            self.turns_us.append(float(f"{answer['us'] or 0:.6g}"))  # keeps the samples small
        return int(answer.get("cpu", cpu))

    def begin_closing(self) -> None:
        self._send("close", verified=self._verified)

    def reading(self) -> Reading:
        answer = self.answer()
        if self.ended:
            return self.ended
        self._verified[:] = answer["verified"]
        return Reading(
            self.turns_us, figures_in(answer["figures"]), answer["label"], answer["warnings"]
        )


def _take_turns(cases: list[_Case], seconds: float, is_long: bool) -> None:
    """In the order A B B A, which cancels a steady drift."""
    deadline, cpu = time.monotonic() + seconds, -1
    for _ in range(_MOST_TURNS // 2):
        for case in (*cases, *reversed(cases)):
            cpu = case.turn(cpu, is_long)
        if len(cases) == 1 or any(case.ended for case in cases) or time.monotonic() > deadline:
            return


class Turns:
    """A `Round`. It fills in `context`, by side, as it learns it."""

    def __init__(self, programs: dict[str, Program], context: dict[str, dict[str, str]]) -> None:
        self._programs, self._context = programs, context
        self._verified: dict[tuple[str, str], list[int]] = defaultdict(list)  # by side and row
        self._is_long: dict[str, bool] = {}  # by row, so that both sides are timed alike
        self._last_pair_ended = time.monotonic()

    def _greeted(self, side: str, child: Child) -> Child | ChildError:
        try:
            greeting = json.loads(child.line_starting(_GREETING))
        except ChildError as error:
            return error
        self._context.setdefault(side, settings(greeting["context"]))
        return child

    def _start(self, order: list[str], owner: ExitStack) -> dict[str, Child | ChildError]:
        """One after the other: a race for the GPU would turn the order's bias into noise."""
        children, greeted = [], {}
        for side in order:
            program = self._programs[side]
            command = [*program.command, TURNS_FLAG]
            children.append(owner.enter_context(Child(command, program.patience, subprocess.PIPE)))
            greeted[side] = self._greeted(side, children[-1])
        # So that they end at once.
        for child in children:
            owner.callback(child.ask_to_end)
        return greeted

    def _readings(self, name: str, processes: dict[str, Child | ChildError]) -> dict[str, Reading]:
        begun = time.monotonic()
        cases = {
            side: _Case(process, self._programs[side].rows[name][0], self._verified[side, name])
            for side, process in processes.items()
            if name in self._programs[side].rows
        }
        for case in cases.values():
            case.answer()
        for case in cases.values():
            case.ask("open")
        seconds = max(_TURNS_SECONDS, _SHARE_OF_SET_UP * (time.monotonic() - begun))
        if name not in self._is_long:
            shortest = min(case.iteration_seconds() for case in cases.values())
            self._is_long[name] = shortest > _LONG_SECONDS
        _take_turns(list(cases.values()), seconds, self._is_long[name])
        for case in cases.values():
            case.ask("finish")
        for case in cases.values():
            case.begin_closing()
        return {side: case.reading() for side, case in cases.items()}

    def __call__(self, names: Iterator[str], first: str) -> Generator[Pair, None, None]:
        order = sorted(SIDES, key=lambda side: side != first)
        with ExitStack() as owner:
            processes: dict[str, Child | ChildError] = {}
            for name in names:
                starting_seconds = 0.0
                if not processes:
                    processes = self._start(order, owner)
                    starting_seconds = time.monotonic() - self._last_pair_ended
                started = time.monotonic()
                readings = self._readings(name, processes)
                base, new = readings.get("base"), readings.get("new")
                self._last_pair_ended = time.monotonic()
                seconds = self._last_pair_ended - started
                yield Pair(name, first, base, new, seconds, starting_seconds)
                # An error may have cost the process its CUDA context, or its life.
                if any(reading.error for reading in readings.values()):
                    owner.close()
                    processes = {}
