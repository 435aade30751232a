"""Runs clang-tidy on every source of a build. Usage: tidy.py CLANG_TIDY BUILD_FOLDER [SOURCE...]"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def clang_flags(entry: dict[str, str], build: Path) -> list[str]:
    """clang cannot take nvcc's flags, so only the includes and definitions carry over."""
    command = entry["command"]
    for response_file in re.findall(r"--options-file (\S+)", command):
        command += " " + (Path(entry["directory"]) / response_file).read_text()
    found = re.findall(r"(?<!\S)(-I|-D|-isystem)[ =]?(\"[^\"]+\"|\S+)", command)
    flags = ["-std=c++20", *(part for flag, value in found for part in (flag, *shlex.split(value)))]
    if entry["file"].endswith(".cu"):
        nvcc = re.findall(r"CMAKE_CUDA_COMPILER:\w+=(.*)", (build / "CMakeCache.txt").read_text())[
            0
        ]
        toolkit = Path(nvcc).resolve().parents[1]
        flags += [
            "-xcuda",
            "--cuda-host-only",
            f"--cuda-path={toolkit}",
            "-Wno-unknown-cuda-version",
        ]
        flags += ["-isystem", f"{toolkit}/include/cccl"]
    return flags


def main() -> None:
    tidy, build = sys.argv[1], Path(sys.argv[2]).resolve()
    wanted = [Path(source).resolve() for source in sys.argv[3:]]
    # A build also compiles generated sources, and those of its dependencies.
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    sources = set(wanted or (ROOT / name for name in tracked))
    entries = [
        entry
        for entry in json.loads((build / "compile_commands.json").read_text())
        if Path(entry["file"]).resolve() in sources
    ]
    if not wanted:
        # A build has one of the two tracers, and this one needs no flags of its own.
        absent = ROOT / "src/timing/tracer_absent.cpp"
        entries.append({"file": str(absent), "command": f'-I"{ROOT}/include" -I"{build}/include"'})

    def passes(entry: dict[str, str]) -> bool:
        command = [tidy, "--quiet", entry["file"], "--", *clang_flags(entry, build)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(pool.map(passes, entries)).count(False)
    print(f"clang-tidy: {len(entries)} sources, {failures} with findings")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
