"""Sets `trace`'s predictions beside the spans that were measured after really applying the fix."""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from pairs import CUDA_PAIRS, SIDES, TORCH_PAIRS
from streamlap.trace.analysis import DeviceAnalysis, analyse
from streamlap.trace.read import read_profile

_CLOSE = 0.15
_NOTHING = 0.05


def _recordings(folder: Path) -> dict[tuple[str, str, str], list[DeviceAnalysis]]:
    """The repeats of each side, by the kind of program, the pair's name and the side."""
    found = defaultdict(list)
    for path in sorted(folder.glob("*.sqlite")):
        for analysis in analyse(read_profile(path), by_range=True):
            name, side, _ = str(analysis.range).split(".")
            found["cuda", name, side].append(analysis)
    for path in sorted(folder.glob("*.json*")):
        name, side = path.name.split(".")[:2]
        found["torch", name, side] += analyse(read_profile(path))
    return dict(found)


def _prediction(analysis: DeviceAnalysis, cause: str) -> dict[str, float]:
    """A cause that is no finding is predicted to save nothing, and has the rank 0."""
    span = analysis.figures["span_us"] or 0
    ranks = [finding.cause for finding in analysis.findings]
    saving = analysis.findings[ranks.index(cause)].saving_us if cause in ranks else 0
    return {
        "rank": ranks.index(cause) + 1 if cause in ranks else 0,
        "before_us": span,
        "predicted_us": span - saving,
    }


def _rows(folder: Path) -> Iterator[dict[str, object]]:
    recordings = _recordings(folder)
    for kind, pairs in (("cuda", CUDA_PAIRS), ("torch", TORCH_PAIRS)):
        for pair in pairs[folder.name]:
            before, after = (recordings.get((kind, pair.name, side)) for side in SIDES)
            if not before or not after:
                print(f"{folder.name}: {kind}/{pair.name} was not recorded")
                continue
            medians = pd.DataFrame([_prediction(each, pair.cause) for each in before]).median()
            measured = pd.Series([each.figures["span_us"] for each in after]).median()
            replay_error = max(each.figures["replay_error"] or 0 for each in before + after)
            yield {
                "set": folder.name,
                "program": f"{kind}/{pair.name}",
                "cause": pair.cause,
                **{str(name): round(value) for name, value in medians.items()},
                "measured_us": round(measured),
                "error": round(medians["predicted_us"] / measured - 1, 4),
                "replay_error": round(replay_error, 4),
            }


def _summary(name: object, rows: pd.DataFrame) -> str:
    errors = rows["error"].abs()
    futile = rows[rows["measured_us"] > (1 - _NOTHING / 2) * rows["before_us"]]
    promised = (1 - futile["predicted_us"] / futile["before_us"]).max()
    return (
        f"{name}: {(errors <= _CLOSE).sum()} of {len(rows)} within {_CLOSE:.0%}; median error "
        f"{errors.median():.1%}, largest {errors.max():.1%}; {len(futile)} gained under "
        f"{_NOTHING / 2:.1%}, and were predicted to gain at most {promised:.1%}; largest "
        f"replay_error {rows['replay_error'].max():.2%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="as given to record.py")
    parser.add_argument("table", type=Path, help="the CSV to write")
    arguments = parser.parse_args()
    folders = [arguments.folder / name for name in CUDA_PAIRS]
    table = pd.DataFrame(row for folder in folders if folder.is_dir() for row in _rows(folder))
    table.to_csv(arguments.table, index=False)
    print(table.to_string(index=False))
    for name, rows in table.groupby("set"):
        print(_summary(name, rows))


if __name__ == "__main__":
    main()
