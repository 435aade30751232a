"""Fits the constants of the loss's cost model to recordings of `time-tilings`. It needs no GPU.

    cmake --build build/release --target time-tilings streamlap_tiling_cost
    build/release/time-tilings --seconds 60 > tilings.csv
    .venv/bin/python validation/fit_tiling_cost.py tilings.csv

It minimises the relative errors within each shape, with most weight on the fastest tilings, and
constants that hardly affect the ranking stay near their present values. It reports the errors of
the present and the fitted constants, also on a held-out half of the shapes, and prints the fitted
ones as rows for kernels/pixel_loss/cost_constants.hpp.
"""

import argparse
import ctypes
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import least_squares

Floats = NDArray[np.float64]
Problem = tuple[int, ...]
# In the order of tiling_cost_bridge.cpp's `Problem`.
PROBLEM = ["multiprocessors", "shared_bytes", "channels", "pixels", "gradient"]
# Errors beyond this count linearly, so that a few disturbed timings do not steer the fit.
OUTLIER = 0.05
# Changing a constant by a factor of e costs as much as one timing's error of this size. That keeps
# the constants on which a recording says little at their present values.
INERTIA = 0.05


class CostModel:
    """The planner's own C++."""

    def __init__(self, build: Path) -> None:
        self._library = library = ctypes.CDLL(str(build.resolve() / "libstreamlap_tiling_cost.so"))
        library.streamlap_constant_name.restype = ctypes.c_char_p
        library.streamlap_constant_value.restype = ctypes.c_double
        library.streamlap_tiling_names.restype = ctypes.c_char_p
        indices = range(library.streamlap_constant_count())
        self.names: list[str] = [library.streamlap_constant_name(i).decode() for i in indices]
        self.present: Floats = np.array([library.streamlap_constant_value(i) for i in indices])
        self._tilings: dict[Problem, list[str]] = {}

    def tilings(self, problem: Problem) -> list[str]:
        if problem not in self._tilings:
            names = self._library.streamlap_tiling_names(np.array(problem, np.intc).ctypes)
            self._tilings[problem] = names.decode().split()
        return self._tilings[problem]

    def costs(self, problem: Problem, constants: Floats) -> Floats:
        costs = np.empty(len(self.tilings(problem)))
        self._library.streamlap_tiling_costs(
            np.array(problem, np.intc).ctypes, np.ascontiguousarray(constants).ctypes, costs.ctypes
        )
        return costs


@dataclass(frozen=True)
class Shape:
    problem: Problem
    times: Floats  # in the order of `CostModel.tilings`

    @property
    def speeds(self) -> Floats:
        """As shares of the best tiling's."""
        return float(self.times.min()) / self.times

    def errors(self, costs: Floats) -> Floats:
        """Relative errors, less their mean: a factor common to all tilings changes no choice.

        Each is weighted by its tiling's speed, since only the fast ones compete.
        """
        errors: Floats = np.log(costs / self.times)
        return self.speeds * (errors - float(np.average(errors, weights=self.speeds**2)))


def read_shapes(model: CostModel, recordings: Sequence[Path]) -> list[Shape]:
    columns = dict.fromkeys(PROBLEM, "int32") | {"tiling": "str", "time_us": "float64"}
    rows = pd.concat(pd.read_csv(path, usecols=list(columns), dtype=columns) for path in recordings)
    if not (rows.drop(columns=["gradient", "tiling"]) > 0).all(axis=None):
        raise ValueError("a size or a time is missing or not positive")
    shapes = []
    for _, timings in rows.groupby(PROBLEM, sort=False):
        problem = tuple(timings[PROBLEM].iloc[0])
        times, tilings = timings.groupby("tiling")["time_us"].median(), model.tilings(problem)
        if set(times.index) != set(tilings):
            raise ValueError(
                f"the tilings of {problem[2]} channels x {problem[3]} pixels are not the "
                "planner's: the recording is cut short, or of another version"
            )
        if len(tilings) > 1:
            shapes.append(Shape(problem, times[tilings].to_numpy()))
    if len(shapes) < 2:
        raise ValueError("a fit and its check take at least two shapes")
    return shapes


def all_errors(model: CostModel, shapes: Sequence[Shape], constants: Floats) -> Floats:
    return np.concatenate([shape.errors(model.costs(shape.problem, constants)) for shape in shapes])


def fit(model: CostModel, shapes: Sequence[Shape]) -> Floats:
    """Searches in logarithms, which keeps the constants positive and their steps alike."""

    def residuals(changes: Floats) -> Floats:
        errors = all_errors(model, shapes, model.present * np.exp(changes))
        return np.concatenate([errors, INERTIA * changes])

    start = np.zeros_like(model.present)
    changes = least_squares(residuals, start, loss="soft_l1", f_scale=OUTLIER, ftol=1e-4).x
    return model.present * np.exp(changes)


def score(model: CostModel, shapes: Sequence[Shape], constants: Floats) -> str:
    weights = np.concatenate([shape.speeds for shape in shapes])
    error = np.linalg.norm(all_errors(model, shapes, constants)) / np.linalg.norm(weights)
    chosen = [shape.speeds[model.costs(shape.problem, constants).argmin()] for shape in shapes]
    return f"{error:.1%} | {np.mean(chosen):.3f} | {min(chosen):.2f}"


def report(model: CostModel, shapes: Sequence[Shape]) -> None:
    fitted, held_out = fit(model, shapes), shapes[1::2]
    print(f"{sum(len(shape.times) for shape in shapes):,} tilings of {len(shapes)} shapes\n")
    print("| Constants | Shapes | RMS error | Chosen tiling's share of the best speed | At worst |")
    print("|---|---|---|---|---|")
    print(f"| present | all | {score(model, shapes, model.present)} |")
    print(f"| fitted to all | all | {score(model, shapes, fitted)} |")
    print(f"| present | held-out half | {score(model, held_out, model.present)} |")
    from_half = fit(model, shapes[::2])
    print(f"| fitted to the other half | held-out half | {score(model, held_out, from_half)} |\n")
    for name, old, new in zip(model.names, model.present, fitted, strict=True):
        print(f'    {{"{name}", {float(f"{new:.3g}"):g}}},  // was {old:g}')


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, nargs="+")
    parser.add_argument(
        "--build",
        type=Path,
        default=Path("build/release"),
        help="has the target streamlap_tiling_cost built",
    )
    options = parser.parse_args(arguments)
    try:
        model = CostModel(options.build)
        shapes = read_shapes(model, options.recordings)
    except (OSError, ValueError) as error:
        sys.exit(f"{parser.prog}: {error}")
    report(model, shapes)


if __name__ == "__main__":
    main()
