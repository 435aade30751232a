"""The benchmark suite. It is a module of its own so that only `benchmark` loads CUPTI."""

from collections.abc import Sequence

from ._native import Declaration, Launch, View

class Benchmark:
    def __init__(
        self, device: int, trace: bool, repetitions: int, min_time: float, csv: str, /
    ) -> None: ...
    def run(
        self,
        name: tuple[str, str, str, int],
        declarations: Sequence[Declaration],
        arrays: Sequence[View],
        batch: int,
        tolerance: float | None,
        launch: Launch,
        stream: int,
        /,
    ) -> tuple[str, str]:
        """The CSV and the console's table. `arrays` hold the inputs and the right outputs.

        The name is that of the workload, its variant, its dtype and its size.
        """
