"""A host program on a simple GPU, which gives its own PyTorch-style trace. Times are in µs.

It shares no code with the replay, so a program run with and without a fault checks a prediction.
"""

import json
from collections import defaultdict
from contextlib import contextmanager

from support import as_json, gpu_event, host_event

CALL, LATENCY = 5, 4
UP, DOWN = "Memcpy HtoD (Pinned -> Device)", "Memcpy DtoH (Device -> Pinned)"
PAGEABLE_UP = "Memcpy HtoD (Pageable -> Device)"
PAGEABLE_DOWN = "Memcpy DtoH (Device -> Pageable)"
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"


class Program:
    def __init__(self, pytorch=False, one_connection=False):
        self.events, self.now, self.thread = [], 1000, 1
        self._pytorch, self._one_connection = pytorch, one_connection
        self._free = defaultdict(int)  # when each stream and engine is

    def call(self, name, length=CALL):
        self.events.append(host_event(name, self.now, length, len(self.events), thread=self.thread))
        self.now += length
        return len(self.events) - 1

    def work(self, length):
        self.now += length

    def launch(self, name, length, stream=13, call_length=CALL, held=0, **details):
        is_copy = name.startswith("Memcpy")
        call = self.call("cudaMemcpyAsync" if is_copy else "cudaLaunchKernel", call_length)
        engine = name if is_copy or "ccl" in name else "compute"
        needs = (stream, engine, *(["connection"] if self._one_connection else []))
        start = max(self.now + LATENCY, *(self._free[each] + 1 for each in needs)) + held
        self._free |= dict.fromkeys(needs, start + length)
        event = gpu_event("gpu_memcpy" if is_copy else "kernel", name, start, length, stream, call)
        event["args"] |= details
        self.events.append(event)

    def order(self, first, second):
        self.call("cudaEventRecord", 1)
        self.call("cudaStreamWaitEvent", 1)
        self.follow(first, second)

    def follow(self, first, second):
        """With no call, as the null stream orders others."""
        self._free[second] = max(self._free[first], self._free[second])

    def wait(self, stream=None):
        done = max(self._free.values()) if stream is None else self._free[stream]
        name = "cudaDeviceSynchronize" if stream is None else "cudaStreamSynchronize"
        self.call(name, max(done - self.now, 0) + 3)

    def poll(self, query):
        while self.now < max(self._free.values()):
            self.call(query, 4)
        self.call(query, 4)

    def copy(self, name, size, stream=7, call="cudaMemcpyAsync"):
        """As `Tensor.to` or cudaMemcpy does it: the host waits. Pageable memory gives 8 GB/s."""
        self.launch(name, 2 + size // (8000 if "Pageable" in name else 40_000), stream, bytes=size)
        launch = self.events[-2]
        if call == "cudaMemcpy" or name == PAGEABLE_DOWN:
            self.now = self._free[stream] + 2
            launch |= {"name": call, "dur": self.now - launch["ts"]}
        if self._pytorch:
            self.wait(stream)

    def free(self, call="cudaFree"):
        self.call(call, max(max(self._free.values()) - self.now, 0) + 300)

    @contextmanager
    def range(self, name, category="user_annotation"):
        start = self.now
        yield
        self.work(1)
        length = self.now - start
        self.events.append(host_event(name, start, length, category=category, thread=self.thread))

    @contextmanager
    def on_thread(self, thread):
        own, self.thread = self.thread, thread
        yield
        self.thread = own

    def write(self, path):
        about = {"schemaVersion": 1} if self._pytorch else {}
        path.write_text(json.dumps(about | {"traceEvents": self.events}))
        return path

    def trace(self, folder, *flags):
        return as_json("trace", self.write(folder / "program.json"), *flags)


def training(steps=4, loader=0, backward=2000, slow_step=None):
    program = Program(pytorch=True)
    for step in range(steps):
        with program.range(f"ProfilerStep#{step}"):
            with program.range("enumerate(DataLoader)#next"):
                program.work(loader)
            program.launch(UP, 3000 if step == slow_step else 100, 7)
            with program.range("forward"):
                program.launch("conv", 1000, 7)
            with program.range("backward"), program.on_thread(2):
                program.launch("conv_backward", backward, 7)
            program.wait(7)
    return program
