"""Most tests of streamlap_cuda run three times: on the fake GPU, with PyTorch, and with CuPy."""

import importlib
import sys
import zlib
from contextlib import contextmanager
from functools import partial

import pytest


class Setting:
    """`sl` is the package, and `like` the framework."""

    def __init__(self, sl, like, side_stream, pinned, delay):
        self.sl, self.like = sl, like
        self.side_stream, self.pinned = side_stream, pinned
        # Keeps the current stream busy, so that what does not wait for it overtakes.
        self.delay = delay
        self.upload = partial(sl.upload, like=like)
        self.download = sl.download

    def pipeline(self, function, **options):
        """With so little memory that the tests' small arrays need many chunks."""
        return self.sl.pipeline(function, like=self.like, **{"device_memory": 96 << 10, **options})


@pytest.fixture(scope="session")
def packages(build):
    """Imports one from the build. An installed streamlap_cuda does too, where none was built."""
    sys.path.insert(0, str(build / "python"))

    def package(name):
        if not any((build / "python" / name).glob("_native*")):
            pytest.importorskip(f"{name}._native", reason=f"{name} is not built")
        return importlib.import_module(name)

    return package


@pytest.fixture
def fake(packages, request):
    sl = packages("streamlap_on_fake")
    from stand_in import StandIn, _fake, pinned

    machine = {"devices": 2, "device_memory": 1 << 30}
    _fake.reset(True, zlib.crc32(request.node.name.encode()), *machine.values())
    like = StandIn()
    yield Setting(sl, like, like.side_stream, pinned, delay=lambda: None)
    assert _fake.violations() == []
    _fake.reset(True, 0, *machine.values())


@pytest.fixture(scope="session")
def real(packages):
    sl = packages("streamlap_cuda")
    try:
        sl._native.require_gpu()
    except sl.NoGpuError as error:
        pytest.skip(str(error))
    return sl


@pytest.fixture
def with_torch(real):
    torch = pytest.importorskip("torch")
    return Setting(
        real,
        torch,
        side_stream=lambda: torch.cuda.stream(torch.cuda.Stream()),
        pinned=lambda array: torch.from_numpy(array).pin_memory().numpy(),
        delay=lambda: torch.cuda._sleep(1_000_000),
    )


@pytest.fixture
def with_cupy(real):
    cupy, cupyx = pytest.importorskip("cupy"), pytest.importorskip("cupyx")
    spin = cupy.RawKernel(
        'extern "C" __global__ void spin() { for (auto t = clock64(); clock64() - t < 1000000;); }',
        "spin",
    )

    @contextmanager
    def side_stream():
        with cupy.cuda.Stream(non_blocking=True):
            yield

    def pinned(array):
        copy = cupyx.empty_like_pinned(array)
        copy[...] = array
        return copy

    return Setting(real, cupy, side_stream, pinned, delay=lambda: spin((1,), (1,), ()))


@pytest.fixture(params=["fake", "with_torch", "with_cupy"])
def on(request):
    return request.getfixturevalue(request.param)
