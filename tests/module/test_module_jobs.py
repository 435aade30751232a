"""Batches of the user's own size, reductions, filters, nested arrays, and calls in one piece."""

import sys
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import ROWS, add, double, noise

Pair = namedtuple("Pair", "left right")


@pytest.fixture(params=["divided", "whole"])
def make(request, on):
    """Makes pipelines that divide the tests' arrays, or take them in one piece."""
    limit = {} if request.param == "divided" else {"device_memory": None}
    return lambda function, **options: on.pipeline(function, **limit, **options)


def whole_numbers(*shape):
    return np.random.default_rng(0).integers(-1000, 1000, shape or (ROWS, 8))


def test_a_small_call_runs_the_function_once_on_all_rows(on):
    def running_sum(a, total):
        seen.append(a.shape)
        total += a.sum(0)
        return a.cumsum(0)

    seen, total = [], on.upload(np.zeros(8, np.int64))
    pipeline, a = on.pipeline(running_sum, device_memory=None), whole_numbers()
    assert_array_equal(pipeline(a, total=total), a.cumsum(0))
    assert seen == [a.shape]
    assert_array_equal(on.download(total), a.sum(0))
    assert "one piece" in pipeline.report


@pytest.mark.parametrize("rows", [None, 1000])
def test_what_a_function_adds_to_a_keyword_on_the_host_is_not_silently_lost(make, on, rows):
    def adding(a, total):
        total += a.sum(0)
        return a

    pipeline = make(adding, rows=rows)
    for _ in range(5):
        with pytest.raises(on.sl.NotRowWiseError, match=r"changes the keyword '?total"):
            pipeline(noise(), total=noise(8))


def test_in_one_piece_a_function_finds_the_old_values_in_out(on):
    def partly(a, out):
        out[:, 1:] = out[:, 1:] + a[:, 1:]

    a, wanted = noise(), noise(seed=1)
    wanted[:, 1:] += a[:, 1:]
    assert_array_equal(on.pipeline(partly, device_memory=None)(a, out=noise(seed=1)), wanted)


def test_batches_never_overwrite_the_next_ones_input(make):
    a = noise()
    with pytest.raises(ValueError, match="overlaps 'input'"):
        make(double, rows=1000)(a[:-1], out=a[1:])


def test_thick_halos_go_in_one_piece_and_large_calls_do_not(fake, monkeypatch):
    monkeypatch.setattr(fake.sl.whole, "MOST_BYTES", 1000)
    for halo, is_whole in ((1, False), (100, True)):
        pipeline = fake.pipeline(double, halo=halo, device_memory=None)
        assert_array_equal(pipeline(noise()), noise() * 2)
        assert ("one piece" in pipeline.report) == is_whole


@pytest.mark.parametrize("gives_out", [False, True])
@pytest.mark.parametrize(("length", "rows"), [(ROWS, 7), (ROWS, 256), (512, 256), (100, 256)])
def test_batches_are_exactly_the_users_and_each_is_seen_once(make, on, length, rows, gives_out):
    def centred(a):
        seen.append(a)
        return a - a[:1]

    a, pipeline = noise(length, 8), make(centred, rows=rows)
    batches = np.split(a, range(rows, length, rows))
    for _ in range(1 if rows < 10 else 4):  # which tries other plans too
        seen = []
        found = pipeline(a, out=np.empty_like(a) if gives_out else None)
        assert_array_equal(found, np.concatenate([batch - batch[:1] for batch in batches]))
        assert [batch.shape for batch in seen] == [batch.shape for batch in batches]
    assert_array_equal(on.download(seen[-1]), batches[-1])


def test_batches_may_add_to_a_total_and_reuse_their_result(on):
    def reusing(a):
        total[...] = total + a.sum(0)
        result[: a.shape[0]] = a * 2
        return result[: a.shape[0]]

    a = whole_numbers()
    total, result = on.upload(a[0] * 0), on.upload(a[:100] * 0)
    assert_array_equal(on.pipeline(reusing, rows=100)(a), a * 2)
    assert_array_equal(on.download(total), a.sum(0))


def test_batches_have_halos_that_the_function_may_spoil(make):
    def blur(a):
        result = a * 1
        result[2:-2] = a[:-4] + a[4:]
        a *= 0
        return result

    assert_array_equal(make(blur, rows=300, halo=2)(noise()), blur(noise()))


def test_batches_follow_earlier_work_and_are_not_repeated_after_a_failure(on):
    def failing(a):
        seen.append(None)
        if len(seen) == 5:
            raise on.sl.frameworks.framework_like(on.like).out_of_memory(*arguments)
        return a

    a, seen, arguments = noise(), [], (1, 2)
    with on.side_stream():
        on_gpu = on.upload(a)
        on.delay()
        assert_array_equal(on.pipeline(add, rows=100)(a, on_gpu * 2), a + a * 2)
    with pytest.raises((MemoryError, RuntimeError)):
        on.pipeline(failing, rows=100)(a)
    assert len(seen) == 5


def extreme(a, name):
    """PyTorch's `max` along an axis also gives indices."""
    return getattr(a, f"a{name}", None) or getattr(a, name)


