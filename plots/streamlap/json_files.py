"""JSON, with errors that say what is wrong with the file."""

import json
from pathlib import Path
from typing import Any

from streamlap.errors import InputError


def starts_like_json(path: Path) -> bool:
    with path.open(encoding="utf-8-sig") as file:
        start = "".join(file.read(4096).split())
    return start.startswith(("{", "[{", "[]"))


def parse_json(text: str, **hooks: Any) -> Any:
    try:
        return json.loads(text, **hooks)
    except json.JSONDecodeError as error:
        if error.msg.startswith("Invalid \\"):
            raise InputError(
                f"has an unescaped backslash at line {error.lineno}, as old Windows builds wrote "
                "in paths; double each backslash there"
            ) from None
        raise InputError(f"is cut off or is not JSON: {error.msg} at line {error.lineno}") from None
    except ValueError:
        raise InputError("has a number that cannot be read") from None
    except RecursionError:
        raise InputError("is nested too deeply") from None
