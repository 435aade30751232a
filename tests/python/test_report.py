import csv
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from support import FIXTURES, RECORDED, ROW, streamlap, write_rows

FIGURES = {
    "timeline",
    "streams",
    "streams_by_chunks",
    "work_dial",
    "link",
    "kernels",
    "kernel_inputs",
    "kernel_sweeps",
    "shared_memory",
    "timers",
    "hazards",
    "model",
}
HEADLINE_LOSS = "kernel/pixel_loss/fused/float/size:67108864/shape:64x16x256x256"
HOSTILE = r"</title><script>document.title='run'</script> $\broken{$ {{ 7 * 7 }}"
# Appended to a copy of the page, to ask the browser what it made of it.
PROBE = """<script>addEventListener("load", () => {
  const drawn = [...document.images].filter(image => image.naturalWidth > 0).length;
  const wide = document.documentElement.scrollWidth > innerWidth;
  document.body.textContent = `drawn=${drawn} wide=${wide} scripts=${document.scripts.length}`;
})</script>"""


def recorded_rows():
    with (RECORDED / "run.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def words_in(svg):
    return " ".join(ElementTree.parse(svg).getroot().itertext())


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    assert streamlap("report", RECORDED, "-o", folder).strip() == str(folder / "report.html")
    return folder


def test_a_whole_run_gives_every_figure_after_the_advice(whole):
    assert {path.stem for path in whole.glob("*.svg")} == FIGURES
    assert not any("mathdefault" in words_in(path) for path in whole.glob("*.svg"))
    page = (whole / "report.html").read_text()
    places = [page.index(f'id="{name}"') for name in ("advice", "timeline", "findings", "streams")]
    assert places == sorted(places)
    assert page.count("<li>") <= 4
    assert "more streams than" not in page
    assert page.count(" src=") == page.count(' src="data:') == len(FIGURES)


def test_the_first_releases_rows_and_timelines_are_still_drawn(tmp_path):
    shutil.copy(RECORDED / "gate" / "single" / "default.csv", tmp_path)
    shutil.copytree(FIXTURES / "timelines1", tmp_path / "timelines")
    streamlap("report", tmp_path, "-o", tmp_path)
    assert {path.stem for path in tmp_path.glob("*.svg")} >= FIGURES - {"kernel_sweeps"}
    assert "taper" in words_in(tmp_path / "timeline.svg")


def pipeline(schedule, memory, size, time, **cells):
    return ROW | {
        "name": f"pipeline/sum/{schedule}/{memory}/size:{size}",
        "family": "pipeline",
        "workload": "sum",
        "schedule": schedule,
        "memory": memory,
        "size": size,
        "real_time": time,
        "bytes_h2d": size,
        "bytes_d2h": size,
        "speedup": 1,
        "efficiency": 1.38,
        "bound_efficiency": 0.9,
        "limit": "",
        "label": "",
        **cells,
    }


def text_of_report(folder, rows):
    streamlap("report", write_rows(folder / "run.csv", rows), "-o", folder)
    return " ".join(re.sub("<[^>]*>", " ", (folder / "report.html").read_text()).split())


def test_the_advice_names_memory_schedule_gain_and_size(tmp_path):
    rows = [
        pipeline("taper", "pinned", 2**9, 10, speedup=1.01),
        pipeline("taper", "pinned", 2**19, 100, speedup=1.2),
        pipeline("auto", "pinned", 2**29, 1000, speedup=1.5, label="zero_copy; host waits"),
        pipeline("serial", "pageable", 2**19, 500),
        pipeline("auto", "staged", 2**19, 250),
        pipeline("serial", "pageable", 2**29, 8160),
        pipeline("auto", "staged", 2**29, 1020),
        pipeline("", "pinned", 9, 50, family="frames", variant="pipeline", name="frames/a"),
        pipeline("", "pinned", 9, 60, family="frames", variant="by_hand", name="frames/b"),
    ]
    page = text_of_report(tmp_path, [{"variant": ""} | row for row in rows])
    assert "use auto (zero_copy): 1.50 times as fast as one stream at 1 GiB, and 0.90 of" in page
    assert "It pays from 1 MiB (1.20 times, with taper/pinned), and not at 1 KiB." in page
    assert "8.00 times as fast as plain copies" in page
    assert "gains 2.50 times at 1 MiB. It gains under 5% at 1 GiB." in page
    assert "by hand is 1.20 from pinned memory" in page
    assert "1.38" not in page.split("Rows")[0]


def printed_advice(folder, rows):
    output = streamlap("report", write_rows(folder / "run.csv", rows), "-o", folder, "--advice")
    *advice, path = output.strip().splitlines()
    assert path == str(folder / "report.html")
    return " ".join(" ".join(advice).split())


def test_the_console_gets_the_pages_advice_and_nothing_that_was_not_measured(tmp_path):
    rows = [pipeline("depth", "pinned", 512, 10, speedup=1.02)]
    words = "From pinned memory, keep it simple: no schedule that ran beats one stream at 1 KiB."
    assert words in text_of_report(tmp_path, rows)
    assert printed_advice(tmp_path, rows).startswith(f"What to do on this machine - {words}")
    assert printed_advice(tmp_path, [ROW]) == ""


def test_contended_rows_are_drawn_with_their_cores_and_the_other_streams_speed(tmp_path):
    def row(condition, memory, **cells):
        name = f"contended/{condition}/{memory}/size:{2**23}"
        cells = {"speedup": "", "cpu_cores": 1, "compute_speed": ""} | cells
        return pipeline("", memory, 2**23, 9, family="contended", name=name, **cells) | {
            "workload": condition
        }

    rows = [
        row("two_cores", "pageable"),
        row("two_cores", "staged", speedup=1.5, cpu_cores=1.9),
        row("matrix_products", "staged", speedup=6, cpu_cores=12, compute_speed=0.94),
    ]
    assert printed_advice(tmp_path, rows) == ""
    words = words_in(tmp_path / "contended.svg")
    assert words.count("two_cores, 8 MiB") == 1
    assert "1.50, 1.9 cores" in words
    assert "6.00, 12.0 cores, other stream at 0.94" in words


def test_rows_without_a_bound_fall_back_to_the_floor_and_say_so(tmp_path):
    page = text_of_report(tmp_path, [pipeline("depth", "pinned", 64, 10, bound_efficiency="")])
    assert "These rows have no bound" in page
    assert "1.38" in page.split("Rows")[0]


def test_kernels_are_drawn_against_channels_and_radius(tmp_path):
    def kernel(variant, axes, **cells):
        name = f"kernel/work/{variant}/size:64/{axes}"
        return pipeline("", "", 64, 10, family="kernel", name=name, efficiency=0.8, **cells) | {
            "variant": variant
        }

    rows = [
        kernel("fused", "shape:4x3x8x8", dtype="float", label="on chip"),
        kernel("fused", "shape:1x300x8x8", dtype="float", label="walk back"),
        *(kernel("tuned_runtime", f"shape:8x9/radius:{radius}") for radius in (0, 1, 50)),
    ]
    text_of_report(tmp_path, rows)
    (figure,) = tmp_path.rglob("kernel_sweeps.svg")
    for words in ("channels", "300", "fused, walk back", "radius", "8x9"):
        assert words in words_in(figure)


def test_a_beaten_bound_is_owned_up_to_and_arithmetic_is_no_fault(tmp_path):
    heavy = {"family": "kernel", "name": "kernel/heavy", "efficiency": 0.02}
    rows = [
        pipeline("zero_copy", "mapped", 64, 10, bound_efficiency=1.2),
        pipeline("", "", 64, 10, **heavy),
    ]
    page = text_of_report(tmp_path, rows)
    assert "The bound is wrong for cases that beat it by over 3%: 1" in page
    assert "0.02 arithmetic or latency" in page


@pytest.mark.parametrize("width", [500, 1280])
def test_chromium_draws_every_figure_without_the_files(whole, tmp_path, width):
    if not shutil.which("chromium"):
        pytest.skip("there is no chromium")
    page = (
        (whole / "report.html")
        .read_text()
        .replace("default-src 'none';", "default-src 'none'; script-src 'unsafe-inline';")
    )
    (tmp_path / "page.html").write_text(page + PROBE)
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        f"--user-data-dir={tmp_path}",
        f"--window-size={width},900",
    ]
    dom = subprocess.run(
        ["chromium", *flags, "--dump-dom", (tmp_path / "page.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    )
    assert f"drawn={len(FIGURES)} wide=false scripts=1" in dom.stdout


def test_a_filtered_run_gives_a_shorter_page_and_names_stay_text(tmp_path):
    rows = [
        row | {"workload": HOSTILE, "label": HOSTILE, "gpu": HOSTILE, "name": HOSTILE + row["name"]}
        for row in recorded_rows()
        if "plain/depth/pinned/size:262144" in row["name"]
    ]
    streamlap("report", write_rows(tmp_path / "run.csv", rows), "-o", tmp_path)
    assert {path.stem for path in tmp_path.glob("*.svg")} == {
        "streams",
        "streams_by_chunks",
        "model",
    }
    assert "<script" not in (tmp_path / "report.html").read_text()
    assert HOSTILE in words_in(tmp_path / "streams.svg")


def test_a_run_with_nothing_measured_says_why(tmp_path):
    skipped = [row for row in recorded_rows() if row["skipped"]]
    streamlap("report", write_rows(tmp_path / "run.csv", skipped), "-o", tmp_path)
    assert "Skipped: needs two GPUs" in (tmp_path / "report.html").read_text()


def test_history_goes_by_commit_and_marks_the_regression(tmp_path):
    (row,) = (row for row in recorded_rows() if row["name"].startswith(HEADLINE_LOSS))
    for day, (commit, factor) in enumerate([("ccc", 1), ("bbb", 1), ("aaa", 1.5)]):
        changed = {
            "commit": commit,
            "run_id": commit,
            "started": f"2030-01-0{day + 1}",
            "real_time": float(row["real_time"]) * factor,
        }
        write_rows(tmp_path / "runs" / commit / "run.csv", [row | changed])
    streamlap("report", tmp_path / "runs", "-o", tmp_path)
    words = words_in(tmp_path / "history.svg")
    assert words.index("ccc") < words.index("aaa")
    assert "time +50.0%" in words
    assert "Commit aaa" in (tmp_path / "report.html").read_text()
