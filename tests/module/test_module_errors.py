import os
import signal
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import add, double, noise

NOT_ROW_WISE = {
    "running sum": lambda a: a.cumsum(0),
    "centred": lambda a: a - a.mean(),
    "scaled": lambda a: a / a.max(),
    "first row": lambda a: a + a[:1],
    "length": lambda a: a / a.shape[0],
    "slightly": lambda a: a + a.mean() * 0.01,
    "exact type": lambda a: a > a.mean(),
}


@pytest.mark.parametrize("name", NOT_ROW_WISE)
def test_a_function_that_is_not_row_wise_is_refused(on, name):
    a = noise(300, 1024)
    a[:70] = 0
    out = np.zeros(a.shape, bool if name == "exact type" else a.dtype)
    with pytest.raises(on.sl.NotRowWiseError, match="not row-wise"):
        on.pipeline(NOT_ROW_WISE[name])(a, out=out)
    assert not out.any()


def test_a_parameter_that_ends_being_row_wise_is_noticed(on):
    a = noise()
    pipeline = on.pipeline(lambda a, axis, share: a + a.cumsum(axis) * share)
    pipeline(a, out=np.empty_like(a), axis=1, share=0.5)
    pipeline(a, out=np.empty_like(a), axis=0, share=0.0)
    with pytest.raises(on.sl.NotRowWiseError):
        pipeline(a, out=np.empty_like(a), axis=0, share=0.5)


def test_an_out_that_is_read_or_left_unwritten_is_refused(on):
    def accumulating(a, out):
        out[...] = out + a

    def partial(a, out):
        out[:, 1:] = a[:, 1:]

    for function in (accumulating, partial):
        with pytest.raises(on.sl.NotRowWiseError, match="all of 'out'"):
            on.pipeline(function)(noise(), out=noise())


def test_rounding_that_depends_on_the_length_passes_within_the_tolerance(on, capfd):
    def rounding(a):
        return a * (1 + 1e-5 * (a.shape[0] % 7))

    a = noise()
    assert abs(on.pipeline(rounding)(a) - a).max() < 1e-3
    assert capfd.readouterr().err == ""
    with pytest.raises(on.sl.NotRowWiseError, match="when the rows are divided"):
        on.pipeline(rounding, tolerance=1e-6)(a)


def test_a_function_that_changes_unseen_is_noticed_in_later_calls(on):
    shares = [0.0]
    a, pipeline = noise(), on.pipeline(lambda a: a + a.cumsum(0) * shares[0])
    for _ in range(4):
        pipeline(a)
    shares[0] = 1.0
    with pytest.raises(on.sl.NotRowWiseError):
        [pipeline(a) for _ in range(4)]


def test_a_function_may_warm_up(on):
    calls = []

    def compiled_later(a):
        calls.append(a.shape)
        return a * (1.0001 if len(calls) < 4 else 1)

    assert_array_equal(on.pipeline(compiled_later)(noise()), noise())


def test_a_random_function_runs_unchecked(on):
    a, random = noise(), np.random.default_rng(0)
    found = on.pipeline(lambda a: a + (1 + random.random()), check=False)(a)
    assert (abs(found - a - 1.5) < 0.501).all()
    assert np.ptp(found - a) > 0.01


def test_a_dependence_that_the_sample_misses_gives_no_wrong_result(on):
    def late(a):
        return a + (1 if a.shape[0] > 2000 else 0)

    a = noise()
    assert_array_equal(on.pipeline(late, device_memory=None)(a), late(a))


class PlantedError(Exception):
    pass


@pytest.mark.parametrize("moment", ["shapes", "check", "run"])
@pytest.mark.parametrize("interrupts", [False, True])
def test_an_exception_comes_out_as_itself_and_the_pipeline_goes_on(on, moment, interrupts):
    planted, countdown = PlantedError(), 0

    def failing(a):
        nonlocal countdown
        result = a * 2
        countdown -= 1
        if countdown == 0:
            if not interrupts:
                raise planted
            signal.raise_signal(signal.SIGINT)
        return result

    a, pipeline = noise(), on.pipeline(failing)
    if moment == "run":
        pipeline(a)
    countdown = {"shapes": 1, "check": 3, "run": 4}[moment]
    with pytest.raises(KeyboardInterrupt if interrupts else PlantedError) as raised:
        pipeline(a)
    assert interrupts or raised.value is planted
    frame = next(entry for entry in raised.traceback if entry.name == "failing")
    assert ("a" in frame.locals) == (moment == "shapes")
    assert_array_equal(pipeline(a + 1), (a + 1) * 2)


