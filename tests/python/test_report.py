import csv
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from support import RECORDED, streamlap, write_rows

FIGURES = {
    "timeline",
    "streams",
    "streams_by_chunks",
    "work_dial",
    "link",
    "kernels",
    "shared_memory",
    "timers",
    "hazards",
    "model",
}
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


def test_a_whole_run_gives_every_figure_after_the_findings(whole):
    assert {path.stem for path in whole.glob("*.svg")} == FIGURES
    assert not any("mathdefault" in words_in(path) for path in whole.glob("*.svg"))
    page = (whole / "report.html").read_text()
    assert page.index("Best is") < page.index("<img")
    assert page.count(" src=") == page.count(' src="data:') == len(FIGURES)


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
    (row,) = (
        row for row in recorded_rows() if row["name"].startswith("kernel/pixel_loss/fused/float")
    )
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
