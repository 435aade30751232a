"""The rules of docs/architecture.md for who may include whom."""

import re

FOLDERS = (
    *("support", "plan", "model", "cuda", "staging", "execute", "calibration", "tune", "pipeline"),
    *("verify", "machine", "timing", "bounds", "measure", "results", "runner", "suite"),
)
WITHOUT_CUDA = ("support", "plan", "model", "results", "runner")
# A public header belongs to the folder that implements it.
PUBLIC = {
    "support": ("errors", "units"),
    "plan": ("shape", "spec", "plan", "view"),
    "model": ("profile",),
    "cuda": ("cuda",),
    "execute": ("executor", "workload"),
    "calibration": ("tune",),
    "pipeline": ("arrays", "copy", "frame", "untyped_pipeline", "pipeline", "streamlap"),
    "verify": ("verify", "verified_workload"),
    "measure": ("case", "options"),
    "suite": ("suite", "benchmark"),
}
CUDA_HEADER = re.compile(r"cuda|cupti|nvtx|cub/|thrust/")


def included_by(path):
    return re.findall(r'^#include [<"](.+)[>"]', path.read_text(), re.MULTILINE)


def file_of(root, name):
    if name.startswith("streamlap/detail/"):
        return root / "src" / name.removeprefix("streamlap/detail/")
    return root / "include" / name


def reached_from(root, path):
    """All that a file includes, also through our own headers."""
    reached, waiting = set(), included_by(path)
    while waiting:
        name = waiting.pop()
        if name.startswith("streamlap/") and name not in reached:
            waiting += included_by(file_of(root, name))
        reached.add(name)
    return reached


def folder_of(name):
    if match := re.match(r"streamlap/detail/(\w+)/", name):
        return match[1]
    owners = [folder for folder, stems in PUBLIC.items() if name[len("streamlap/") : -4] in stems]
    return owners[0] if owners and name.startswith("streamlap/") else None


def sources_of(root, folder):
    return [path for path in (root / "src" / folder).rglob("*.*") if path.suffix != ".txt"]


def test_every_folder_and_public_header_is_in_the_order(root):
    assert {path.name for path in (root / "src").iterdir() if path.is_dir()} == set(FOLDERS)
    headers = [f"streamlap/{path.name}" for path in (root / "include/streamlap").iterdir()]
    assert [name for name in headers if folder_of(name) is None] == []


def test_the_manual_lists_the_folders_in_that_order(root):
    page = (root / "docs/architecture.md").read_text()
    assert tuple(re.findall(r"^\| `src/(\w+)/`", page, re.MULTILINE)) == FOLDERS


def test_a_folder_includes_only_the_folders_before_it(root):
    backwards = [
        (str(path.relative_to(root)), name)
        for place, folder in enumerate(FOLDERS)
        for path in sources_of(root, folder)
        for name in reached_from(root, path)
        if folder_of(name) in FOLDERS[place + 1 :]
    ]
    assert backwards == []


def test_plain_folders_include_nothing_of_cuda(root):
    found = [
        (str(path.relative_to(root)), name)
        for folder in WITHOUT_CUDA
        for path in sources_of(root, folder)
        for name in reached_from(root, path)
        if CUDA_HEADER.search(name)
    ]
    assert found == []
