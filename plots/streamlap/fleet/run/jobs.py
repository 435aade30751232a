"""One Slurm job a node: submits them, watches them, and gives each node its final state."""

import math
import shlex
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from streamlap.fleet.folder import Failure, State, node_folder, record_of
from streamlap.fleet.run import reasons, slurm
from streamlap.fleet.run.benchmark import Benchmark
from streamlap.fleet.run.node import command_for
from streamlap.fleet.run.processes import lines_in
from streamlap.fleet.run.reasons import Clears
from streamlap.fleet.run.request import requests_for

_LOG_NAME = "job.log"
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.25, 15.0
# A network file system may show a node's last write this much later.
_SECONDS_FOR_FILES = 90
_SECONDS_TO_CANCEL = 10
# For a busy controller to act on a request that it did not answer.
_SECONDS_TO_SETTLE = 15
# The scheduler may take a minute to renew a pending job's reason.
_SECONDS_FOR_REASONS = 90
_STATE_AFTER = {"TIMEOUT": State.HUNG, "CANCELLED": State.CANCELLED, "DEADLINE": State.DEADLINE}


class _OwnJobs:
    """Tells a per-user limit that the user's jobs fill from one that no job of ours fits under."""

    def __init__(self) -> None:
        self._ended: set[str] = set()
        self._last_ran = -math.inf

    def may_make_room(self, *, count_pending: bool) -> bool:
        jobs = slurm.own_jobs().values()
        ended = {job.id for job in jobs if job.ended}
        states = {job.state for job in jobs if not job.ended}
        if states - {"PENDING"} or ended - self._ended:
            self._last_ran = time.monotonic()
        self._ended = ended
        ran_lately = time.monotonic() - self._last_ran < _SECONDS_FOR_REASONS
        return ran_lately or (count_pending and "PENDING" in states)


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
        self._partitions = ",".join(sorted({name for node in nodes for name in node.partitions}))
        limits = slurm.partitions()
        # For each node, those that Slurm has not refused.
        self._requests = {node.name: requests_for(node, limits, options) for node in nodes}
        self._queue, self._own_jobs = slurm.Queue(root), _OwnJobs()
        self._known: set[str] = set()  # job numbers
        self._asked: set[str] = set()  # nodes for which this run has called sbatch
        self._unrecorded: set[str] = set()  # nodes whose records are yet to say "queued"
        self._refusals: dict[str, list[str]] = defaultdict(list)
        self._holdups: set[str] = set()  # why sbatch takes no more jobs for now
        self._submit_after = -math.inf
        self._waiting: list[str] = []
        self._active: dict[str, slurm.Job] = {}
        self._vague_since: dict[str, float] = {}
        self._completed_at: dict[str, float] = {}
        self._finished: Counter[State] = Counter()

    def measure(self, names: Sequence[str], deadline: float) -> None:
        """Returns once each node has its state. `deadline` is by `time.monotonic`."""
        self._finished.clear()
        self._waiting, self._unrecorded = list(names), set(names)
        try:
            self._watch(deadline)
        except BaseException:
            self._abandon(State.CANCELLED, "fleet run was interrupted")
            raise
        self._abandon(State.DEADLINE, "the deadline passed")

    def _watch(self, deadline: float) -> None:
        began, shown = time.monotonic(), ""
        while (self._waiting or self._active) and time.monotonic() < deadline:
            try:
                jobs = self._queue.jobs()
                self._adopt(jobs)
                self._collect(jobs)
                self._drop_unavailable()
                self._drop_hopeless()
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

    def _pending(self) -> dict[str, slurm.Job]:
        return {name: job for name, job in self._active.items() if job.state == "PENDING"}

    def _progress(self) -> str:
        pending = self._pending().values()
        counts = {
            **{state.value: count for state, count in self._finished.items()},
            "running": len(self._active) - len(pending),
            "waiting": len(self._waiting) + len(pending),
        }
        words = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
        why = Counter(job.reason.partition(", UnavailableNodes")[0] for job in pending)
        del why["None"]
        causes = [f"{count} for {reason}" for reason, count in sorted(why.items())]
        causes += sorted(self._holdups) if self._waiting else []
        return f"nodes: {words}" + (f" ({'; '.join(causes)})" if causes else "")

    def _finish(self, name: str, failure: Failure | None = None) -> None:
        """Without a failure, the record stays as the job left it."""
        record = record_of(self._root, name)
        if failure and record.state != State.MEASURED:
            record.fail(node_folder(self._root, name), failure.state, failure.reason)
        self._active.pop(name, None)
        self._finished[record.state] += 1

    def _adopt(self, jobs: Mapping[str, slurm.Job]) -> None:
        """Takes the jobs of a `fleet run` that was killed, and those whose number never came."""
        for job in jobs.values():
            if job.id in self._known or job.node not in self._requests:
                continue
            is_live = not job.ended and job.state != "COMPLETING"
            if job.node in self._waiting and (is_live or job.node in self._asked):
                self._track(job)
            elif job.state == "PENDING":  # it came so late that the node has had another
                self._queue.cancel(job.id)
            self._known.add(job.id)
        for name in self._unrecorded.intersection(self._waiting):
            record_of(self._root, name).save(node_folder(self._root, name), State.QUEUED)
        self._unrecorded.clear()

    def _track(self, job: slurm.Job) -> None:
        self._waiting.remove(job.node)
        self._active[job.node] = job
        self._known.add(job.id)

    def _submit(self, deadline: float) -> None:
        if time.monotonic() < self._submit_after:
            return
        self._holdups.clear()
        full = set()  # partitions may have limits of their own
        for name in list(self._waiting):
            if len(self._active) >= self._most_jobs or time.monotonic() >= deadline:
                return
            request, folder = self._requests[name][0], node_folder(self._root, name)
            if request in full:
                continue
            (folder / _LOG_NAME).unlink(missing_ok=True)
            self._asked.add(name)
            try:
                command = command_for(folder, self._benchmark)
                number = self._queue.submit(name, request, command, folder / _LOG_NAME)
                self._track(slurm.Job(number, name, "PENDING", "None"))
            except slurm.SlurmError as error:
                complaint = str(error)
                if reasons.is_busy(complaint):
                    self._holdups.add(complaint)
                    self._submit_after = time.monotonic() + _SECONDS_TO_SETTLE
                    return
                if self._may_be_accepted(complaint):
                    self._holdups.add(complaint)
                    full.add(request)
                else:
                    self._waiting.remove(name)
                    self._refuse(name, complaint)

    def _may_be_accepted(self, complaint: str) -> bool:
        clears = reasons.of_refusal(complaint)
        if clears == Clears.WITH_OWN_JOBS:
            return self._own_jobs.may_make_room(count_pending=True)
        return clears == Clears.IN_TIME

    def _refuse(self, name: str, why: str) -> None:
        """The node waits again if it has another request to try."""
        self._active.pop(name, None)
        if name in self._asked:  # otherwise an earlier run made the request
            self._refusals[name].append(f"{why}, with {shlex.join(self._requests[name].pop(0))}")
        if self._requests[name]:
            self._waiting.append(name)
        else:
            self._finish(name, Failure(State.REFUSED, "; ".join(self._refusals[name])))

    def _drop_hopeless(self) -> None:
        """By default, Slurm accepts a job that is past a limit, and keeps it pending for ever."""
        pending = [(job, reasons.of_pending(job.reason)) for job in self._pending().values()]
        hopeless = [job for job, clears in pending if clears == Clears.NEVER]
        limited = [job for job, clears in pending if clears == Clears.WITH_OWN_JOBS]
        if limited and not self._own_jobs.may_make_room(count_pending=False):
            hopeless += limited
        for job, clears in pending:
            if clears == Clears.SOON_OR_NEVER:
                since = self._vague_since.setdefault(job.id, time.monotonic())
                hopeless += [job] if time.monotonic() - since > _SECONDS_FOR_REASONS else []
        for job in hopeless:
            self._queue.cancel(job.id)
            self._refuse(job.node, f"Slurm would never start job {job.id} ({job.reason})")

    def _drop_unavailable(self) -> None:
        """Slurm accepts a job for a drained node, and keeps it pending for ever."""
        pending = self._pending()
        if not (pending or self._waiting):
            return
        for name, node in slurm.nodes(self._partitions).items():
            if node.obstacle and name in pending:
                self._queue.cancel(pending[name].id)
                self._finish(name, node.obstacle)
            elif node.obstacle and name in self._waiting:
                self._waiting.remove(name)
                self._finish(name, node.obstacle)

    def _collect(self, jobs: Mapping[str, slurm.Job]) -> None:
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
        why = "".join(f" ({holdup})" for holdup in sorted(self._holdups))
        while self._waiting:
            failure = Failure(state, f"{reason} before its job was queued{why}")
            self._finish(self._waiting.pop(), failure)