@pytest.mark.parametrize("rows", [None, 77])
@pytest.mark.parametrize("name", ["sum", "min", "max", max])
def test_a_reduction_gives_the_whole_arrays_result(make, name, rows):
    method = getattr(name, "__name__", name)
    pipeline = make(lambda a: extreme(a, method)(0), reduce=name, rows=rows)
    for length in (ROWS, 1, 5000):
        a = whole_numbers(length, 8)
        assert_array_equal(pipeline(a), getattr(a, method)(0), strict=True)


def test_a_reduction_may_be_nested_count_its_rows_and_go_to_out(make, on):
    a = noise()
    moments = make(lambda a: {"gram": a.T @ a, "sum": a.sum(), "rows": len(a)}, reduce="sum")
    found = moments(a)
    assert_allclose(found["gram"], a.T @ a, atol=0.05)
    assert (type(found["sum"]), found["rows"]) == (np.float32, ROWS)
    assert found["sum"] == pytest.approx(a.sum(), abs=0.01)
    assert moments(a[:0])["rows"] == 0

    total = make(lambda a: a.sum(0), reduce="sum")
    for out, read in ((noise(8), np.asarray), (on.upload(noise(8)), on.download)):
        assert total(a, out=out) is out
        assert_allclose(read(out), a.sum(0), atol=1e-3)
    with pytest.raises(ValueError, match=r"the shape \(8,\), and out has the shape \(7,\)"):
        total(a, out=noise(7))


def test_a_reducer_gets_whole_results_in_the_rows_order(make):
    def ends(first, second):
        return Pair(first.left, second.right)

    a = noise()
    for rows in (None, 50):
        found = make(lambda a: Pair(a[0], a[-1]), reduce=ends, rows=rows)(a)
        assert_array_equal(found, a[[0, -1]])
        assert isinstance(found, Pair)


def test_many_small_terms_are_not_lost_to_rounding(on):
    ones = np.ones((2500, 1), np.float16)
    assert on.pipeline(lambda a: a.sum(), reduce="sum", rows=1)(ones) == 2500


def centred_squares(a):
    centred = a - a.mean(0)
    return (centred * centred).sum(0)


@pytest.mark.parametrize(
    ("function", "reduce"),
    [
        (lambda a: a.mean(0), "sum"),
        (lambda a: a.mean(0), "max"),
        (lambda a: a.sum(0), lambda first, second: (first + second) / 2),
        (centred_squares, "sum"),
    ],
)
def test_a_reduction_that_depends_on_the_chunks_is_refused(on, function, reduce):
    a = noise(30_000, 8) + 100
    a[:15_000] = 0
    with pytest.raises(on.sl.NotRowWiseError, match="For a mean, return the sum"):
        on.pipeline(function, reduce=reduce)(a)


def test_a_run_of_several_windows_keeps_its_total_its_order_and_its_batches(fake):
    def kept(a):
        lengths.add(len(a))
        return a[a[:, 0] > 900]

    # A window is 128 times the device memory.
    a, lengths, small = whole_numbers(6000, 128), set(), {"device_memory": 32 << 10}
    assert_array_equal(fake.pipeline(lambda a: a.sum(0), reduce="sum", **small)(a), a.sum(0))
    found = fake.pipeline(kept, max_per_row=1, rows=7, **small)(a)
    assert_array_equal(found, a[a[:, 0] > 900])
    assert lengths == {7, 6000 % 7}


def test_a_reducer_keeps_the_results_types(on):
    with pytest.raises(ValueError, match=r"reduce returned the shape \(\), and for other .*\(8,\)"):
        on.pipeline(lambda a: a.sum(0), reduce=lambda a, b: (a + b).sum(), rows=100)(noise())


@pytest.mark.parametrize("rows", [None, 100])
def test_a_filter_returns_fewer_rows(make, rows):
    pipeline = make(
        lambda a, least: Pair(a[a[:, 0] > least], a[a > least + 2]), max_per_row=8, rows=rows
    )
    a = noise()
    for least in (0.0, -9.0, 9.0):
        found = pipeline(a, least=least)
        assert_array_equal(found.left, a[a[:, 0] > least], strict=True)
        assert_array_equal(found.right, a[a > least + 2], strict=True)


def test_a_filter_fills_the_start_of_out(make, on):
    a, pipeline = noise(), make(lambda a: a[a[:, 0] > 0], max_per_row=1)
    for out, read in ((np.zeros_like(a), np.asarray), (on.upload(a * 0), on.download)):
        found = read(pipeline(a, out=out))
        assert_array_equal(found, a[a[:, 0] > 0])
        assert_array_equal(read(out)[: len(found)], found)
    with pytest.raises(ValueError, match="needs room for 1 for each"):
        pipeline(a, out=a[1:].copy())
    with pytest.raises(ValueError, match="max_per_row allows"):
        make(lambda a: a[a > -9], max_per_row=7)(a)


@pytest.mark.parametrize(
    "function",
    [lambda a: a[::2], lambda a: a[::3], lambda a: a[:5], lambda a: a[a[:, 0] > a.mean()]],
)
def test_a_filter_that_depends_on_other_rows_is_refused(on, function):
    with pytest.raises(on.sl.NotRowWiseError, match="only on that row"):
        on.pipeline(function, max_per_row=1)(noise())


