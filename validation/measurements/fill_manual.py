"""Fills in the manual's tables and draws its figures, from the recordings in results/.

A host's folder may have run.csv, with the console.txt and timelines/ of that default run;
peers.json; and kernel_sweep.csv, processes.csv and narrowing.csv in checks/. A table takes all
hosts, and a figure the first by name.
"""

import argparse
import re
from pathlib import Path

import cuda_tables
import own_tables
from recordings import Recordings, Table, cases_of
from streamlap import style
from streamlap.report import family_figures, pipeline_figures
from streamlap.report.page import as_svg, timeline_files
from streamlap.report.stream_map import streams_by_chunks

ROOT = Path(__file__).parents[2]
PAGES = ("measurements.md", "cuda.md")
_TABLES = {make.__name__: make for make in (*own_tables.TABLES, *cuda_tables.TABLES)}
# A marker, and what it stands for up to the next empty line.
_BLOCK = re.compile(r"^(<!-- table: (\w+) -->\n)(?:.+\n)*", re.MULTILINE)


def as_markdown(rows: Table) -> str:
    if len(rows) < 2:
        return "Not recorded.\n"
    head, *body = (f"| {' | '.join(row)} |\n" for row in rows)
    return "".join([head, "|---" * len(rows[0]) + "|\n", *body])


def filled(page: str, recordings: Recordings) -> str:
    return _BLOCK.sub(lambda block: block[1] + as_markdown(_TABLES[block[2]](recordings)), page)


def draw_figures(results: Path, folder: Path) -> None:
    run = min(results.glob("*/run.csv"))
    cases = cases_of(run)
    with style.house_style():
        figures = {
            "timeline": pipeline_figures.timelines(cases, timeline_files([run], cases)),
            "streams_by_chunks": streams_by_chunks(cases, most=1),
            "link": family_figures.link_bandwidth(cases),
            "kernels": family_figures.kernel_variants(cases),
        }
        for name, figure in figures.items():
            if not figure:
                raise SystemExit(f"{run.parent} has nothing to draw {name}.svg from")
            (folder / f"{name}.svg").write_bytes(as_svg(figure))


def prune_timelines(results: Path) -> None:
    for run in results.glob("*/run.csv"):
        cases = cases_of(run)
        files = timeline_files([run], cases)
        pair = pipeline_figures.timeline_pair(cases, files)
        for name in files.keys() - set([] if pair is None else pair["name"]):
            files[name].unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prune", action="store_true", help="delete the timelines not drawn")
    arguments = parser.parse_args()
    results, docs = ROOT / "results", ROOT / "docs"
    recordings = Recordings.read(results)
    for name in PAGES:
        (docs / name).write_text(filled((docs / name).read_text("utf-8"), recordings), "utf-8")
    draw_figures(results, docs / "figures")
    if arguments.prune:
        prune_timelines(results)


if __name__ == "__main__":
    main()
