import csv
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from report_rows import MAP, pipeline, printed_advice, text_of_report
from support import FIXTURES, LATEST, RECORDED, streamlap, write_rows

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
    with (LATEST / "run.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def words_in(svg):
    return " ".join(ElementTree.parse(svg).getroot().itertext())


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    assert streamlap("report", LATEST, "-o", folder).strip() == str(folder / "report.html")
    return folder


def test_a_whole_run_gives_every_figure_after_the_advice(whole):
    assert {path.stem for path in whole.glob("*.svg")} >= FIGURES
    assert not any("mathdefault" in words_in(path) for path in whole.glob("*.svg"))
    page = (whole / "report.html").read_text()
    places = [
        page.index(f'id="{name}"')
        for name in ("advice", "timeline", "streams_by_chunks", "findings", "streams")
    ]
    assert places == sorted(places)
    assert "more streams than" not in page
    assert page.count(" src=") == page.count(' src="data:') == len(list(whole.glob("*.svg")))


def test_the_first_releases_rows_and_timelines_are_still_drawn(tmp_path):
    shutil.copy(RECORDED / "gate" / "single" / "default.csv", tmp_path)
    shutil.copytree(FIXTURES / "timelines1", tmp_path / "timelines")
    streamlap("report", tmp_path, "-o", tmp_path)
    assert {path.stem for path in tmp_path.glob("*.svg")} >= FIGURES - {"kernel_sweeps"}
    assert "taper" in words_in(tmp_path / "timeline.svg")


def test_the_map_has_each_cells_time_and_overlap(tmp_path):
    text_of_report(tmp_path, MAP)
    words = words_in(tmp_path / "streams_by_chunks.svg").split()
    assert {"200", "131", "102", "100", "0.00", "0.55", "0.91", "0.97"} <= set(words)


def test_the_transfer_plot_has_every_memory_and_fill(tmp_path):
    variants = ("pinned", "pageable", "staged", "strided", "gathered", "converted", "narrowed")
    rows = [
        pipeline("", "", size, 9, family="link", name=f"link/{way}/{variant}/size:{size}")
        | {"workload": way, "variant": variant}
        for way in ("h2d", "d2h")
        for variant in variants
        for size in ((2**28,) if variant in variants[3:] else (2**12, 2**28))
    ]
    text_of_report(tmp_path, rows)
    words = words_in(tmp_path / "link.svg")
    assert [words.count(word) for word in (*variants, "Device to host")] == [1] * 8


def test_copies_inside_a_kernel_and_each_kernels_time_are_shown(tmp_path):
    cells = {"overlap": "", "overlap_note": "in kernel", "speedup": 2}
    several = {"family": "kernel", "name": "kernel/two", "kernel_times_us": "a 1.5; b 2.0"}
    rows = [pipeline("auto", "pinned", 64, 10, **cells), pipeline("", "", 64, 10, **several)]
    page = text_of_report(tmp_path, rows)
    assert "with the copies inside the kernel" in page
    assert page.count("2.00 in kernel") == 2
    assert "kernel/two 10 µs a 1.5; b 2.0" in page


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["卷积", "बेंचमार्क", "مرشح", "🚀", "卷" * 400, "W" * 400])
def test_names_in_any_script_and_of_any_length_draw_without_a_warning(tmp_path, name):
    others = [{"family": family, "name": family + name} for family in ("kernel", "hazard", "")]
    rows = [*MAP, *(pipeline("", "", 64, 10, **cells) for cells in others)]
    text_of_report(tmp_path, [row | {"workload": name, "variant": name} for row in rows])
    assert name[-20:] in words_in(tmp_path / "streams_by_chunks.svg")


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
    assert f"drawn={len(list(whole.glob('*.svg')))} wide=false scripts=1" in dom.stdout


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
    assert HOSTILE[-40:] in words_in(tmp_path / "streams.svg")


def test_a_run_with_nothing_measured_says_why(tmp_path):
    skipped = [row for row in recorded_rows() if row["skipped"]]
    streamlap("report", write_rows(tmp_path / "run.csv", skipped), "-o", tmp_path)
    assert "Skipped: needs two GPUs" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("name", "runs", "title"),
    [
        (HEADLINE_LOSS, 1, "1 regression in all"),
        ("link/h2d/pinned/size:16777216", 1, "1 slowdown seen in a single run"),
        ("link/h2d/pinned/size:16777216", 2, "1 regression in all"),
    ],
)
def test_history_goes_by_commit_and_marks_the_regression(tmp_path, name, runs, title):
    (row,) = (row for row in recorded_rows() if row["name"].startswith(name))
    for day, (commit, factor) in enumerate([("ccc", 1), ("bbb", 1), ("aaa", 1.5)]):
        changed = {
            "commit": commit,
            "started": f"2030-01-0{day + 1}",
            "real_time": float(row["real_time"]) * factor,
        }
        for run in (f"{commit}{number}" for number in range(runs)):
            write_rows(tmp_path / "runs" / f"{run}.csv", [row | changed | {"run_id": run}])
    streamlap("report", tmp_path / "runs", "-o", tmp_path)
    words = words_in(tmp_path / "history.svg")
    assert words.index("ccc") < words.index("aaa")
    assert "time +50.0%" in words
    assert title in words
    assert "Commit aaa" in (tmp_path / "report.html").read_text()