def test_bad_arguments_are_named(on):
    a = noise()
    constant = np.broadcast_to(a, a.shape)
    for function, inputs, out, error, words in [
        (add, (a, a[1:]), None, ValueError, "input 1 has 3000 rows, and input 0 3001"),
        (add, (a, 2.0), None, TypeError, "input 1 is a number"),
        (add, (), None, TypeError, "at least one array"),
        (double, ([1, 2],), None, TypeError, r"input\[0\] is a number"),
        (double, ({"name": "a"},), None, TypeError, "of type str"),
        (double, (np.array(1),), None, ValueError, "no rows"),
        (double, (a.astype(">f4"),), None, TypeError, "byte order"),
        (double, (a.astype(object),), None, TypeError, "dtype object"),
        (double, (np.ma.masked_less(a, 0),), None, TypeError, "mask"),
        (double, (a,), a[1:].copy(), ValueError, "out has 3000 rows"),
        (double, (a,), a[:, :4].copy(), ValueError, r"\(8,\), and out has rows of shape \(4,\)"),
        (double, (a,), a.astype("f8"), TypeError, "returned float32, and out has .* float64"),
        (double, (a,), constant, ValueError, "out is read-only"),
        (double, (a,), (a.copy(), a.copy()), ValueError, "returned 1 arrays, and out has 2"),
        (double, (a[1:],), a[:-1], ValueError, "output 'out' overlaps 'input'"),
        (lambda a: a.sum(0), (a,), None, ValueError, "a row for each"),
        (lambda a: a.sum(), (a,), None, ValueError, "a row for each"),
        (lambda a: None, (a,), a.copy(), TypeError, "returned None"),
        (lambda _: a, (a,), None, TypeError, "returned ndarray"),
        (lambda a, out: None, (a,), None, TypeError, "needs out="),
        (lambda a: a[:, :1] if a.shape[0] > 99 else a, (a,), None, ValueError, "rows of shape"),
    ]:
        with pytest.raises(error, match=words):
            on.pipeline(function)(*inputs, out=out)


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("halo", -1, ValueError),
        ("halo", 10**30, ValueError),
        ("tolerance", np.nan, ValueError),
        ("device_memory", 0, ValueError),
        ("device_memory", 1e9, TypeError),
        ("progress", "yes", TypeError),
    ],
)
def test_bad_options_are_named(fake, name, value, error):
    with pytest.raises(error, match=name):
        fake.pipeline(double, **{name: value})


def test_other_misuse_is_named(fake):
    elsewhere = fake.upload(noise())
    pipeline = fake.pipeline(lambda a: pipeline(a))
    with pytest.raises(RuntimeError, match="from its own function"):
        pipeline(noise())
    with pytest.raises(RuntimeError, match="smallest chunk needs"):
        fake.pipeline(double, device_memory=10)(noise())
    fake.like.ordinal = 1
    with pytest.raises(ValueError, match="input is on device 1"):
        pipeline(elsewhere)


def test_a_lost_context_is_a_cuda_error(fake):
    from stand_in import _fake

    pipeline = fake.pipeline(double)
    pipeline(noise())
    _fake.lose_context()
    with pytest.raises(fake.sl.CudaError, match="IllegalAddress"):
        pipeline(noise())


def test_without_a_gpu_the_error_says_so(fake, monkeypatch):
    from stand_in import _fake

    monkeypatch.setattr(fake.sl.process, "_started_in", None)
    _fake.reset(True, 0, 0, 0)
    for use in (fake.upload, fake.download, fake.pipeline(double)):
        with pytest.raises(fake.sl.NoGpuError, match="no usable GPU"):
            use(noise())


def test_the_child_of_a_fork_is_told_and_can_drop_the_pipeline(on):
    a, pipelines = noise(1 << 18), [on.pipeline(double, device_memory=None)]
    pipelines[0](a)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        signal.alarm(20)
        status = 1
        try:
            with pytest.raises(RuntimeError, match="'spawn'"):
                pipelines[0](a)
            pipelines[0]._natives.clear()
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert_array_equal(pipelines[0](a), a * 2)
