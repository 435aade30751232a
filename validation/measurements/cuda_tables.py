"""The tables of docs/cuda.md."""

from collections.abc import Callable

from recordings import Recordings, Table, table

TIMERS = {
    "host_no_wait": "the host's clock around the launch",
    "host_wait": "and around a wait",
    "events": "two events",
    "gated_events": "events behind a held stream",
    "gated_less_offset": "less an empty kernel's reading",
    "cupti": "includes the kernel's start and exit",
}
MISTAKES = {
    "other_stream": "Events on another stream than the 1 ms kernel",
    "events_in_loop": "Events made inside a 200-step loop and read after it",
    "host_work": "Events around 1 ms of host work, while the stream is busy",
    "never_recorded": "Waiting for an event that was never recorded, after a 1 ms kernel",
    "summed_spans": "Four streams' upload spans added up as busy time",
}
WAITS = (
    *("device", "stream", "event", "timed_event", "event_query"),
    *("pinned_counter", "blocking_event", "host_function"),
)
PAIRS = (
    ("host_and_kernel", "asynchronous", "waited"),
    ("host_and_copy", "pinned", "pageable"),
    ("copy_and_kernel", "two_streams", "one_stream"),
    ("upload_and_download", "two_streams", "one_stream"),
    ("two_copies", "opposite_ways", "same_way"),
    ("two_devices", "asynchronous", "waited"),
)
HAZARDS = {
    "none|malloc|malloc_async|malloc_host": (
        "None, `cudaMalloc`, `cudaMallocAsync` or `cudaHostAlloc`"
    ),
    "memset|device_copy|null_stream": (
        "`cudaMemset`, `cudaMemcpy` within the device, or a kernel on the default stream"
    ),
    "free|free_host": "`cudaFree` or `cudaFreeHost`",
    "pageable_copy": "`cudaMemcpyAsync` to pageable memory",
}
_tenths = "{:,.1f}".format
_whole = "{:,.0f}".format


def timers(recordings: Recordings) -> Table:
    runs = recordings.runs
    rows = (
        [f"`{timer}`: {words}"]
        + [
            runs.cell(
                f"^timing/kernel/{timer}/length_us:{us}$", "timer_error_us", "{:+z,.1f}".format
            )
            for us in (1, 100, 10_000)
        ]
        for timer, words in TIMERS.items()
    )
    return table([f"Error in µs {runs.where}, for a kernel of", "1 µs", "100 µs", "10 ms"], rows)


def mistakes(recordings: Recordings) -> Table:
    runs = recordings.runs
    rows = (
        [f"`{name}`", words]
        + [runs.cell(f"^timing/{name}/{way}$", form=_whole) for way in ("wrong", "right")]
        for name, words in MISTAKES.items()
    )
    return table([f"Mistake {runs.where}", "", "Wrong, µs", "Right, µs"], rows, labels=2)


def waits(recordings: Recordings) -> Table:
    runs = recordings.runs
    readings = (
        ("An empty kernel", 0, "real_time", _tenths),
        ("A 1 ms kernel", 1000, "real_time", _whole),
        ("CPU time for that", 1000, "cpu_time", _whole),
    )
    rows = (
        [label] + [runs.cell(f"^sync/wait/{wait}/length_us:{us}$", column, form) for wait in WAITS]
        for label, us, column, form in readings
    )
    return table([f"µs {runs.where}", *(f"`{wait}`" for wait in WAITS)], rows)


def pairs(recordings: Recordings) -> Table:
    runs, rows = recordings.runs, []
    for name, case, control in PAIRS:
        own, other = (
            runs.cell(f"^concurrency/{name}/{way}$", "speedup") for way in (case, control)
        )
        if own:
            rows.append([f"`{name}`", f"`{case}`", own, f"`{control}`", other])
    return table([f"Pair {runs.where}", "Case", "Speed-up", "Control", "Speed-up"], rows)


def small_kernels(recordings: Recordings) -> Table:
    runs, counts = recordings.runs, (2, 8, 16, 32, 64, 256)
    rows = (
        [f"`{kind}`: {words}"]
        + [runs.cell(f"small_kernels/{kind}/streams:{n}$", "speedup", _tenths) for n in counts]
        for kind, words in (("single", "one 0.5 ms kernel each"), ("chained", "two in a row"))
    )
    return table([f"Speed-up {runs.where}, with this many streams", *map(str, counts)], rows)


def hazards(recordings: Recordings) -> Table:
    runs, kinds = recordings.runs, ("blocking", "non_blocking", "per_thread")
    rows = (
        [call] + [runs.cell(f"^hazard/(?:{names})/{kind}$", "speedup", _tenths) for kind in kinds]
        for names, call in HAZARDS.items()
    )
    return table([f"The call {runs.where}", *(f"`{kind}`" for kind in kinds)], rows)


TABLES: tuple[Callable[[Recordings], Table], ...] = (
    *(timers, mistakes, waits),
    *(pairs, small_kernels, hazards),
)
