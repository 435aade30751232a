"""Prints the requirements that are absent or too old: the package's, and the named extras'."""

import re
import sys
import tomllib
from importlib import metadata
from pathlib import Path


def numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]


def is_met(requirement: str) -> bool:
    name, _, least = requirement.partition(">=")
    try:
        return numbers(metadata.version(name)) >= numbers(least)
    except metadata.PackageNotFoundError:
        return False


if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "plots/pyproject.toml").read_text())[
        "project"
    ]
    extras = [each for extra in sys.argv[1:] for each in project["optional-dependencies"][extra]]
    print(*(each for each in project["dependencies"] + extras if not is_met(each)))
