"""What only the real frameworks can show."""

import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import InterfaceOnly, add, double, noise


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_module_in_inference(with_torch, dtype, capfd):
    torch, nn = with_torch.like, with_torch.like.nn
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.ReLU(inplace=True),
        *(
            layer
            for _ in range(4)
            for layer in (nn.LazyConv2d(32, 3), nn.LazyBatchNorm2d(), nn.GELU())
        ),
        nn.Flatten(),
        nn.LazyLinear(10),
    )
    images = torch.randn(3000, 3, 24, 24)
    model(images[:8])
    model, images = model.eval().to("cuda", getattr(torch, dtype)), images.to(getattr(torch, dtype))
    out = torch.empty(3000, 10, dtype=images.dtype)
    with_torch.pipeline(model, device_memory=16 << 20)(images, out=out)
    wanted = model(images.cuda()).detach().cpu()
    assert (out - wanted).abs().max() < 0.05 * wanted.abs().max()
    assert capfd.readouterr().err == ""

    model.train()
    with pytest.raises(with_torch.sl.NotRowWiseError):
        with_torch.pipeline(model)(images, out=out)


def test_the_function_runs_without_gradients_and_the_mode_is_restored(with_torch):
    torch = with_torch.like
    pipeline = with_torch.pipeline(lambda a: a + torch.is_grad_enabled())
    for enabled in (False, True):
        with torch.set_grad_enabled(enabled):
            assert_array_equal(pipeline(noise(8)), noise(8))
            assert torch.is_grad_enabled() == enabled


def test_tensors_of_every_kind(with_torch):
    torch = with_torch.like
    a = torch.randn(3001, 8, requires_grad=True)
    for tensor in (a, a.detach().pin_memory(), a.cuda(), torch.cat([a, a], 1)[:, :8]):
        assert_array_equal(with_torch.pipeline(torch.neg)(tensor), -a.detach().numpy())
    with pytest.raises(ValueError, match="on the GPU has to be"):
        with_torch.pipeline(torch.neg)(a.cuda()[:, :4])
    for dtype in (torch.bfloat16, torch.float8_e4m3fn, torch.complex64):
        tensor = a.detach().to(dtype)
        back = with_torch.download(with_torch.upload(tensor), out=torch.empty_like(tensor))
        assert torch.equal(back.view(torch.uint8), tensor.view(torch.uint8))


def test_each_framework_takes_the_others_arrays_and_streams(with_torch, with_cupy):
    a = noise()
    for one, other in ((with_torch, with_cupy), (with_cupy, with_torch)):
        with one.side_stream():
            theirs = one.upload(a)
            one.delay()
            found = other.pipeline(lambda a, row: a + row)(theirs * 2, row=theirs[0] * 3)
        assert_array_equal(found, a * 2 + a[0] * 3)
    array = with_cupy.upload(a)
    assert_array_equal(
        with_torch.pipeline(double)(InterfaceOnly(array.__cuda_array_interface__)), a * 2
    )
    for stream in (with_cupy.like.cuda.Stream(), with_torch.like.cuda.Stream()):
        assert_array_equal(with_cupy.download(array, stream=stream), a)


def test_long_runs_leave_the_frameworks_cache_small_and_the_gil_free(with_torch):
    torch = with_torch.like
    a = np.arange(32 << 20, dtype=np.int32)
    out, pipeline = np.empty_like(a), with_torch.pipeline(add, device_memory=None)
    pipeline(a, a, out=out)
    reserved = torch.cuda.memory_reserved()
    for _ in range(3):
        with_torch.pipeline(add, device_memory=None)(a, a, out=out)
    assert torch.cuda.memory_reserved() <= reserved + a.nbytes // 2
    assert_array_equal(out, a * 2)

    # The other thread can only count if the copy, which waits for the stream, lets go of the GIL.
    ticks, on_gpu, stop = [], with_torch.upload(a), threading.Event()

    def count():
        while not stop.wait(0.001):
            ticks.append(time.monotonic())

    thread = threading.Thread(target=count)
    thread.start()
    torch.cuda._sleep(200_000_000)
    before = len(ticks)
    with_torch.download(on_gpu, out=out)
    during = len(ticks) - before
    stop.set()
    thread.join()
    assert during > 5


def test_a_benchmark_survives_a_function_that_waits(with_torch):
    torch, a = with_torch.like, noise(1 << 22)
    pipeline = with_torch.pipeline(
        lambda a: a * torch.ones(1, device="cuda").item(), device_memory=None
    )
    rows = with_torch.sl.benchmark(pipeline, a, repetitions=1, min_time=0).rows
    assert {(row["verified"], row["error_message"]) for row in rows} == {("true", "")}


PROFILING_IN_TURN = """
import numpy as np, torch, streamlap_cuda as sl

def overlaps():
    rows = sl.benchmark(pipeline, a, repetitions=1, min_time=0).rows
    assert {(row["verified"], row["error_message"]) for row in rows} == {("true", "")}
    return [float(row["overlap"]) for row in rows if row["overlap"]]

def profile(warms_up):
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=1) if warms_up else None
    with torch.profiler.profile(schedule=schedule) as profiler:
        assert not overlaps()
        profiler.step()
        pipeline(a)
    assert any("elementwise" in event.key for event in profiler.key_averages())

a, pipeline = np.arange(1 << 22, dtype="f4"), sl.pipeline(lambda a: a * 2, like=torch)
assert max(overlaps()) > 0.1
for warms_up in (False, True):
    profile(warms_up)
    overlaps()
"""


def test_profiles_and_benchmarks_take_turns_and_the_process_ends_well(with_torch):
    """In a process of its own, since a profiler may keep CUPTI for good."""
    folders = [str(Path(with_torch.sl.__file__).parent.parent), *sys.path]
    run = subprocess.run(
        [sys.executable, "-c", PROFILING_IN_TURN],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(folders)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    assert "profiler holds CUPTI" in run.stderr


def test_the_examples_of_the_readme_and_the_manual_run(with_torch, root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for page in ("README.md", "docs/python.md"):
        example = re.search(r"```python\n(.*?)```", (root / page).read_text(), re.DOTALL)[1]
        names = {}
        exec(example, names)
        assert_array_equal(names["c"], names["a"] + names["b"])
