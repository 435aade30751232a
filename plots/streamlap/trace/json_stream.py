"""A JSON document, read a value at a time so that its size does not set the memory needed.

ijson takes 1.4 to 1.8 times as long, and refuses the invalid bytes that PyTorch writes into names.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from streamlap.errors import InputError

LONGEST_VALUE = 2**25  # in characters
_BLOCK = 2**22
_BATCH = 2**14
_BETWEEN_OBJECTS = re.compile(r"\}\s*,\s*\{")
_BLANK = re.compile(r"[ \t\r\n]*")


class JsonStream:
    """Numbers with a fraction come as text, and control characters in strings are borne."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._text = ""
        self._at = 0
        self._no_batch_before = 0
        self._lines_dropped = 0
        self._decode = json.JSONDecoder(parse_float=str, strict=False).raw_decode

    def peek(self) -> str:
        """The next character that is not blank, or none at the end."""
        while True:
            self._at = blank.end() if (blank := _BLANK.match(self._text, self._at)) else self._at
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                # Only the end of the text can be mended by more of it.
                near_end = len(self._text) - error.pos < len("-Infinity")
                if (near_end or error.msg.startswith("Unterminated")) and self._read_more():
                    continue
                raise self._error(error.msg, error.pos) from None
            except ValueError:
                raise InputError("has a number that cannot be read") from None
            except RecursionError:
                raise InputError("is nested too deeply") from None
            # A number at the end may go on, even past a point or an exponent's sign.
            if len(self._text) - end > len("e+") or not self._read_more():
                self._at = end
                return value

    def elements(self) -> Iterator[Any]:
        """Of the array that comes next."""
        for _ in self._members("[", "]"):
            yield self.value()
            yield from self._objects_at_hand()

    def keys(self) -> Iterator[Any]:
        """Of the object that comes next. The caller reads each one's value."""
        for _ in self._members("{", "}"):
            key = self.value()
            self._take(":")
            yield key

    def require_end(self) -> None:
        if self.peek():
            raise self._error("Extra data", self._at)

    def _objects_at_hand(self) -> list[Any]:
        """The next elements in one call, which is faster. None, unless they are whole objects."""
        if self._at < self._no_batch_before:
            return []
        boundary = _BETWEEN_OBJECTS.search(self._text, self._at + _BATCH)
        self._no_batch_before = boundary.start() + 1 if boundary else len(self._text)
        batch = f"[null{self._text[self._at : self._no_batch_before]}]" if boundary else ""
        try:
            values, end = self._decode(batch)
        except (ValueError, RecursionError):
            return []
        if end < len(batch):
            return []
        self._at = self._no_batch_before
        return list(values[1:])

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self._at += 1
                yield
        self._take(closing)

    def _take(self, mark: str) -> None:
        if self.peek() != mark:
            raise self._error(f"Expecting '{mark}'", self._at)
        self._at += 1

    def _read_more(self) -> bool:
        if len(self._text) - self._at > LONGEST_VALUE:
            raise InputError(f"has one value of over {LONGEST_VALUE:,} characters")
        more = self._file.read(_BLOCK)
        if more:
            self._lines_dropped += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
            self._no_batch_before = 0
        return bool(more)

    def _error(self, message: str, at: int) -> InputError:
        line = 1 + self._lines_dropped + self._text.count("\n", 0, at)
        if message.startswith("Invalid \\"):
            return InputError(f"has an unescaped backslash at line {line}; double each one there")
        return InputError(f"is cut off or is not JSON: {message} at line {line}")