@pytest.mark.parametrize("rows", [None, 500])
def test_nested_arrays_go_in_and_come_out(make, rows):
    def mixed(batch, c, weights):
        a, b = batch["pair"]
        assert isinstance(batch["pair"], Pair)
        return {"sum": a + b, "more": [c * 2, (batch["x"] @ weights["w"][0],)]}

    a, b, c, w = noise(), noise(seed=1), whole_numbers(ROWS), noise(8, 2)
    pipeline, batch = make(mixed, rows=rows), {"x": a, "pair": Pair(a, b)}
    out = {"more": (np.empty_like(c), [np.empty_like(a[:, :2])]), "sum": np.empty_like(a)}
    assert pipeline(batch, c, weights={"w": [w]}, out=out) is out
    found = pipeline(batch, c, weights={"w": [w]})
    assert (list(found), type(found["more"])) == (["sum", "more"], list)
    for result in (found, out):
        assert_array_equal(result["sum"], a + b)
        assert_array_equal(result["more"][0], c * 2)
        assert_allclose(result["more"][1][0], a @ w, atol=1e-4)

    out["total"] = out.pop("sum")
    with pytest.raises(ValueError, match="has to be a mapping with the keys"):
        pipeline(batch, c, weights={"w": [w]}, out=out)
    with pytest.raises(ValueError, match=r"input 0\['pair'\].right has 5 rows"):
        pipeline({"pair": Pair(a, b[:5])}, c)


@pytest.mark.parametrize("library", ["pandas", "pyarrow"])
def test_tables_arrive_as_dicts_of_their_columns(make, library):
    module, (a, b) = pytest.importorskip(library), noise(2, 3 * ROWS)
    table = (module.DataFrame if library == "pandas" else module.table)({"a": a, "b": b})
    assert_array_equal(make(lambda table: table["a"] + table["b"])(table), a + b)
    assert_array_equal(make(add)(table["a"], table["b"]), a + b)


VIEWS = {
    "Fortran order": lambda a: np.asfortranarray(a),
    "every other column": lambda a: np.repeat(a, 2, -1)[..., ::2],
    "gaps within rows": lambda a: np.tile(a, 2)[..., :4],
    "channels last": lambda a: np.ascontiguousarray(a.transpose(0, 2, 1)).transpose(0, 2, 1),
    "reversed": lambda a: a[::-1].copy()[::-1],
}


@pytest.mark.parametrize("rows", [None, 500])
@pytest.mark.parametrize("name", VIEWS)
def test_any_strided_view_is_an_input_and_an_output(make, name, rows):
    a, pipeline = noise(ROWS, 3, 4), make(double, rows=rows)
    view, out = VIEWS[name](a), VIEWS[name](a * 0)
    assert_array_equal(pipeline(view), a * 2)
    assert_array_equal(pipeline(a, out=out), a * 2)
    assert_array_equal(pipeline(view, out=view), a * 2)


def test_a_keyword_that_should_have_been_divided_is_named(on):
    a, pipeline = noise(), on.pipeline(lambda a, mask, gain: a * mask * gain)
    with pytest.raises((ValueError, RuntimeError)) as raised:
        pipeline(a, mask=a > 0, gain=noise(8))
    assert raised.value.__notes__[0].startswith("The keyword mask has 3001 rows, as input has")
    with pytest.raises(TypeError, match="pass a, mask by position"):
        pipeline(a=a, mask=a, gain=2.0)


def test_a_function_that_needs_its_own_batch_size_is_told_of_rows(on):
    def hundreds(a):
        return a + a[99] * 0

    for out in (None, noise(3000, 256)):
        with pytest.raises(IndexError) as raised:
            on.pipeline(hundreds)(noise(3000, 256), out=out)
        assert "as a check. With rows=" in raised.value.__notes__[0]
    assert_array_equal(on.pipeline(hundreds, rows=100)(noise(3000, 8)), noise(3000, 8))


def test_results_of_another_length_are_told_the_options(make):
    with pytest.raises(ValueError, match=r"give reduce=.* give max_per_row="):
        make(lambda a: a.sum(0))(noise())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"rows": 0}, "rows has to be from 1"),
        ({"reduce": "mean"}, "reduce has to be 'sum'"),
        ({"max_per_row": 0}, "max_per_row has to be from 1"),
        ({"reduce": "sum", "max_per_row": 1}, "give one"),
        ({"reduce": "sum", "halo": 1}, "count twice"),
    ],
)
def test_options_that_do_not_fit_are_refused(fake, options, words):
    with pytest.raises(ValueError, match=words):
        fake.pipeline(double, **options)


def test_the_switch_interval_is_short_only_while_chunks_run(fake):
    def failing(a):
        during.append(sys.getswitchinterval())
        raise KeyError

    during, usual = [], sys.getswitchinterval()
    with pytest.raises(KeyError):
        fake.pipeline(failing)(noise())
    assert during[0] < usual / 10
    assert sys.getswitchinterval() == usual
