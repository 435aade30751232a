"""What `versus` says on standard error while it runs."""

import math
import sys
import time
from statistics import median

from streamlap.text import plural
from streamlap.versus.samples import Pair

_SECONDS_BETWEEN_LOG_LINES = 10
# A forecast waits for one of these, since the very first pair may also calibrate.
_PAIRS_TO_FORECAST, _SHARE_TO_FORECAST = 3, 0.1
# Beside a pair for each row, the doubtful ones need several.
_ROOM_FOR_DOUBTS = 1.5


def advised_seconds(rows: int, seconds_a_pair: float) -> int:
    """A budget that reaches every row."""
    return 10 * math.ceil(_ROOM_FOR_DOUBTS * rows * seconds_a_pair / 10)


class Progress:
    """One line that a terminal rewrites, or a line now and then in a log."""

    def __init__(self, rows: int, seconds: float, started: float) -> None:
        self._rows, self._seconds, self._started = rows, seconds, started
        self._pairs = self._decided = 0
        self._first_seconds: list[float] = []  # of each row's first pair
        self._warned = False
        self._rewrites = sys.stderr is not None and sys.stderr.isatty()
        self._show()

    def _write(self, line: str, ending: str = "\n") -> None:
        if sys.stderr is not None:
            sys.stderr.write(line + ending)

    def _show(self, last: bool = False) -> None:
        self._shown = time.monotonic()
        self._write(
            f"{self._shown - self._started:.0f} of {self._seconds:g} s: {self._decided} of "
            f"{plural(self._rows, 'row')} settled, from {plural(self._pairs, 'pair')}",
            "\r" if self._rewrites and not last else "\n",
        )

    def _forecast(self) -> None:
        spent = time.monotonic() - self._started
        if self._pairs < _PAIRS_TO_FORECAST and spent < _SHARE_TO_FORECAST * self._seconds:
            return
        pace = median(self._first_seconds)
        if spent + (self._rows - self._pairs) * pace > self._seconds:
            self._warned = True
            advised = advised_seconds(self._rows, max(pace, spent / self._pairs))
            self._write(
                f"warning: at this pace, {self._seconds:g} s cannot measure all {self._rows:,} "
                f"rows once, so the result cannot be PASS. Give --time {advised}, or choose fewer "
                "rows with --filter."
            )

    def count(self, pair: Pair, decided: bool) -> None:
        self._pairs += 1
        self._decided += decided
        if self._pairs < self._rows and not self._warned:
            self._first_seconds.append(pair.seconds)
            self._forecast()
        if self._rewrites or time.monotonic() - self._shown > _SECONDS_BETWEEN_LOG_LINES:
            self._show()

    def end(self) -> None:
        self._show(last=True)
