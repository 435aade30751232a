"""From a change and its noise to a verdict, and from all verdicts to a result.

`compare`, `versus` and `trace --against` each find the noise in their own way, and then:

    change = Change(size=log(new / base), margin=..., threshold=log1p(0.03))
    result = Result.of(failed=change.regressed, undecided=change.in_doubt or not measured)
    print(f"{result}: ...")  # and `"result": result` in JSON
    raise typer.Exit(result.status)
"""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

from streamlap.errors import Status

FALSE_ALARM_RATE = 0.02  # of a whole comparison: its tests divide it among them
SERIOUS_SLOWDOWN = 0.25


@dataclass(frozen=True)
class Change:
    """In logarithms of new over base. Each is a float, or an array with a value for each row.

    A NaN `size` has no verdict. An infinite or NaN `margin` proves nothing.
    """

    size: Any
    margin: Any  # what noise alone exceeds only at this test's share of `FALSE_ALARM_RATE`
    threshold: Any

    @property
    def looks_worse(self) -> Any:
        return self.size > self.threshold

    @property
    def regressed(self) -> Any:
        return self.looks_worse & (self.size > self.margin)

    @property
    def improved(self) -> Any:
        return Change(-self.size, self.margin, self.threshold).regressed

    @property
    def in_doubt(self) -> Any:
        """It reads too much slower to pass, though that is not proven."""
        unproven = self.looks_worse ^ self.regressed
        return unproven & (self.size >= math.log1p(SERIOUS_SLOWDOWN))


class Result(StrEnum):
    PASS = "PASS"
    FAIL = "FAIL"
    UNDECIDED = "UNDECIDED"

    @classmethod
    def of(cls, *, failed: bool, undecided: bool) -> Self:
        """Whether any row regressed or failed, and whether any is in doubt or was not measured."""
        return cls(cls.FAIL if failed else cls.UNDECIDED if undecided else cls.PASS)

    @property
    def status(self) -> Status:
        return {"PASS": Status.FINE, "FAIL": Status.FAILED, "UNDECIDED": Status.UNDECIDED}[self]
