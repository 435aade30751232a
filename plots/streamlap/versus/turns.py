"""Pairs from programs built on our harness: two live processes that take turns within a case.

A program that is given `--take-turns` greets with `{"turns": 2, "context": {...}}`, then answers
each line of JSON with one. A request's `do` is one of these, in this order:

    load    name, profile     {}, once what times nothing is set up; both sides do it at once
    open                      {}, once the case is set up and warm
    turn    us, cpu, discard  {"us": MEAN, "cpu": CPU}, of about `us` of iterations
    finish                    {}, after the iteration that will be verified
    close   verified          {"figures", "label", "warnings", "verified", "profile"}; both at once

A turn begins on `cpu`, with an iteration that does not count if `discard` is true. `verified` lists
the digests of results that passed in this side's earlier processes. A `profile` is the machine's,
or null: one that is given replaces a calibration, and the answer has the one in use. Any answer may
be `{"error": CAUSE}` or `{"skipped": REASON}`, which ends the case.
"""

import json
import random
import subprocess
import time
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from statistics import fmean
from typing import Any

from streamlap.results.context import settings
from streamlap.versus.alternation import Pace, alternate
from streamlap.versus.calibrations import Profile, agreed_profile
from streamlap.versus.child import Child, ChildError
from streamlap.versus.programs import TURNS_FLAG, Program
from streamlap.versus.samples import SIDES, Pair, Reading, figures_in

METHOD = "side by side, taking turns"
_GREETING = b'{"turns"'
_TURN_US = 2000
# An iteration this long is a whole turn: the switch of processes hardly shows in it.
_LONG_SECONDS = 0.005


class _Case:
    """One side's part in a pair. It keeps `verified` up to date."""

    def __init__(
        self, process: Child | ChildError, name: str, verified: list[int], profile: Profile | None
    ) -> None:
        self._process, self._verified = process, verified
        self.turns_us: list[float] = []
        self.ended: Reading | None = None
        self.profile: Profile | None = None
        self._send("load", name=name, profile=profile)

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
        self.profile = answer.get("profile")
        return Reading(
            self.turns_us, figures_in(answer["figures"]), answer["label"], answer["warnings"]
        )


class Turns:
    """A `Round`. It fills in `context`, by side, as it learns it."""

    def __init__(
        self, programs: dict[str, Program], context: dict[str, dict[str, str]], pace: Pace
    ) -> None:
        self._programs, self._context, self._pace = programs, context, pace
        self._profile: Profile | None = None
        self._starting_seconds_a_pair = 0.0  # in the last round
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

    def _take_turns(self, cases: list[_Case], is_long: bool, overhead_seconds: float) -> None:
        times, cpu = [case.turns_us for case in cases], -1
        for side in alternate(times, overhead_seconds, self._pace, random.Random()):
            cpu = cases[side].turn(cpu, is_long)

    def _readings(
        self, name: str, processes: dict[str, Child | ChildError], steps: dict[str, float]
    ) -> dict[str, Reading]:
        """Fills in the seconds that each of the `steps` took."""
        begun = time.monotonic()

        def done(step: str) -> None:
            steps[step] = round(time.monotonic() - begun - sum(steps.values()), 4)

        cases = {
            side: _Case(
                process,
                self._programs[side].rows[name][0],
                self._verified[side, name],
                self._profile,
            )
            for side, process in processes.items()
            if name in self._programs[side].rows
        }
        for case in cases.values():
            case.answer()
        done("load")
        for case in cases.values():
            case.ask("open")
        done("open")
        overhead_seconds = time.monotonic() - begun + self._starting_seconds_a_pair
        if name not in self._is_long:
            shortest = min(case.iteration_seconds() for case in cases.values())
            self._is_long[name] = shortest > _LONG_SECONDS
        self._take_turns(list(cases.values()), self._is_long[name], overhead_seconds)
        done("turns")
        for case in cases.values():
            case.ask("finish")
        done("finish")
        for case in cases.values():
            case.begin_closing()
        readings = {side: case.reading() for side, case in cases.items()}
        done("close")
        self._profile = self._profile or agreed_profile([case.profile for case in cases.values()])
        return readings

    def __call__(self, names: Iterator[str], first: str) -> Generator[Pair, None, None]:
        order = sorted(SIDES, key=lambda side: side != first)
        starts: list[float] = []
        with ExitStack() as owner:
            processes: dict[str, Child | ChildError] = {}
            for name in names:
                starting_seconds = 0.0
                if not processes:
                    processes = self._start(order, owner)
                    starting_seconds = time.monotonic() - self._last_pair_ended
                starts.append(starting_seconds)
                started = time.monotonic()
                steps: dict[str, float] = {}
                readings = self._readings(name, processes, steps)
                base, new = readings.get("base"), readings.get("new")
                self._last_pair_ended = time.monotonic()
                seconds = self._last_pair_ended - started
                yield Pair(name, first, base, new, seconds, starting_seconds, steps)
                # An error may have cost the process its CUDA context, or its life.
                if any(reading.error for reading in readings.values()):
                    owner.close()
                    processes = {}
        self._starting_seconds_a_pair = fmean(starts or [0])
