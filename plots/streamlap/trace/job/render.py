"""A job's ranks for a terminal or a program."""

import math
from collections.abc import Iterator
from typing import Any

from streamlap import text
from streamlap.trace.job.analysis import Job, Straggler
from streamlap.trace.job.ranks import in_ranges
from streamlap.trace.kernels import shortened
from streamlap.trace.render import wrapped
from streamlap.trace.render_against import PART_WORDS, comparison_records, comparison_rows

_COLUMNS = {
    "span": "span_us",
    "compute": "compute_us",
    "idle": "idle_us",
    "collectives": "collective_us",
    "exposed": "exposed_collective_us",
    "waiting": "collective_wait_us",
    "transfer": "collective_transfer_us",
    "unmatched": "collective_unmatched_us",
    "late by": "late_us",
}
_NOTABLE = 0.3  # of the largest difference


def _rows(job: Job) -> list[dict[str, Any]]:
    waits = job.waits
    figures = {
        "collective_wait_us": waits.wait,
        "collective_transfer_us": waits.transfer,
        "collective_unmatched_us": waits.unmatched,
        "late_us": waits.lateness,
    }
    return [
        {"rank": rank.number, "file": str(rank.path), "device": rank.device}
        | {
            key: None if math.isnan(each[place]) else round(each[place]) / 1e3
            for key, each in figures.items()
        }
        | rank.figures
        for place, rank in enumerate(job.ranks)
    ]


def _doing(straggler: Straggler) -> str:
    spent = straggler.spent
    parts, kernels, places = (
        table["new"] - table["base"] for table in (spent.parts, spent.kernels, spent.idle_in)
    )
    parts = parts.drop("collectives").sort_values(ascending=False)
    clauses = []
    for part, more in parts[(parts > 0) & (parts >= _NOTABLE * parts.max())].items():
        clause = f"{text.duration(more)} more {'in ' * (part != 'idle')}{PART_WORDS[str(part)]}"
        if part == "idle" and (places >= _NOTABLE * more).any():
            clause += f", with the host in {places.idxmax()}"
        elif part == "compute" and (kernels > 0).any():
            clause += f", most of all {shortened([str(kernels.idxmax())])[0]}"
        clauses.append(clause)
    if not clauses:
        return f"It spent its time as rank {straggler.peer.number} did, so it only began later."
    return f"Beside rank {straggler.peer.number}, it spent {'; and '.join(clauses)}."


def _summary(job: Job) -> str:
    waits = job.waits
    others = [job.ranks[place].number for place in waits.late if place != waits.straggler]
    if job.straggler and waits.straggler is not None:
        also = f" Also late: {in_ranges(others)}." if others else ""
        return (
            f"Rank {job.straggler.rank.number} is the straggler: it reached its collectives "
            f"{text.duration(waits.lateness[waits.straggler] / 1e3)} later than the others, in "
            f"all. {_doing(job.straggler)}{also}"
        )
    if others:
        return f"No one straggler: {in_ranges(others)} are about equally late."
    if not waits.judged or not waits.one_job:
        return "No straggler can be named, as no collectives link all of these ranks."
    return "No straggler: no rank is steadily or markedly later than the others."


def section(job: Job) -> Iterator[str]:
    rows = _rows(job)
    columns = {
        label: key
        for label, key in _COLUMNS.items()
        if label != "unmatched" or any(row[key] for row in rows)
    }
    cells = [
        [
            "",
            str(row["rank"]),
            *(
                "-" if row[key] is None else text.duration(max(row[key], 0))
                for key in columns.values()
            ),
            rank.path.name,
        ]
        for row, rank in zip(rows, job.ranks, strict=True)
    ]
    yield text.plural(len(rows), "rank")
    yield from text.columns(
        [["", "rank", *columns, "file"], *cells], ">" * (len(columns) + 2) + "<"
    )
    yield from wrapped(_summary(job), 2)
    if straggler := job.straggler:
        sides = f"rank {straggler.peer.number}", f"rank {straggler.rank.number}"
        yield from text.columns(list(comparison_rows(straggler.spent, sides)), "<<>>>")
    yield ""


def as_records(job: Job) -> dict[str, Any]:
    straggler = job.straggler
    return {
        "ranks": _rows(job),
        "straggler": straggler.rank.number if straggler else None,
        "straggler_against": (
            {"rank": straggler.peer.number, **comparison_records(straggler.spent)}
            if straggler
            else None
        ),
        "missing_ranks": job.missing,
        "summary": _summary(job),
    }
