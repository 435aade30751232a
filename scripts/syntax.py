"""Repeats a build's compile commands as syntax checks, and links nothing."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def sources_of(entry: dict[str, str], build: Path) -> list[Path]:
    """A file that the build generated stands for those that it includes."""
    file = Path(entry["file"])
    if not file.is_relative_to(build):
        return [file]
    return list(map(Path, re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE)))


def passes(entry: dict[str, str]) -> bool:
    command = shlex.split(entry["command"])
    command[command.index("-o") + 1] = os.devnull
    # nvcc has no syntax check, and only ptxas reads inline assembly.
    command[command.index("-c")] = "-c" if entry["file"].endswith(".cu") else "-fsyntax-only"
    result = subprocess.run(
        command, cwd=entry["directory"], capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("paths", type=Path, nargs="+", help="sources, or folders of them")
    parser.add_argument("--device", action="store_true", help="compile .cu files too")
    arguments = parser.parse_args()
    build, paths = arguments.build.resolve(), [path.resolve() for path in arguments.paths]

    def is_wanted(source: Path) -> bool:
        ours = not any(map(source.is_relative_to, [build, Path(sys.prefix).resolve()]))
        chosen = any(map(source.resolve().is_relative_to, paths))
        return ours and chosen and (arguments.device or source.suffix != ".cu")

    entries = [
        entry
        for entry in json.loads((build / "compile_commands.json").read_text())
        if any(map(is_wanted, sources_of(entry, build)))
    ]
    # The longest first, so that no core stands idle at the end.
    entries.sort(key=lambda entry: (entry["file"].endswith(".cu"), len(sources_of(entry, build))))
    if not entries:
        parser.error(f"{build.name} compiles none of those paths; name a source that uses them")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(passes, reversed(entries))).count(False)
    print(f"{build.name}: {len(entries)} compilations, {failures} failed")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
