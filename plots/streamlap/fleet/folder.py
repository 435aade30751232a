"""What `fleet run` leaves for each node: a record of its state, and one CSV a process."""

import json
import re
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote

from streamlap.errors import InputError, reading

SCHEMA = 1
RECORD_NAME = "node.json"
ALONE, REMOTE, TOGETHER = "alone", "remote", "together"
# In all, after each round. The median of three outvotes one bad moment. Only a suspect that is then
# still in doubt goes on.
RUNS_OF_A_SUSPECT = (3, 7, 11)
_RUN_NAME = re.compile(rf"gpu(.+)\.({ALONE}|{REMOTE}|{TOGETHER}\d+)\.\d+\.csv")


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    MEASURED = "measured"
    DRAINED = "drained"
    DOWN = "down"
    REFUSED = "refused"
    NO_GPU = "no_gpu"
    HUNG = "hung"
    FAILED = "failed"
    DEADLINE = "deadline"
    CANCELLED = "cancelled"
    # Only `fleet check` finds these two.
    UNREADABLE = "unreadable"
    INCOMPLETE = "incomplete"


NOT_RUN_TO_THE_END = {
    State.QUEUED,
    State.RUNNING,
    State.DRAINED,
    State.DOWN,
    State.REFUSED,
    State.DEADLINE,
    State.CANCELLED,
}


@dataclass(frozen=True)
class Failure:
    """Why a GPU was not measured or, if `gpu` is empty, a whole node."""

    state: State
    reason: str
    gpu: str = ""


@dataclass
class Record:
    """A node's state. While its job lives only the job saves it, and otherwise only `fleet run`."""

    node: str
    state: State = State.QUEUED
    failures: list[Failure] = field(default_factory=list)
    suspects: list[str] = field(default_factory=list)
    # Each suspect that was still in doubt, once for each further round that it has been given.
    doubted: list[str] = field(default_factory=list)

    def runs_due(self, gpu: str) -> int:
        if gpu not in self.suspects:
            return 1
        return RUNS_OF_A_SUSPECT[min(self.doubted.count(gpu), len(RUNS_OF_A_SUSPECT) - 1)]

    def gpus_of_each_run(self, gpus: list[str]) -> list[list[str]]:
        """Those of `gpus` that are to be measured alone in the first run, the second and so on."""
        runs = range(max(map(self.runs_due, gpus), default=0))
        return [[gpu for gpu in gpus if self.runs_due(gpu) > done] for done in runs]

    @classmethod
    def load(cls, folder: Path) -> Self:
        with reading(folder / RECORD_NAME):
            text = (folder / RECORD_NAME).read_text(encoding="utf-8-sig")
            try:
                saved = json.loads(text)
                if saved["schema"] > SCHEMA:
                    raise InputError(
                        f"has schema {saved['schema']}, and this version reads up to {SCHEMA}; "
                        "upgrade streamlap"
                    )
                failures = [
                    Failure(State(entry["state"]), str(entry["reason"]), str(entry["gpu"]))
                    for entry in saved["failures"]
                ]
                suspects = list(map(str, saved["suspects"]))
                doubted = list(map(str, saved.get("doubted", [])))
                return cls(str(saved["node"]), State(saved["state"]), failures, suspects, doubted)
            except (ValueError, KeyError, TypeError, RecursionError):
                raise InputError("is damaged; delete it to measure the node again") from None

    def save(self, folder: Path, state: State, *failures: Failure) -> None:
        """Saves the record in a new state. Readers see the old file or the new one, never part."""
        self.state, self.failures = state, list(failures)
        with reading(folder):
            folder.mkdir(parents=True, exist_ok=True)
            draft = folder / f".{RECORD_NAME}"
            draft.write_text(json.dumps({"schema": SCHEMA, **asdict(self)}, indent=1) + "\n")
            draft.replace(folder / RECORD_NAME)

    def fail(self, folder: Path, state: State, reason: str) -> None:
        self.save(folder, state, Failure(state, reason))


def node_folder(root: Path, node: str) -> Path:
    return root / "nodes" / quote(node, safe="")


def record_of(root: Path, node: str) -> Record:
    """A new record, if the node has none."""
    folder = node_folder(root, node)
    return Record.load(folder) if (folder / RECORD_NAME).exists() else Record(node)


def run_name(gpu: str, placement: str, number: int) -> str:
    return f"gpu{quote(gpu, safe='')}.{placement}.{number}.csv"


def parse_run_name(name: str) -> tuple[str, str]:
    """The GPU and the placement. Any other file is taken for a GPU measured alone."""
    match = _RUN_NAME.fullmatch(name)
    return (unquote(match[1]), match[2]) if match else ("", ALONE)
