"""The columns that are read, whatever the format."""

SCHEMA = 1
MICROSECONDS_IN = {"ns": 1e-3, "us": 1.0, "µs": 1.0, "ms": 1e3, "s": 1e6}
# No clock gives a time outside these, and ratios of such times could overflow.
SHORTEST_US, LONGEST_US = 1e-18, 1e18

RUN = ("run_id", "started", "host", "gpu", "driver", "cuda", "commit")
TEXT = (
    "name",
    "time_unit",
    "error_occurred",
    "error_message",
    "skipped",
    "verified",
    "aggregate_name",
    "family",
    "schedule",
    "memory",
    "limit",
    "warnings",
    "context",  # the rest of what JSON says of the machine, as a JSON object
    "timer",  # which of nvbench's times it is; `cpu_only` too for a stock time that is not manual
    *RUN,
)
NUMBERS = (
    "iterations",
    "real_time",
    "cpu_time",
    "batch_us",  # nvbench's time for launches back to back
    "link_floor_us",
    "kernel_alone_us",
    "efficiency",
    "overlap",
    "core_slowdown",
    "schema",
)

# Only the report needs these, and leaving them out keeps a large comparison small.
DETAIL_TEXT = ("workload", "variant", "dtype", "label", "overlap_note", "kernel_times_us")
DETAIL_NUMBERS = (
    "size",
    "streams",
    "chunks",
    "floor_us",
    "speedup",
    "bytes_per_second",
    "predicted_us",
    "closed_form_us",
    "timer_error_us",
    "bytes_h2d",
    "bytes_d2h",
    "bound_us",
    "bound_efficiency",
    "cpu_cores",
    "compute_speed",
)


def wanted(detailed: bool) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The text columns and the numeric ones."""
    return (TEXT + DETAIL_TEXT, NUMBERS + DETAIL_NUMBERS) if detailed else (TEXT, NUMBERS)
