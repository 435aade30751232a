"""Measures the loss over many shapes and the box filter over many radii, or describes a recording.

None of the loss's shapes was among those that its choice of tiles was fitted to.
"""

import argparse
import subprocess
from pathlib import Path

import pandas as pd

from streamlap import style
from streamlap.report.cases import axis, summarise_cases
from streamlap.report.kernel_sweeps import kernel_sweeps
from streamlap.results.load import load

MEBI = 2**20
LEAST_BYTES = 128 * MEBI
# Channels, height and width of a sample.
SAMPLES = (
    (1, 512, 512),
    (2, 31, 33),
    (3, 224, 224),
    (4, 769, 769),
    (6, 16, 16),
    (8, 128, 128),
    (11, 2, 2),
    (13, 97, 97),
    (20, 160, 160),
    (32, 7, 7),
    (32, 360, 360),
    (48, 5, 5),
    (64, 112, 112),
    (91, 65, 65),
    (96, 3, 3),
    (128, 32, 32),
    (256, 96, 96),
    (320, 13, 13),
    (512, 28, 28),
    (512, 83, 83),
    (3, 2160, 3840),
    (19, 769, 769),
    (128, 256, 256),
)
IMAGES = ("16384x16384", "16384x16383")
RADII = (1, 3, 7, 11, 15, 25, 50)


def measure(build: Path, recording: Path) -> None:
    shapes = [f"{-(-LEAST_BYTES // (4 * c * h * w))}x{c}x{h}x{w}" for c, h, w in SAMPLES]
    command = [
        str(build / "streamlap-bench"),
        "--benchmark_filter=^kernel/(pixel_loss/fused(_backward)?/float|box_filter/tuned_runtime)/",
        f"--shape={','.join([*shapes, *IMAGES])}",
        f"--radius={','.join(map(str, RADII))}",
        "--benchmark_min_time=20x",
        f"--benchmark_out={recording}",
    ]
    subprocess.run(command, check=True)


def groups_of(cases: pd.DataFrame) -> dict[str, pd.DataFrame]:
    samples = cases["name"].str.extract(r"/shape:(\d+)x", expand=False).astype(float)
    large = 4 * cases["size"] / samples > 16 * MEBI
    variant, radius = cases["variant"], axis(cases, "radius")
    return {
        "Loss, samples up to 16 MiB": cases[variant.eq("fused") & ~large],
        "The same with the gradient": cases[variant.eq("fused_backward") & ~large],
        "Loss, larger samples": cases[variant.eq("fused") & large],
        "Those with the gradient": cases[variant.eq("fused_backward") & large],
        "Box filter, r up to 15": cases[radius <= 15],
        "Box filter, larger r": cases[radius > 15],
    }


def describe(recording: Path, figure_file: Path) -> None:
    cases = summarise_cases(load([recording], detailed=True))
    print("| Work | Inputs | Worst | Median | Best | The worst input |\n|---|---|---|---|---|---|")
    for title, rows in groups_of(cases).items():
        if not rows.empty:
            shares = (f"{share:.2f}" for share in rows["efficiency"].quantile([0, 0.5, 1]))
            worst = rows["axes"].iloc[rows["efficiency"].argmin()].removeprefix("shape ")
            print(f"| {title} | {len(rows)} | {' | '.join(shares)} | {worst} |")
    with style.house_style():
        if figure := kernel_sweeps(cases):
            figure.savefig(figure_file, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    measuring = commands.add_parser("measure", help="needs a GPU")
    measuring.add_argument("recording", type=Path)
    measuring.add_argument("--build", type=Path, default=Path("build/release"))
    describing = commands.add_parser("describe", help="prints a table, and draws the figure")
    describing.add_argument("recording", type=Path)
    describing.add_argument("--figure", type=Path, default=Path("docs/figures/kernel_sweeps.svg"))
    arguments = parser.parse_args()
    if arguments.command == "measure":
        measure(arguments.build, arguments.recording)
    else:
        describe(arguments.recording, arguments.figure)


if __name__ == "__main__":
    main()
