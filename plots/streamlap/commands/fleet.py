"""`streamlap fleet run` and `streamlap fleet check`."""

import math
import re
import signal
import socket
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamlap.commands.common import as_command, fraction
from streamlap.errors import InputError, Status, reading
from streamlap.text import printable

if TYPE_CHECKING:
    from streamlap.fleet.check.judge import Policy, Verdict

_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST_SECONDS = 365 * 86400


class FleetFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


_Baseline = Annotated[
    Path | None, typer.Option(help="Runs of healthy GPUs, for a model that has too few peers.")
]
_Threshold = Annotated[str, typer.Option(help="The least slowdown that names a GPU: 15% or 0.15.")]
_Format = Annotated[FleetFormat, typer.Option("--format")]
_ForSbatch = Annotated[str | None, typer.Option(help="Passed on to sbatch.")]

app = typer.Typer(
    help="Measure every GPU of a cluster, and name the slow ones.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


def _seconds(flag: str, text: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*)([smhd]?)", text)
    seconds = float(match[1]) * _SECONDS_IN[match[2] or "s"] if match else math.nan
    if not 0 < seconds <= _LONGEST_SECONDS:
        raise InputError(f"{flag}: '{text}' is not a time such as 90s, 30m or 12h")
    return seconds


def _say(words: str) -> None:
    typer.echo(printable(words), err=True)


def _policy(threshold: str, baseline: Path | None) -> "Policy":
    from streamlap.fleet.check.judge import Policy
    from streamlap.fleet.check.read import read_fleet

    policy = Policy(fraction(threshold), read_fleet(baseline) if baseline else None)
    for entry in policy.baseline.unmeasured if policy.baseline else ():
        _say(f"warning: the baseline lacks {entry.host or 'a file'}: {entry.reason}")
    return policy


def _show(verdict: "Verdict", output_format: FleetFormat) -> Status:
    from streamlap.fleet.check import render

    as_text = render.as_json if output_format == FleetFormat.JSON else render.as_table
    typer.echo(as_text(verdict))
    return Status.FAILED if verdict.outliers or verdict.unmeasured else Status.FINE


@app.command()
@as_command
def run(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="A folder that the nodes share.")
    ],
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="-- COMMAND", help="What to run in place of streamlap-bench."),
    ] = None,
    partition: Annotated[str | None, typer.Option(help="Only this partition's nodes.")] = None,
    nodes: Annotated[
        str | None, typer.Option(metavar="LIST", help="Only these, such as gpu[01-16].")
    ] = None,
    constraint: Annotated[str | None, typer.Option(help="Only nodes with these features.")] = None,
    account: _ForSbatch = None,
    qos: _ForSbatch = None,
    reservation: _ForSbatch = None,
    time: _ForSbatch = None,
    sbatch: Annotated[
        list[str] | None, typer.Option(metavar="OPTION", help="Any other: --sbatch=--nice=100.")
    ] = None,
    max_jobs: Annotated[int, typer.Option(min=1, help="In Slurm's queue at once.")] = 500,
    deadline: Annotated[str, typer.Option(help="For the whole run, waiting included.")] = "12h",
    timeout: Annotated[str, typer.Option(help="For one process of the benchmark.")] = "2m",
    local: Annotated[
        bool, typer.Option("--local", help="Measure this machine, though there is a Slurm.")
    ] = False,
    baseline: _Baseline = None,
    threshold: _Threshold = "10%",
    output_format: _Format = FleetFormat.TABLE,
) -> None:
    """Measure each node in a Slurm job of its own, or else this machine, and check the results.

    Running it again resumes. Exits 1 if a GPU is named or unmeasured.
    """
    from streamlap.fleet.folder import State
    from streamlap.fleet.run import jobs, rounds, slurm
    from streamlap.fleet.run.benchmark import Benchmark, default_command

    root, seconds = output.absolute(), _seconds("--deadline", deadline)
    benchmark = Benchmark(command or default_command(), _seconds("--timeout", timeout))
    policy = _policy(threshold, baseline)
    given = {
        "account": account,
        "constraint": constraint,
        "qos": qos,
        "reservation": reservation,
        "time": time,
    }
    options = [f"--{name}={value}" for name, value in given.items() if value is not None]
    options += map(slurm.checked_option, sbatch or ())
    local = local or not slurm.is_present()
    launcher: rounds.Launcher
    if not local:
        selected = slurm.select_nodes(partition, nodes, constraint)
        names = [node.name for node in selected]
        launcher = jobs.Jobs(root, benchmark, selected, options, max_jobs, _say)
    elif options or partition is not None or nodes is not None:
        raise InputError("options for Slurm were given, but there is no Slurm here, or --local too")
    else:
        names, launcher = [socket.gethostname()], rounds.ThisMachine(root, benchmark, _say)

    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        verdict = rounds.measure_fleet(root, names, launcher, policy, seconds, _say)
    finally:
        signal.signal(signal.SIGTERM, previous)
    status = _show(verdict, output_format)
    no_gpu = {entry.state for entry in verdict.unmeasured} == {State.NO_GPU}
    raise typer.Exit(Status.NO_GPU if local and no_gpu and verdict.fleet.gpus.empty else status)


@app.command()
@as_command
def check(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Runs, at any depth.")],
    baseline: _Baseline = None,
    threshold: _Threshold = "10%",
    strict: Annotated[
        bool, typer.Option("--strict", help="Also fail a GPU that has too few peers to be judged.")
    ] = False,
    output_format: _Format = FleetFormat.TABLE,
    page: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each figure's distribution, as HTML.")
    ] = None,
    node_list: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the named hosts, for scontrol.")
    ] = None,
) -> None:
    """Name the GPUs that are slower than their peers, and the likely cause.

    Exits 1 if a GPU is named or unmeasured, and 2 for bad input.
    """
    from streamlap.fleet.check.judge import judge
    from streamlap.fleet.check.read import read_fleet
    from streamlap.fleet.check.render import as_node_list

    policy = _policy(threshold, baseline)
    verdict = judge(read_fleet(folder), policy)
    status = _show(verdict, output_format)
    if page:
        from streamlap.fleet.check.page import as_page

        _write(page, as_page(verdict))
    if node_list:
        _write(node_list, as_node_list(verdict))
    raise typer.Exit(Status.FAILED if strict and verdict.unjudged else status)


def _write(path: Path, text: str) -> None:
    with reading(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="backslashreplace")
