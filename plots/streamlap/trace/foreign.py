"""Says what a file is, if it has no GPU work that can be read."""

import re
from collections.abc import Iterable
from pathlib import Path

from streamlap.errors import InputError

_USE_NSYS = "profile with Nsight Systems"
_USE_PYTORCH = "profile with the PyTorch profiler"
# Each format's marks: a JSON key, an event's argument, category or process, a table or a column.
_FORMATS = {
    f"a JAX or TensorFlow (XLA) trace, which trace does not read; {_USE_NSYS}": (
        r"kernel_details|memcpy_details|hlo_op|/(device:[GT]PU|host:CPU)\b.*"
    ),
    f"output of AMD's rocprof, which trace does not read; {_USE_PYTORCH}": (
        r"rocprofiler-sdk-tool|rocpd_\w+|BeginNs|Start_Timestamp"
    ),
    f"an nvprof profile, which trace does not read; {_USE_NSYS}": (
        r"StringTable|Registers Per Thread"
    ),
    f"from Nsight Compute, which has no timeline; {_USE_NSYS}": r"Metric Name|gpu__time_duration.*",
    "a summary from `nsys stats`, which has no timeline; give the SQLite export, or the "
    "cuda_gpu_trace report": r"Total Time \(\w+\)",
    "a trace of PyTorch's old autograd profiler; profile with torch.profiler": (
        r"(CPU|CUDA) functions"
    ),
    "a PyTorch execution trace, which has no times; give the profiler's own trace": r"finish_ts",
    "a trace of another accelerator than a GPU": r"(mtia|xpu)_\w+|Ascend Hardware",
}
_ENDINGS = {
    ".xplane.pb": "a JAX or TensorFlow (XLA) profile",
    ".pftrace": "a Perfetto trace, such as rocprof writes",
    ".ncu-rep": "from Nsight Compute, which has no timeline",
    ".qdstrm": "a recording that Nsight Systems has not yet made into a report",
}
_OF_HELPER_PROCESSES = ("No CUDA events collected", "CUDA profiling might have not been started")
_WARNINGS_SHOWN, _LONGEST_WARNING = 3, 300
_ABOUT_CUDA = re.compile("CUDA|CUPTI|driver|GPU", re.IGNORECASE)


class NoProfileError(InputError):
    """The file is sound, but of another kind. A folder may hold such files beside its profiles."""


def refusal(marks: Iterable[object], otherwise: str) -> NoProfileError:
    found = {mark for mark in marks if isinstance(mark, str)}
    for name, pattern in _FORMATS.items():
        if any(re.fullmatch(pattern, mark) for mark in found):
            return NoProfileError(f"is {name}")
    return NoProfileError(otherwise)


def by_its_name(path: Path) -> str:
    """For a binary file: the end of a sentence, or nothing."""
    return next(
        (
            f"; by its name it is {what}"
            for end, what in _ENDINGS.items()
            if path.name.endswith(end)
        ),
        "",
    )


def profiler_warnings(messages: Iterable[object], has_gpu_work: bool) -> list[str]:
    """As sentences: those that can explain missing GPU records, or any if all are missing."""
    texts = list(dict.fromkeys(" ".join(str(each).split())[:_LONGEST_WARNING] for each in messages))
    relevant = [each for each in texts if _ABOUT_CUDA.search(each)]
    if has_gpu_work:
        shown = [each for each in relevant if not each.startswith(_OF_HELPER_PROCESSES)]
    else:
        shown = relevant or texts
    return [f'The profiler warned: "{each}"' for each in shown[:_WARNINGS_SHOWN]]
