"""One Slurm job a node: submits them, watches them, and gives each node its final state."""

import re
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from pathlib import Path

from streamlap.fleet.folder import Failure, State, node_folder, record_of
from streamlap.fleet.run import slurm
from streamlap.fleet.run.benchmark import Benchmark
from streamlap.fleet.run.node import command_for
from streamlap.fleet.run.processes import lines_in

_LOG_NAME = "job.log"
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.25, 15.0
# A network file system may show a node's last write this much later.
_SECONDS_FOR_FILES = 90
_SECONDS_TO_CANCEL = 10
_QUEUE_IS_FULL = re.compile(r"MaxSubmit|submit limit|temporarily unable", re.IGNORECASE)
_STATE_AFTER = {"TIMEOUT": State.HUNG, "CANCELLED": State.CANCELLED, "DEADLINE": State.DEADLINE}


class Jobs:
    """Measures nodes through Slurm, with at most `most_jobs` in its queue at once."""

    def __init__(
        self,
        root: Path,
        benchmark: Benchmark,
        nodes: Sequence[slurm.Node],
        options: Sequence[str],
        most_jobs: int,
        say: Callable[[str], None],
    ) -> None:
        self._root, self._benchmark, self._most_jobs, self._say = root, benchmark, most_jobs, say
        self._nodes = {node.name: node for node in nodes}
        self._partitions = ",".join(sorted({name for node in nodes for name in node.partitions}))
        self._queue = slurm.Queue(root, options)
        self._waiting: deque[str] = deque()
        self._active: dict[str, slurm.Job] = {}
        self._completed_at: dict[str, float] = {}
        self._finished: Counter[State] = Counter()

    def measure(self, names: Sequence[str], deadline: float) -> None:
        """Returns once each node has its state. `deadline` is by `time.monotonic`."""
        self._finished.clear()
        try:
            self._adopt_or_queue(names)
            self._watch(deadline)
        except BaseException:
            self._abandon(State.CANCELLED, "fleet run was interrupted")
            raise
        self._abandon(State.DEADLINE, "the deadline passed")

    def _adopt_or_queue(self, names: Sequence[str]) -> None:
        """The jobs of a `fleet run` that was killed are still there."""
        live = {job.node: job for job in self._queue.jobs().values() if not job.ended}
        for name in names:
            if name in live and live[name].state != "COMPLETING":
                self._active[name] = live[name]
            else:
                record_of(self._root, name).save(node_folder(self._root, name), State.QUEUED)
                self._waiting.append(name)

    def _watch(self, deadline: float) -> None:
        began, shown = time.monotonic(), ""
        while (self._waiting or self._active) and time.monotonic() < deadline:
            try:
                self._collect()
                self._drop_unavailable()
                self._submit(deadline)
                progress = self._progress()
            except slurm.SlurmError as error:
                progress = f"{error}; trying again"
            if progress != shown:
                self._say(shown := progress)
            if self._waiting or self._active:
                # Ever more rarely, to spare the controller.
                now = time.monotonic()
                pause = min(max(_SHORTEST_PAUSE, (now - began) / 10), _LONGEST_PAUSE)
                time.sleep(max(0, min(pause, deadline - now)))

    def _progress(self) -> str:
        pending = sum(job.state == "PENDING" for job in self._active.values())
        counts = {
            **{state.value: count for state, count in self._finished.items()},
            "running": len(self._active) - pending,
            "waiting": len(self._waiting) + pending,
        }
        return "nodes: " + ", ".join(f"{count} {word}" for word, count in counts.items() if count)

    def _finish(self, name: str, failure: Failure | None = None) -> None:
        """Without a failure, the record stays as the job left it."""
        record = record_of(self._root, name)
        if failure and record.state != State.MEASURED:
            record.fail(node_folder(self._root, name), failure.state, failure.reason)
        self._active.pop(name, None)
        self._finished[record.state] += 1

    def _submit(self, deadline: float) -> None:
        while self._waiting and len(self._active) < self._most_jobs and time.monotonic() < deadline:
            name = self._waiting[0]
            folder = node_folder(self._root, name)
            try:
                (folder / _LOG_NAME).unlink(missing_ok=True)
                number = self._queue.submit(
                    self._nodes[name], command_for(folder, self._benchmark), folder / _LOG_NAME
                )
                self._active[name] = slurm.Job(number, name, "PENDING", "None")
            except slurm.SlurmError as error:
                if "Unable to contact" in str(error):
                    raise
                if self._active and _QUEUE_IS_FULL.search(str(error)):
                    return
                self._finish(name, Failure(State.REFUSED, str(error)))
            self._waiting.popleft()

    def _drop_unavailable(self) -> None:
        """Slurm accepts a job for a drained node, and keeps it pending for ever."""
        pending = {name: job for name, job in self._active.items() if job.state == "PENDING"}
        if not (pending or self._waiting):
            return
        for name, node in slurm.nodes(self._partitions).items():
            if node.obstacle and name in pending:
                self._queue.cancel(pending[name].id)
                self._finish(name, node.obstacle)
            elif node.obstacle and name in self._waiting:
                self._waiting.remove(name)
                self._finish(name, node.obstacle)

    def _collect(self) -> None:
        jobs = self._queue.jobs() if self._active else {}
        for name, known in list(self._active.items()):
            job = jobs.get(known.id, slurm.Job(known.id, name, "COMPLETED", "None"))
            self._active[name] = job
            if job.state == "COMPLETED":
                self._collect_completed(job)
            elif job.ended:
                state = _STATE_AFTER.get(job.state, State.FAILED)
                self._finish(name, Failure(state, self._why_ended(job)))

    def _collect_completed(self, job: slurm.Job) -> None:
        since = self._completed_at.setdefault(job.id, time.monotonic())
        if record_of(self._root, job.node).state not in (State.QUEUED, State.RUNNING):
            self._finish(job.node)
        elif time.monotonic() - since > _SECONDS_FOR_FILES:
            self._finish(job.node, Failure(State.FAILED, f"job {job.id} ended without a result"))

    def _why_ended(self, job: slurm.Job) -> str:
        words = f"job {job.id} ended as {job.state}"
        words += "" if job.reason == "None" else f" ({job.reason})"
        log = node_folder(self._root, job.node) / _LOG_NAME
        if log.exists():
            return "; its last line was: ".join([words, *lines_in(log)[-1:]])
        if job.state == "FAILED":
            return f"{words}, and wrote no log: can the node write to {self._root}?"
        return words

    def _abandon(self, state: State, reason: str) -> None:
        """Cancels whatever is left."""
        if not (self._waiting or self._active):
            return
        try:
            self._queue.cancel()
            give_up = time.monotonic() + _SECONDS_TO_CANCEL
            # Until a job has ended, it may still save its record over ours.
            while time.monotonic() < give_up and not all(
                job.ended for job in self._queue.jobs().values()
            ):
                time.sleep(_SHORTEST_PAUSE)
        except slurm.SlurmError as error:
            self._say(f"{error}; cancel the jobs with: scancel --name={self._queue.name}")
        for name, job in list(self._active.items()):
            why = "" if job.reason == "None" else f" ({job.reason})"
            self._finish(name, Failure(state, f"{reason} with its job {job.state.lower()}{why}"))
        while self._waiting:
            self._finish(self._waiting.pop(), Failure(state, f"{reason} before its job was queued"))
