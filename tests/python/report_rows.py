"""Made-up rows for the report's tests, and the report's words for them."""

import html
import re

from support import ROW, streamlap, write_rows


def pipeline(schedule, memory, size, time, streams=1, chunks=1, **cells):
    counts = "" if schedule.startswith("auto") else f"/streams:{streams}/chunks:{chunks}"
    return ROW | {
        "name": f"pipeline/{cells.get('workload', 'sum')}/{schedule}/{memory}/size:{size}{counts}",
        "family": "pipeline",
        "workload": "sum",
        "variant": "",
        "schedule": schedule,
        "memory": memory,
        "size": size,
        "streams": streams,
        "chunks": chunks,
        "real_time": time,
        "bytes_h2d": size,
        "bytes_d2h": size,
        "link_floor_us": time / 2,
        "speedup": 1,
        "efficiency": 1.38,
        "bound_efficiency": 0.8,
        "limit": "",
        "label": "",
        "overlap_note": "",
        "kernel_times_us": "",
        **cells,
    }


MAP = [
    pipeline("serial", "pinned", 512, 200, overlap=0),
    pipeline("depth", "pinned", 512, 131, 2, 2, overlap=0.55, speedup=200 / 131),
    pipeline("depth", "pinned", 512, 102, 4, 16, overlap=0.91, speedup=200 / 102),
    pipeline("depth", "pinned", 512, 100, 32, 32, overlap=0.97, speedup=2),
]


def text_of_report(folder, rows):
    streamlap("report", write_rows(folder / "run.csv", rows), "-o", folder)
    page = re.sub("<[^>]*>", " ", (folder / "report.html").read_text())
    return " ".join(html.unescape(page).split())


def printed_advice(folder, rows):
    output = streamlap("report", write_rows(folder / "run.csv", rows), "-o", folder, "--advice")
    *advice, path = output.strip().splitlines()
    assert path == str(folder / "report.html")
    return " ".join(" ".join(advice).split())
