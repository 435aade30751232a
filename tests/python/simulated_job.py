"""Made-up ranks of one job, each with a clock of its own, and the waits that were planted in them.

Times are in µs. A collective starts on each rank when that rank is ready, and ends on all of them
a transfer's time after the last has arrived.
"""

import json
import random
from collections import defaultdict

from simulated_program import ALL_REDUCE
from support import gpu_event, host_event


class Job:
    def __init__(self, size, seed=0, jitter=20, describes_groups=True):
        self.size, self.chance, self._jitter = size, random.Random(seed), jitter
        self._describes_groups = describes_groups
        self.events = [[] for _ in range(size)]
        self.now = [1000] * size
        self.wait, self.transfer = defaultdict(int), defaultdict(int)

    def _launch(self, rank, name, start, length, stream=7, **details):
        events = self.events[rank]
        events.append(host_event("cudaLaunchKernel", start - 9, 5, len(events)))
        kernel = gpu_event("kernel", name, start, length, stream, len(events) - 1, rank % 8)
        events.append(kernel | {"args": kernel["args"] | details})
        self.now[rank] = start + length + 2

    def compute(self, length, slower=(), name="gemm"):
        for rank in range(self.size):
            own = length + dict(slower).get(rank, 0) + self.chance.randint(0, self._jitter)
            self._launch(rank, name, self.now[rank], own)

    def on_host(self, name, length, slower=()):
        for rank in range(self.size):
            own = length + dict(slower).get(rank, 0)
            self.events[rank].append(
                host_event(name, self.now[rank], own, category="user_annotation")
            )
            self.now[rank] += own + 10

    def collective(self, transfer, ranks=None, name=ALL_REDUCE, stream=20, group=None):
        ranks = list(ranks or range(self.size))
        last = max(self.now[rank] for rank in ranks)
        group = {
            "Process Group Name": str(stream),
            "Process Group Ranks": str(list(group or ranks)),
        }
        for rank in ranks:
            self.wait[rank] += last - self.now[rank]
            self.transfer[rank] += transfer
            length = last + transfer - self.now[rank]
            self._launch(
                rank,
                name,
                self.now[rank],
                length,
                stream,
                **(group if self._describes_groups else {}),
            )

    def write(self, folder, name="rank{}.json", ranks=None, says_rank=True, drift=0):
        folder.mkdir(exist_ok=True)
        for rank in ranks or range(self.size):
            offset, rate = self.chance.randrange(10**10), 1 + self.chance.uniform(-drift, drift)
            events = [
                each | {"ts": round(offset + rate * each["ts"], 3)} for each in self.events[rank]
            ]
            about = (
                {"distributedInfo": {"rank": rank, "world_size": self.size}} if says_rank else {}
            )
            whole = {"schemaVersion": 1, **about, "traceEvents": events}
            (folder / name.format(rank)).write_text(json.dumps(whole))
        return folder


def training(size=4, steps=8, loader=(), kernel=(), length=3000, **options):
    job = Job(size, **options)
    for _ in range(steps):
        job.on_host("enumerate(DataLoader)", 500, loader)
        job.compute(length, kernel)
        job.collective(600)
        job.compute(1000, name="optimizer")
        job.collective(40)
    return job
