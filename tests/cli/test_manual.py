"""The manual's links lead somewhere, and its measured tables are those of the recordings."""

import re

import pytest

import fill_manual
from recordings import Recordings

HEAD = "name,real_time,gpu,speedup,cpu_cores,size,workload\n"


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_has_its_file_and_its_heading(root):
    broken = []
    for page in [*root.glob("*.md"), *root.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


@pytest.mark.parametrize("name", fill_manual.PAGES)
def test_the_tables_follow_from_the_recordings(root, name):
    page = (root / "docs" / name).read_text()
    assert "<!-- table:" in page
    assert fill_manual.filled(page, Recordings.read(root / "results")) == page


def test_a_cell_is_a_range_over_the_hosts_and_what_was_not_measured_is_left_out(tmp_path):
    for host, gpu, speedup in (("a", "NVIDIA H200", 2.5), ("b", "NVIDIA H100 NVL", 1.25)):
        (tmp_path / host).mkdir()
        row = f"contended/alone/staged/size:4096,9,{gpu},{speedup},1.04,4096,alone\n"
        (tmp_path / host / "run.csv").write_text(HEAD + row)
    page = "<!-- table: contended -->\n| stale |\n\n<!-- table: frames -->\n\nText.\n"
    assert fill_manual.filled(page, Recordings.read(tmp_path)) == (
        "<!-- table: contended -->\n| Condition (H200, H100) | × plain copies | Cores |\n"
        "|---|---|---|\n| `alone`, 4 KiB | 1.25–2.50 | 1.0 |\n\n"
        "<!-- table: frames -->\nNot recorded.\n\nText.\n"
    )
