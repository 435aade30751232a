"""What the commands share: exit statuses, piped input, and the reading of a threshold."""

import functools
import math
import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn, get_args, get_type_hints

import typer
from typer.core import TyperGroup
from typer.models import ArgumentInfo

from streamlap.errors import GIB, InputError, Status, reading, require_size
from streamlap.text import printable

LARGEST_PIPED = GIB
# From the temporary copy of each piped input to the name that the user gave it.
_given_names: dict[str, str] = {}


def leave(status: int, message: str = "") -> NoReturn:
    """Ends the command, also where its output cannot be written."""
    with suppress(OSError):
        typer.echo(message, err=True, nl=bool(message))
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            # Python would try again as it exits, and put a status of its own in place of ours.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    raise typer.Exit(status)


@contextmanager
def refusing_bad_input() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        message = str(error)
        for copy, given in _given_names.items():
            message = message.replace(copy, given)
        leave(Status.REFUSED, f"error: {printable(message)}")


@contextmanager
def _reporting_failures() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        leave(Status.CLOSED_PIPE)
    except OSError as error:
        place = error.filename or "cannot write the output"
        leave(Status.REFUSED, printable(f"error: {place}: {error.strerror or error}"))
    except MemoryError:
        leave(Status.REFUSED, "error: there is not enough memory for this input")
    except KeyboardInterrupt:
        leave(Status.INTERRUPTED)


class Commands(TyperGroup):
    """Gives each failure of the surroundings its own status, in a command or in its --help."""

    def make_context(self, *arguments: Any, **options: Any) -> Any:
        with _reporting_failures():
            return super().make_context(*arguments, **options)

    def invoke(self, ctx: Any) -> Any:
        if reconfigure := getattr(sys.stdout, "reconfigure", None):
            reconfigure(errors="backslashreplace")
        with _reporting_failures():
            return super().invoke(ctx)


@contextmanager
def _copy_of(pipe: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / pipe.name
        with reading(pipe), ExitStack() as files:
            source = sys.stdin.buffer if str(pipe) == "-" else files.enter_context(pipe.open("rb"))
            target = files.enter_context(copy.open("wb"))
            while block := source.read(2**20):
                target.write(block)
                require_size(target.tell(), LARGEST_PIPED)
        _given_names[str(copy)] = str(pipe)
        yield copy


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Hands `function` a file in place of each argument that is a pipe or `-`.

    Readers look at a file's start and end before they read it, which a pipe does not allow.
    """
    positional = [
        name
        for name, hint in get_type_hints(function, include_extras=True).items()
        if any(isinstance(part, ArgumentInfo) for part in get_args(hint))
    ]

    @functools.wraps(function)
    def command(**arguments: Any) -> None:
        import pandas as pd  # slow, and --help does without it

        # With PyArrow installed, pandas would keep text there, which refuses a file name that is
        # not UTF-8 or half of a surrogate pair, and has other regular expressions.
        with pd.option_context("mode.string_storage", "python"), ExitStack() as copies:
            copy_of = functools.cache(lambda pipe: copies.enter_context(_copy_of(pipe)))

            def as_file(value: Any) -> Any:
                if isinstance(value, list):
                    return list(map(as_file, value))
                piped = isinstance(value, Path) and (str(value) == "-" or value.is_fifo())
                return copy_of(value) if piped else value

            try:
                with refusing_bad_input():
                    function(**arguments | {name: as_file(arguments[name]) for name in positional})
            except (typer.Exit, typer.BadParameter, OSError, MemoryError):
                raise
            except Exception:
                leave(Status.BUG, f"{traceback.format_exc()}error: this is a bug in streamlap")

    return command


def fraction(threshold: str) -> float:
    try:
        number = float(threshold.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise InputError(
            f"--threshold: '{threshold}' is neither a percentage (5%) nor a fraction (0.05)"
        )
    return number / 100 if threshold.endswith("%") or number >= 1 else number
