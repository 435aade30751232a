"""The tables of docs/measurements.md."""

import re
from collections.abc import Callable
from typing import Any

import pandas as pd

from recordings import Recordings, Runs, Table, on, share, span, table, three_digits
from streamlap import text

MEBI = 2**20
FULL = f"size:{64 * MEBI}"
LOSS = f"float/{FULL}/shape:64x16x256x256"
IMAGE = f"size:{256 * MEBI}/shape:16384x16384/radius:5"
FILLS = ("strided", "transposed", "gathered", "converted", "narrowed", "narrowed_pixels")
# A row's label, and its benchmark's name with room for the schedule and the memory.
PIPELINES = {
    "Sum, 256 Ki elements": "vector_sum/plain/{}/size:262144",
    "Sum, 4 Mi": f"vector_sum/plain/{{}}/size:{4 * MEBI}",
    "Sum, 64 Mi": f"vector_sum/plain/{{}}/{FULL}",
    "Balanced sum, 64 Mi": f"vector_sum/work2560/{{}}/{FULL}",
    "Loss": f"pixel_loss/fused/{{}}/{LOSS}",
    "Loss with its gradient": f"pixel_loss/fused_backward/{{}}/{LOSS}",
    "Box filter": f"box_filter/tuned_static/{{}}/{IMAGE}",
    "FDTD, 1 Ki cells": "fdtd/tuned/{}/double/size:1024/",
    "FDTD, 1 Mi cells": f"fdtd/tuned/{{}}/double/size:{MEBI}/",
}


def _gb_per_s(bytes_per_second: float) -> str:
    return f"{bytes_per_second / 1e9:.0f}"


def hosts(recordings: Recordings) -> Table:
    rows = []
    for name, run in recordings.runs.by_host.items():
        first, own = run.iloc[0], Runs({name: run})
        rates = (
            own.cell(f"^link/{way}/pinned/size:{256 * MEBI}$", "bytes_per_second", _gb_per_s)
            for way in ("h2d", "d2h", "duplex")
        )
        seconds = f"{run['wall_us'].sum() / 1e6:.0f} s" if "wall_us" in run else ""
        machine = [str(first[column]) for column in ("gpu", "driver", "cuda", "commit")]
        rows.append([f"`results/{name}`", *machine, *rates, seconds])
    rates_head = ["Upload, GB/s", "Download", "Both at once"]
    return table(["Host", "GPU", "Driver", "CUDA", "Commit", *rates_head, "All rows took"], rows)


def pipelines(recordings: Recordings) -> Table:
    runs, rows = recordings.runs, []
    for label, name in PIPELINES.items():
        pinned, staged, plain = map(name.format, ("auto/pinned", "auto/staged", "serial/pageable"))
        figures = (runs.cell(pinned, column) for column in ("bound_efficiency", "speedup"))
        from_pageable = runs.speed(staged, pinned), runs.speed(staged, plain)
        rows.append([label, runs.time(pinned), *figures, *from_pageable])
    head = ["Time, pinned", "Of the bound", "× one stream", "Pageable: × pinned", "× plain copies"]
    return table([f"Work {runs.where}", *head], rows)


def frames(recordings: Recordings) -> Table:
    runs, rows = recordings.runs, []
    for width, height in ((512, 512), (1920, 1080)):
        for memory in ("pinned", "pageable"):
            name = f"^frames/tone_map/{{}}/{memory}/size:{width * height}$"
            own = name.format("pipeline")
            speeds = (runs.speed(own, name.format(loop)) for loop in ("by_hand", "all_cores"))
            figures = runs.time(own), runs.cell(own, "bound_efficiency"), *speeds
            rows.append([f"{width}×{height}, {memory}", *figures])
    head = ["Time", "Of the bound", "× `by_hand`", "× `all_cores`"]
    return table([f"A frame {runs.where}", *head], rows)


def copies(recordings: Recordings) -> Table:
    runs = recordings.runs
    sizes = (256 * 1024, 4 * MEBI, 32 * MEBI, 256 * MEBI)
    variants = ("pageable", "staged", *FILLS)
    columns = [(way, size) for way in ("h2d", "d2h") for size in sizes]
    rows = (
        [f"`{variant}`"]
        + [runs.cell(f"^link/{way}/{variant}/size:{size}$", "efficiency") for way, size in columns]
        for variant in variants
    )
    head = [f"`{way}`, {text.count(size)}B" for way, size in columns]
    return table([f"× a pinned copy {runs.where}", *head], rows)


