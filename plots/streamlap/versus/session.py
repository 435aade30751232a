"""One comparison of two programs, from their command lines to its samples."""

import random
import sys
import time
from collections.abc import Callable
from pathlib import Path

from streamlap.compare.judge import Comparison, Policy
from streamlap.text import plural
from streamlap.versus import short_processes, turns
from streamlap.versus.child import InterruptError, deferring_signals
from streamlap.versus.comparison import Judge
from streamlap.versus.programs import Rename, find_programs
from streamlap.versus.rounds import Round, Standing, run_rounds
from streamlap.versus.samples import Pair, SampleFile, Samples
from streamlap.versus.verdict import Verdict

_SECONDS_BETWEEN_LOG_LINES = 10


class _Progress:
    """On standard error: one line that a terminal rewrites, or a line now and then in a log."""

    def __init__(self, rows: int, seconds: float) -> None:
        self._rows, self._seconds = rows, seconds
        self._started = self._shown = time.monotonic()
        self._pairs = self._decided = 0
        self._rewrites = sys.stderr is not None and sys.stderr.isatty()
        self._show()

    def _show(self, last: bool = False) -> None:
        self._shown = time.monotonic()
        if sys.stderr is not None:
            sys.stderr.write(
                f"{self._shown - self._started:.0f} of {self._seconds:g} s: {self._decided} of "
                f"{plural(self._rows, 'row')} decided, from {plural(self._pairs, 'pair')}"
                + ("\r" if self._rewrites and not last else "\n")
            )

    def count(self, decided: bool) -> None:
        self._pairs += 1
        self._decided += decided
        if self._rewrites or time.monotonic() - self._shown > _SECONDS_BETWEEN_LOG_LINES:
            self._show()

    def end(self) -> None:
        self._show(last=True)


def run_versus(
    commands: tuple[str, str],
    policy: Policy,
    seconds: float,
    patience: float,
    folder: Path | None = None,
    standing_of: Callable[[str, Verdict], Standing] = lambda _, verdict: verdict.standing,
    common_name: Rename = str,
) -> tuple[Comparison, int]:
    """Gives the comparison, and the signal that cut it short or 0.

    `standing_of` says whether a row needs more pairs. Benchmarks are matched by `common_name`.
    Raises `InputError`, `NoGpuError`, and `InterruptError` if the signal came before there were any
    rows.
    """
    started = time.monotonic()
    file = SampleFile(folder) if folder else None
    with deferring_signals():
        programs = find_programs(commands, patience, policy.pattern, common_name)
        in_turns = all(program.takes_turns for program in programs.values())
        samples = Samples(
            turns.METHOD if in_turns else short_processes.METHOD,
            {side: list(program.rows) for side, program in programs.items()},
        )
        judge = Judge(samples, policy)
        samples.listed = {
            side: [name for name in judge.names if name in program.rows]
            for side, program in programs.items()
        }
        if file:
            file.begin(samples)
        progress = _Progress(len(judge.names), seconds)

        def standing_after(pair: Pair) -> Standing:
            samples.pairs[pair.name].append(pair)
            if file:
                file.add(samples, pair)
            standing = standing_of(pair.name, judge.verdict(pair.name))
            progress.count(standing.decided)
            return standing

        measure: Round = (
            turns.Turns(programs, samples.context, policy.threshold)
            if in_turns
            else short_processes.ShortProcesses(programs, samples.context)
        )
        left = seconds - (time.monotonic() - started)
        signal = 0
        try:
            run_rounds(judge.names, measure, standing_after, left, random.Random())
        except InterruptError as interrupt:
            signal = interrupt.number
        progress.end()
        return judge.comparison(interrupted=bool(signal)), signal
