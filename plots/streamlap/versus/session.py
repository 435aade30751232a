"""One comparison of two programs, from their command lines to its samples."""

import random
import time
from collections.abc import Callable
from pathlib import Path

from streamlap.compare.comparison import Comparison, Policy
from streamlap.versus import short_processes, turns
from streamlap.versus.alternation import Pace
from streamlap.versus.child import InterruptError, deferring_signals
from streamlap.versus.comparison import Judge
from streamlap.versus.programs import Rename, find_programs
from streamlap.versus.progress import Progress
from streamlap.versus.rounds import Round, Standing, run_rounds
from streamlap.versus.samples import Pair, SampleFile, Samples
from streamlap.versus.verdict import Verdict

# Of a row's even share of the budget, the most that one pair may spend on timed iterations.
_SHARE_FOR_A_PAIR = 0.25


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
        progress = Progress(len(judge.names), seconds, started)

        def standing_after(pair: Pair) -> Standing:
            samples.pairs[pair.name].append(pair)
            if file:
                file.add(samples, pair)
            standing = standing_of(pair.name, judge.verdict(pair.name))
            progress.count(pair, standing.decided)
            return standing

        pace = Pace(policy.threshold, _SHARE_FOR_A_PAIR * seconds / len(judge.names))
        method = turns.Turns if in_turns else short_processes.ShortProcesses
        measure: Round = method(programs, samples.context, pace)
        left = seconds - (time.monotonic() - started)
        signal = 0
        try:
            run_rounds(judge.names, measure, standing_after, left, random.Random())
        except InterruptError as interrupt:
            signal = interrupt.number
        progress.end()
        return judge.comparison(interrupted=bool(signal)), signal