def narrowing(recordings: Recordings) -> Table:
    if not recordings.narrowing:
        return []
    rows = pd.concat(recordings.narrowing)
    speeds = rows.groupby("data", sort=False)["efficiency"]
    head = [f"256 MiB of real data {on(rows['gpu'])}", "× a pinned copy"]
    return table(head, ([str(data), span(each)] for data, each in speeds))


def contended(recordings: Recordings) -> Table:
    rows = []
    for runs in (recordings.runs, recordings.processes):
        if not runs.by_host:
            continue
        staged = pd.concat(runs.matching("^contended/[^/]+/staged/")).drop_duplicates("name")
        for row in staged.to_dict("records"):
            name = f"^{row['name']}$"
            figures = (runs.cell(name, column) for column in ("speedup", "compute_speed"))
            cores = runs.cell(name, "cpu_cores", "{:.1f}".format)
            rows.append([f"`{row['workload']}`, {text.count(row['size'])}B", *figures, cores])
    head = [f"Condition {recordings.runs.where}", "× plain copies", "Other work's speed", "Cores"]
    return table(head, rows)


def shared_memory(recordings: Recordings) -> Table:
    pairs = (
        ("Box filter", f"box_filter/dynamic/{IMAGE}", f"box_filter/static/{IMAGE}"),
        ("Tuned", f"box_filter/tuned_dynamic/{IMAGE}", f"box_filter/tuned_static/{IMAGE}"),
        ("Loss", f"pixel_loss/fused_dynamic/{LOSS}", f"pixel_loss/fused_static/{LOSS}"),
        ("Radius at run time", f"box_filter/dynamic_runtime/{IMAGE}", f"box_filter/static/{IMAGE}"),
    )
    runs = recordings.runs
    speeds = [runs.speed(f"^kernel/{own}$", f"^kernel/{other}$") for _, own, other in pairs]
    return table([runs.where, *(pair[0] for pair in pairs)], [["Dynamic, × static", *speeds]])


def _input_of(name: str) -> str:
    return name.partition("shape:")[2].replace("/", ", ").replace(":", " ")


def kernel_sweep(recordings: Recordings) -> Table:
    if not recordings.sweeps.by_host:
        return []
    cases = pd.concat(recordings.sweeps.by_host.values(), ignore_index=True)
    samples, radius = (
        cases["name"].str.extract(pattern, expand=False).astype(float)
        for pattern in (r"/shape:(\d+)x", r"/radius:(\d+)")
    )
    is_loss, large = cases["workload"].eq("pixel_loss"), 4 * cases["size"] / samples > 16 * MEBI
    groups = {
        "Loss or its gradient, samples up to 16 MiB": cases[is_loss & ~large],
        "The same, larger samples": cases[is_loss & large],
        "Box filter, radius 1 to 15": cases[radius <= 15],
        "Box filter, radius 25 and 50": cases[radius > 15],
    }
    rows = (
        [
            label,
            *map(share, group["efficiency"].quantile([0, 0.5, 1])),
            _input_of(group["name"].iloc[group["efficiency"].argmin()]),
        ]
        for label, group in groups.items()
        if not group.empty
    )
    head = [f"Efficiency {recordings.sweeps.where}", "Worst", "Median", "Best", "The worst input"]
    return table(head, rows)


def peers(recordings: Recordings) -> Table:
    leads: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for host in recordings.peers:
        for row in host["comparisons"]:
            peer = re.sub(r", (\d+ chunks|one stream|two streams)$", "", row["peer"])
            leads.setdefault((row["work"], peer), []).append(row)
    lines = (
        [
            work[0].upper() + work[1:],
            peer,
            str(len({row["input"] for row in rows})),
            span((row["times_faster"] for row in rows), three_digits),
        ]
        for (work, peer), rows in leads.items()
    )
    where = on(host["gpu"] for host in recordings.peers)
    return table([f"Work {where}", "Peer", "Inputs", "× that peer"], lines)


def model(recordings: Recordings) -> Table:
    runs = recordings.runs
    rows = []
    for label, column in (("The model", "predicted_us"), ("The closed form", "closed_form_us")):
        errors = [(run[column] / run["real_time"] - 1).abs() for run in runs.by_host.values()]
        cells = (
            span((float(each.quantile(q)) for each in errors), "{:.1%}".format) for q in (0.5, 0.9)
        )
        rows.append([label, *cells])
    return table([f"Error over pinned plans {runs.where}", "Median", "90th percentile"], rows)


TABLES: tuple[Callable[[Recordings], Table], ...] = (
    *(hosts, pipelines, frames, copies, narrowing, contended),
    *(shared_memory, kernel_sweep, peers, model),
)
