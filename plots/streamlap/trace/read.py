"""Opens a profile, read-only, by what it holds and not by its name."""

import gzip
import re
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from streamlap.errors import GIB, InputError, reading, require_size
from streamlap.trace.align import aligned
from streamlap.trace.chrome import read_chrome_trace
from streamlap.trace.collectives import with_collectives_marked
from streamlap.trace.foreign import NoProfileError, by_its_name
from streamlap.trace.nsys_csv import NOT_A_PROFILE, read_gpu_trace_csv
from streamlap.trace.nsys_sqlite import read_sqlite
from streamlap.trace.overlong import without_overlong_records
from streamlap.trace.polling import with_polling_as_waits
from streamlap.trace.profile import Profile

LARGEST_FILE = 4 * GIB
LARGEST_JSON = GIB  # also once unpacked
_SAMPLE_BYTES = 4096
_JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s*(\{|\[\s*[]{])")
_BINARY = re.compile(rb"[\x01-\x08\x0e-\x19]|\x00\x00\x00\x00")


def _read_packed(path: Path) -> Profile:
    try:
        # Measured first, so that a small file that unpacks to a huge one is refused quickly.
        with gzip.open(path) as file:
            if file.seek(LARGEST_JSON + 1) > LARGEST_JSON:
                raise InputError(f"unpacks to more than the limit of {LARGEST_JSON / GIB:g} GiB")
            file.seek(0)
            if not _JSON_START.match(file.read(_SAMPLE_BYTES)):
                raise NoProfileError(
                    "is packed, and what it holds is not a Chrome trace; unpack it"
                )
        with gzip.open(path, "rt", encoding="utf-8-sig", errors="replace") as text:
            return read_chrome_trace(text)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"is cut off or damaged: {error}") from None


def _exported(report: Path) -> Profile:
    if shutil.which("nsys") is None:
        raise InputError(
            "needs nsys on the PATH; or give the result of `nsys export --type sqlite`"
        )
    with tempfile.TemporaryDirectory() as folder:
        export = Path(folder) / "export.sqlite"
        command = [
            "nsys",
            "export",
            "--type",
            "sqlite",
            "--output",
            str(export),
            str(report.resolve()),
        ]
        result = subprocess.run(
            command, capture_output=True, text=True, errors="replace", check=False
        )
        if result.returncode != 0 or not export.exists():
            raise InputError(
                f"nsys could not export it: {(result.stdout + result.stderr).strip()[-300:]}"
            )
        return read_sqlite(export)


def _read(path: Path) -> Profile:
    require_size(path.stat().st_size, LARGEST_FILE)
    with path.open("rb") as file:
        start = file.read(_SAMPLE_BYTES)
    if start.startswith(b"SQLite format 3"):
        return read_sqlite(path)
    if start.startswith(b"\x1f\x8b"):
        return _read_packed(path)
    if path.suffix in (".nsys-rep", ".qdrep"):
        return _exported(path)
    if _JSON_START.match(start):
        require_size(path.stat().st_size, LARGEST_JSON)
        with path.open(encoding="utf-8-sig", errors="replace") as text:
            return read_chrome_trace(text)
    if _BINARY.search(start):
        raise NoProfileError(f"is a binary file, and {NOT_A_PROFILE}{by_its_name(path)}")
    return read_gpu_trace_csv(path)


def load(path: Path, collectives: Sequence[re.Pattern[str]] = ()) -> Profile:
    """`collectives` match further kernels that are such. Errors do not name the file."""
    profile = with_polling_as_waits(without_overlong_records(aligned(_read(path))))
    return with_collectives_marked(profile, list(collectives))


def read_profile(path: Path, collectives: Sequence[re.Pattern[str]] = ()) -> Profile:
    with reading(path):
        return load(path, collectives)
