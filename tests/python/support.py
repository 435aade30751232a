"""Result files and traces for the tests, and the command as a user calls it."""

import csv
import json
import random
from pathlib import Path

from typer.testing import CliRunner

from streamlap.cli import app
from streamlap.errors import Status

FIXTURES = Path(__file__).parents[1] / "fixtures"
RECORDED = Path(__file__).parents[2] / "results" / "h100"
# The whole run that the demo shows.
LATEST = min(RECORDED.parent.glob("*/console.txt")).parent
ROW = {
    "name": "pipeline/sum",
    "iterations": 100,
    "real_time": 10_000.5,
    "time_unit": "us",
    "error_occurred": "false",
    "error_message": "",
    "skipped": "",
    "link_floor_us": 9_700.25,
    "kernel_alone_us": 300.0,
    "overlap": 0.95,
    "verified": "true",
    "warnings": "",
    "gpu": "H100",
    "schema": 1,
}


def _invoke(arguments, status):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code != Status.BUG, result.output
    assert status is None or result.exit_code == status, result.output
    return result


def streamlap(*arguments, status=0):
    return _invoke(arguments, status).output


def as_json(*arguments, status=0):
    return json.loads(_invoke([*arguments, "--format", "json"], status).stdout)


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0].keys())
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_runs(folder, runs, noise=0.002, others=(), **changes):
    """Processes of one link-bound benchmark and any others, with seeded noise in their times."""
    chance = random.Random(folder.name)
    for run in range(runs):
        rows = [ROW | changes, *(ROW | other for other in others)]
        write_rows(
            folder / f"run{run}.csv",
            [
                row | {"real_time": row["real_time"] and row["real_time"] * chance.gauss(1, noise)}
                for row in rows
            ],
        )
    return folder


def gpu_event(category, name, start, length, stream=13, correlation=-1, device=0):
    arguments = {"device": device, "stream": stream, "correlation": correlation}
    return {"ph": "X", "cat": category, "name": name, "ts": start, "dur": length, "args": arguments}


def host_event(name, start, length, correlation=-1, category="cuda_runtime", thread=1):
    return gpu_event(category, name, start, length, correlation=correlation) | {"tid": thread}


def write_trace(path, events):
    path.write_text(json.dumps({"traceEvents": events}))
    return path
