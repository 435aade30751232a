"""Exit statuses, and bad input, which the command reports without a traceback."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path

GIB = 2**30


class Status(IntEnum):
    """Only a finding exits with 1, so that a script can tell it from all else."""

    FINE = 0
    FAILED = 1
    REFUSED = 2
    NO_GPU = 3
    UNDECIDED = 4
    BUG = 70
    INTERRUPTED = 130
    CLOSED_PIPE = 141


class InputError(Exception):
    """Exit status 2."""


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Puts the file's name before whatever goes wrong with it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from None


def require_size(size: int, limit: int) -> None:
    if size == 0:
        raise InputError("is empty")
    if size > limit:
        raise InputError(f"is larger than the limit of {limit / GIB:g} GiB")


def compile_pattern(flag: str, pattern: str | None) -> re.Pattern[str] | None:
    try:
        return None if pattern is None else re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"{flag}: '{pattern}' is not a regular expression: {error}") from None
