"""The library, with addresses and streams as integers. Calls that wait release the GIL."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

__version__: str

# Name, role, bytes of a row, halo, whether it is strided, dtype, and the bytes of a value.
Declaration: TypeAlias = tuple[str, str, int, int, bool, str, int]
# For a launch of the output check, where the rows of its sample begin and end.
Sample: TypeAlias = tuple[int, int] | None
# Given a chunk's first row, its rows, those of the whole run and each array's address, it gives
# the rows that it has written to each output.
Launch: TypeAlias = Callable[[int, int, int, list[int], Sample], list[int]]
# A name, and DLPack's code and bits.
_DType: TypeAlias = tuple[str, int, int]
# A host array: address, shape, strides in bytes unless contiguous, dtype on the host and on the
# device, and the address, count and dtype of indices that pick its rows.
View: TypeAlias = tuple[
    int, Sequence[int], Sequence[int] | None, _DType, _DType, tuple[int, int, _DType] | None
]
# The address on the device, and the host's end.
Copy: TypeAlias = tuple[int, View]
Copier: TypeAlias = Callable[[Sequence[Copy], int, int], None]

class CudaError(RuntimeError): ...
class NoGpuError(RuntimeError): ...
class LaunchFaultError(ValueError): ...

def require_gpu() -> None: ...
def upload(copies: Sequence[Copy], device: int, stream: int, /) -> None: ...
def send(copies: Sequence[Copy], device: int, stream: int, /) -> None:
    """An upload that may return early. Its sources have to stay until the stream is past it."""

def download(copies: Sequence[Copy], device: int, stream: int, /) -> None: ...
def device_of(address: int, /) -> int: ...
def synchronize(device: int, stream: int, /) -> None: ...
def order(device: int, first: int, second: int, /) -> None:
    """Later work on the second stream follows what is on the first now."""

def address_of(buffer: object, /) -> int: ...
def unless_contiguous(
    shape: Sequence[int], strides: Sequence[int], value_bytes: int, /
) -> tuple[int, ...] | None:
    """The strides, or None if there are none or they are those of C order."""

def to_dlpack(
    address: int, shape: Sequence[int], code: int, bits: int, device: int, owner: object, /
) -> object:
    """A capsule for contiguous device memory. `owner` lives until its consumer lets go."""

def read_dlpack(
    capsule: object, /
) -> tuple[int, tuple[int, ...], tuple[int, ...] | None, int, int, int | None]:
    """Address, shape, strides in bytes unless contiguous, the dtype's code and bits, and the flags.

    A capsule from before version 1 has no flags. None is consumed, so each still owns its memory.
    """

class PendingUpload:
    """If it goes before its upload is done, it waits."""

    def wait(self) -> None: ...

class UploadStream:
    def __init__(self, device: int, /) -> None: ...
    def start(self, copies: Sequence[Copy], after: int, kept: object, /) -> PendingUpload | None:
        """Follows the work that is on the stream `after` now, and runs beside its later work.

        None if it is done already.
        """

class Pipeline:
    def __init__(
        self,
        *,
        device: int,
        device_memory: int,
        tolerance: float | None,
        checked: bool,
        batch: int,
        sample_bytes: int | None,
        tiny_chunks: bool,
    ) -> None: ...
    def run(
        self,
        declarations: Sequence[Declaration],
        signature: int,
        arrays: Sequence[View],
        launch: Launch,
        stream: int,
        is_ready: bool,
        /,
    ) -> list[int]:
        """Gives the rows of each packed output.

        What checks have shown holds only for later runs with the same `signature`. If it
        `is_ready`, the uploads do not wait for the stream.
        """

    def report(self) -> str: ...
