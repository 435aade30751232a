"""When one calibration may serve all later processes of both sides, which saves seconds in each."""

import math
from typing import Any

Profile = dict[str, Any]  # as in the file that `--calibrate` writes

# Further apart, the sides may have different links, or one may calibrate wrongly.
_AGREEMENT = 0.1


def _agree(key: str, first: Any, second: Any) -> bool:
    if key.endswith("_gbps"):
        return math.isclose(first or 0, second or 0, rel_tol=_AGREEMENT)
    # The costs are a fit, in which one makes up for another.
    return key.endswith("_us") or bool(first == second)


def agreed_profile(profiles: list[Profile | None]) -> Profile | None:
    """From what each side of a pair had. A profile kept for each side would bias all its pairs."""
    match profiles:
        case [dict(first), dict(second)]:
            if all(_agree(key, first.get(key), second.get(key)) for key in first | second):
                return first
    return None
