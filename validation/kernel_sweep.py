"""Measures the loss over many shapes and the box filter over many radii.

None of the loss's shapes was among those that its choice of tiles was fitted to.
"""

import argparse
import subprocess
from pathlib import Path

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="such as results/HOST/checks/kernel_sweep.csv")
    parser.add_argument("--build", type=Path, default=Path("build/release"))
    arguments = parser.parse_args()
    arguments.recording.parent.mkdir(parents=True, exist_ok=True)
    measure(arguments.build, arguments.recording)


if __name__ == "__main__":
    main()
