"""Makes the times of one benchmark mean the same in all runs of both sides."""

import json

import numpy as np
import pandas as pd

from streamlap.results import threads
from streamlap.results.nvbench import BATCH
from streamlap.results.rows import MEASURED, SKIPPED
from streamlap.text import plural

Sides = list[pd.DataFrame]


def _threads_alike(sides: Sides) -> tuple[Sides, list[str]]:
    contexts = {context for side in sides for context in side["context"].unique() if context}
    older = threads.to_multiply({context: json.loads(context) for context in contexts})
    if not older:
        return sides, []
    factors = [
        side["name"].map(threads.threads_of).astype(float).where(side["context"].isin(older), 1)
        for side in sides
    ]
    scaled = [
        side.assign(real_time=side["real_time"] * factor)
        for side, factor in zip(sides, factors, strict=True)
    ]
    return scaled, [threads.NOTE] if any((factor > 1).any() for factor in factors) else []


def _with_several_timers(sides: Sides) -> list[str]:
    """The keys of such states of nvbench."""
    timed = (side[(side["status"] == MEASURED) & side["batch_us"].notna()] for side in sides)
    timers = pd.concat([side[["key", "timer"]].astype(object) for side in timed]).drop_duplicates()
    return list(timers.loc[timers["key"].duplicated(), "key"].unique())


def _timers_alike(sides: Sides) -> tuple[Sides, list[str]]:
    """nvbench gives no cold time for a state that ran out of time or was throttled throughout."""
    mixed = _with_several_timers(sides)
    if not mixed:
        return sides, []

    def in_batches(side: pd.DataFrame) -> pd.DataFrame:
        chosen = side["key"].isin(mixed) & (side["batch_us"] > 0)
        return side.assign(
            real_time=side["real_time"].mask(chosen, side["batch_us"]),
            timer=side["timer"].astype(object).mask(chosen, BATCH),
        )

    base, new = map(in_batches, sides)
    unlike = _with_several_timers([base, new])
    dropped = new["key"].isin(unlike) & (new["status"] == MEASURED)
    new = new.assign(
        status=np.where(dropped, SKIPPED, new["status"]),
        skipped=new["skipped"].astype(object).mask(dropped, "its runs share no kind of time"),
    )
    mended = plural(len(mixed) - len(unlike), "row")
    note = f"In {mended}, some runs have no cold time, so all are judged by their batch time."
    return [base, new], [note] if len(unlike) < len(mixed) else []


def like_with_like(sides: Sides) -> tuple[Sides, list[str]]:
    """The base and the new side, and notes on what was changed."""
    sides, thread_notes = _threads_alike(sides)
    sides, timer_notes = _timers_alike(sides)
    return sides, thread_notes + timer_notes
