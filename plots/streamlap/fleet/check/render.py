"""A verdict as text, as JSON and as a list of nodes."""

import json
import re
from collections import defaultdict
from dataclasses import asdict

from streamlap.errors import InputError
from streamlap.fleet.check.judge import Verdict
from streamlap.text import columns, plural, printable

_NODE_NAME = re.compile(r"(?!ALL$)\w[\w.-]*", re.ASCII | re.IGNORECASE)
_MOST_HOSTS_LISTED = 8


def summary(verdict: Verdict) -> str:
    counts = [f"{plural(verdict.judged, 'GPU')} judged", f"{len(verdict.outliers):,} named"]
    if verdict.unjudged:
        counts.append(f"{len(verdict.unjudged):,} not judged")
    if hosts := {entry.host or entry.reason for entry in verdict.unmeasured}:
        counts.append(f"{plural(len(hosts), 'host')} not fully measured")
    failed = verdict.outliers or verdict.unmeasured
    word = "FAIL" if failed else "NOT JUDGED" if verdict.unjudged else "PASS"
    return f"{word}: {', '.join(counts)}"


def _unmeasured_rows(verdict: Verdict) -> list[list[str]]:
    """A wrong account would otherwise give each of a thousand nodes the same line."""
    hosts = defaultdict(list)
    for entry in verdict.unmeasured:
        hosts[entry.gpu, entry.state.value, entry.reason].append(entry.host)
    rows = []
    for rest, names in hosts.items():
        if len(names) > _MOST_HOSTS_LISTED:
            rows.append([f"{names[0]} and {len(names) - 1:,} more", *rest])
        else:
            rows += [[name, *rest] for name in names]
    return rows


def as_table(verdict: Verdict) -> str:
    named = [
        [each.host, each.gpu, each.cause.replace("_", " "), str(each.runs), each.evidence]
        for each in verdict.outliers.values()
    ]
    unmeasured = _unmeasured_rows(verdict)
    paragraphs = [
        named and columns([["host", "GPU", "likely cause", "runs", "evidence"], *named], "<<<><"),
        unmeasured and columns([["unmeasured", "GPU", "state", "reason"], *unmeasured], "<<<<"),
        [*map(printable, verdict.notes), summary(verdict)],
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def as_json(verdict: Verdict) -> str:
    document = {
        "outliers": [asdict(outlier) for outlier in verdict.outliers.values()],
        "unmeasured": [asdict(entry) for entry in verdict.unmeasured],
        "unjudged": [asdict(gpu) for gpu in verdict.unjudged.values()],
        "judged": verdict.judged,
        "notes": verdict.notes,
    }
    return json.dumps(document, indent=2)


def as_node_list(verdict: Verdict) -> str:
    """The hosts of the named GPUs. Throws InputError for a name that Slurm would read as more."""
    hosts = sorted({outlier.host for outlier in verdict.outliers.values()})
    for host in hosts:
        if not _NODE_NAME.fullmatch(host):
            raise InputError(f"--node-list: '{host}' is not the name of one Slurm node")
    return ",".join(hosts) + "\n" if hosts else ""
