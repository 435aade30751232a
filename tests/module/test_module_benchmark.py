import csv
import signal
import threading
import warnings
from functools import partial

import numpy as np
import pytest
from samples import add, noise
from typer.testing import CliRunner

from streamlap.cli import app


def test_rows_are_the_suites_and_its_tools_read_them(on, tmp_path):
    threads = set()

    def total(a, b, gain):
        threads.add(threading.get_ident())
        return a + b * gain

    a, path, handler = noise(), tmp_path / "run.csv", signal.getsignal(signal.SIGINT)
    results = on.sl.benchmark(on.pipeline(total), a, a, out=a, gain=2.0, csv=path, min_time=0)
    np.testing.assert_array_equal(a, noise() * 3)
    assert threads == {threading.get_ident()}
    assert signal.getsignal(signal.SIGINT) is handler

    with path.open() as file:
        assert list(csv.DictReader(file)) == results.rows
    assert {(row["workload"], row["verified"], row["error_message"]) for row in results.rows} == {
        ("total", "true", "")
    }
    pipelines = [row for row in results.rows if row["family"] == "pipeline"]
    assert {row["schedule"] for row in pipelines} >= {"serial", "depth", "engines", "auto"}
    assert all(float(row["bound_us"]) > 0 for row in pipelines)
    assert {float(row["bytes_h2d"]) for row in pipelines} == {2 * a.nbytes}
    assert "Best case for" in repr(results)
    for command in (["compare", path, path], ["report", path, "-o", tmp_path / "report.html"]):
        result = CliRunner().invoke(app, list(map(str, command)))
        assert result.exit_code == 0, result.output


def test_a_wrong_result_fails_its_row_and_an_exception_keeps_the_old_file(fake, tmp_path):
    path, calls = tmp_path / "run.csv", []

    def drifting(a):
        calls.append(None)
        if len(calls) == last_call:
            raise KeyboardInterrupt
        return a + (len(calls) > plain_calls)

    a, pipeline = noise(40, 8), fake.pipeline(drifting, rows=20)
    plain_calls, last_call = 2, 0
    rows = fake.sl.benchmark(pipeline, a, csv=path, repetitions=1, min_time=0).rows
    assert {row["error_message"] for row in rows} == {"result differs from a plain call's in row 0"}

    written, last_call = path.read_text(), len(calls) + 10
    with pytest.raises(KeyboardInterrupt):
        fake.sl.benchmark(pipeline, a, csv=path)
    assert path.read_text() == written


def test_pytorchs_profiler_is_noticed_in_its_warm_up_and_on_another_thread(fake):
    profiler = pytest.importorskip("torch").profiler
    started, done = threading.Event(), threading.Event()
    profile = partial(profiler.profile, activities=[profiler.ProfilerActivity.CPU])

    def is_noticed():
        with warnings.catch_warnings(record=True, action="always") as caught:
            fake.sl.benchmark(fake.pipeline(add), a, a, repetitions=1, min_time=0)
        return any("profiler holds CUPTI" in str(each.message) for each in caught)

    def elsewhere():
        with profile():
            started.set()
            done.wait()

    a = noise(40, 8)
    with profile(schedule=profiler.schedule(wait=0, warmup=1, active=1)):
        assert is_noticed()
    assert not is_noticed()
    thread = threading.Thread(target=elsewhere)
    thread.start()
    started.wait()
    try:
        assert is_noticed()
    finally:
        done.set()
        thread.join()


def test_bad_requests_are_refused_before_the_run(fake, tmp_path):
    a, out = noise(), np.zeros_like(noise())
    for options, error, words in [
        ({"csv": tmp_path / "no" / "such" / "run.csv"}, OSError, "run.csv"),
        ({"name": "=a/b"}, ValueError, "a name has"),
        ({"repetitions": 0}, ValueError, "repetitions"),
    ]:
        with pytest.raises(error, match=words):
            fake.sl.benchmark(fake.pipeline(add), a, a, out=out, **options)
    assert not out.any()
    with pytest.raises(TypeError, match="what pipeline"):
        fake.sl.benchmark(add, a, a)
