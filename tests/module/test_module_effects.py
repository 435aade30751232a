"""Functions that change more than their results, and that themselves change between calls."""

import functools
import re
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import double, noise


def accumulate(a, total):
    total += a.sum(0)
    return a * 2


def replace(a, state):
    state["total"] = state["total"] + a.sum(0)
    return a * 2


class Accumulator:
    def __init__(self, total):
        self.total = total

    def __call__(self, a):
        return accumulate(a, self.total)


# Given the total, each makes a function and its keywords.
ACCUMULATORS = {
    "the keyword total": lambda total: (accumulate, {"total": total}),
    "the keyword s['sums'][1][0]": lambda total: (
        lambda a, s: accumulate(a, s["sums"][1][0]),
        {"s": {"sums": [1, (total,)]}},
    ),
    "the keyword s.total": lambda total: (
        lambda a, s: accumulate(a, s.total),
        {"s": SimpleNamespace(total=total)},
    ),
    "total": lambda total: (lambda a: accumulate(a, total), {}),
    "the function's argument total": lambda total: (functools.partial(accumulate, total=total), {}),
    "the function.total": lambda total: (Accumulator(total), {}),
    "the function.total,": lambda total: (Accumulator(total).__call__, {}),
}


@pytest.mark.parametrize("name", ACCUMULATORS)
def test_an_array_that_the_function_changes_is_restored_and_named(on, name):
    total, out = on.upload(noise(8)), np.zeros_like(noise())
    function, keywords = ACCUMULATORS[name](total)
    pipeline = on.pipeline(function)
    for _ in range(2):
        with pytest.raises(on.sl.NotRowWiseError, match=f"changes {re.escape(name)}.* is undone"):
            pipeline(noise(), out=out, **keywords)
    assert_array_equal(on.download(total), noise(8))
    assert not out.any()


def test_so_is_one_that_it_replaces_or_that_is_on_the_host(on):
    def count(a, counts):
        counts[0][::2] += 1
        return a * 2

    total, counts = on.upload(noise(8)), np.zeros(8)
    state = {"total": total}
    for function, keywords in (
        (replace, {"state": state}),
        (accumulate, {"total": noise(8)}),
        (count, {"counts": [counts[::-2]]}),
    ):
        with pytest.raises(on.sl.NotRowWiseError, match=r"changes the keyword.* is undone"):
            on.pipeline(function)(noise(), **keywords)
    assert state["total"] is total
    assert not counts.any()


def test_a_first_call_on_zeros_hides_no_change(on):
    total, pipeline = on.upload(noise(8)), on.pipeline(accumulate)

    def calls():
        pipeline(np.zeros_like(noise()), total=total)
        pipeline(noise(), total=total)

    with pytest.raises(on.sl.NotRowWiseError, match="changes the keyword total"):
        calls()
    assert_array_equal(on.download(total), noise(8))


def test_a_long_call_is_always_watched(fake, monkeypatch):
    total, pipeline = fake.upload(noise(8)), fake.pipeline(accumulate)
    for _ in range(3):
        pipeline(np.zeros_like(noise()), total=total)
    monkeypatch.setattr(fake.sl.effects, "BYTES_PER_ARRAY", 100)
    with pytest.raises(fake.sl.NotRowWiseError, match="is undone"):
        pipeline(noise(), total=total)


def test_an_array_too_large_to_save_is_still_watched(on, monkeypatch):
    monkeypatch.setattr(on.sl.effects, "MOST_SAVED_BYTES", 0)
    a, total = noise(), on.upload(noise(9))[1:]
    assert_array_equal(on.pipeline(lambda a, total: a + total)(a, total=total), a + noise(9)[1:])
    with pytest.raises(on.sl.NotRowWiseError, match=r"keyword total.* could not be undone"):
        on.pipeline(accumulate)(a, total=total)


def test_the_functions_own_exception_comes_out_and_its_change_is_undone(on):
    def failing(a, total):
        accumulate(a, total)
        raise KeyError

    total = on.upload(noise(8))
    with pytest.raises(KeyError):
        on.pipeline(failing)(noise(), total=total)
    assert_array_equal(on.download(total), noise(8))


def test_a_keyword_that_is_part_of_out_keeps_its_old_values(on):
    a, pipeline = noise(), on.pipeline(lambda a, first: a - first)
    for array, read in ((a.copy(), np.asarray), (on.upload(a), on.download)):
        assert_array_equal(read(pipeline(array, out=array, first=array[0])), a - a[0])
    with pytest.raises(ValueError, match=r"keyword rows\[0\] shares memory with out"):
        on.pipeline(lambda a, rows: a - rows[0])(array, out=array, rows=[array[0]])
    on.pipeline(lambda a: a * array.shape[1])(a, out=array)
    assert_array_equal(on.download(array), a * 8)


@pytest.mark.parametrize("writes", [False, True])
def test_a_function_may_keep_its_arguments(on, writes):
    def keeping(a, out=None):
        if writes:
            out[...] = a * 2
        kept.append((a[:, :], out if writes else a * 2))
        return kept[-1][1]

    a, kept, pipeline = noise(), [], on.pipeline(keeping)
    pipeline(a, out=np.empty_like(a))
    kept.clear()
    pipeline(a, out=np.empty_like(a))
    pipeline(a + 1, out=np.empty_like(a))
    rows = {row.tobytes() for pair in kept for row in on.download(pair[0])}
    assert rows >= {row.tobytes() for row in a}
    for argument, result in kept:
        assert_array_equal(on.download(result), on.download(argument) * 2)


def test_a_function_that_begins_to_keep_them_is_told_once(on):
    def sometimes(a):
        if kept is not None:
            kept.append(a)
        return a * 2

    a, kept, pipeline = noise(), None, on.pipeline(sometimes)
    pipeline(a)
    kept = []
    with pytest.raises(RuntimeError, match="kept an argument"):
        pipeline(a)
    kept.clear()
    assert_array_equal(pipeline(a), a * 2)


def test_results_may_be_the_arguments_or_views_of_them(on):
    a, b = noise(), noise(seed=1)
    for place, read in ((np.copy, np.asarray), (on.pinned, np.asarray), (on.upload, on.download)):
        first, second = place(a), place(b)
        on.pipeline(lambda a, b: (b, a[:, :]))(first, second, out=(first, second))
        assert_array_equal(read(first), b)
        assert_array_equal(read(second), a)


def test_a_function_that_leaves_another_stream_current_is_refused(fake):
    from stand_in import _fake

    def moving(a):
        fake.like.current = other
        return a

    other = _fake.new_stream()
    with pytest.raises(RuntimeError, match="left another stream current"):
        fake.pipeline(moving)(noise())


def test_a_warm_up_on_zeros_proves_nothing(on):
    pipeline = on.pipeline(lambda a: a.cumsum(0))

    def calls():
        pipeline(np.zeros_like(noise()))
        pipeline(noise())

    with pytest.raises(on.sl.NotRowWiseError):
        calls()


@pytest.mark.parametrize(
    ("holder", "put"),
    [(dict, dict.__setitem__), (SimpleNamespace, setattr)],
    ids=["dict", "object"],
)
def test_a_keyword_is_known_by_its_contents(on, holder, put):
    def running_sum(a, options):
        return a.cumsum(options["axis"] if holder is dict else options.axis)

    a, options, pipeline = noise(), holder(axis=1), on.pipeline(running_sum)
    pipeline(a, options=options)
    put(options, "axis", 0)
    with pytest.raises(on.sl.NotRowWiseError):
        pipeline(a, options=options)


def test_signatures_are_equal_when_the_contents_are(fake):
    def signature(value):
        return fake.sl.survey.Survey(double, {"value": value}, fake.like, False).signature

    def values():
        loop = [1]
        loop.append(loop)
        return [
            *(-1, -2, 1, 1.0, True, "1", None, np.float32, np.dtype("f8"), slice(1), slice(2)),
            *([1], (1,), {1}, {1: 2}, {2: 1}, [[1], 2], [[1, 2]], loop, bytearray(b"1")),
            *([0] * 5000 + [-1], [0] * 5000 + [-2], [noise(3)], [noise(4)], np.sin, np.cos),
            *(SimpleNamespace(a={"b": 1}), SimpleNamespace(a={"b": 2}), lambda: 1, lambda: 2),
        ]

    signatures = list(map(signature, values()))
    assert signatures == list(map(signature, values()))
    assert len(set(signatures)) == len(signatures)
    assert len({signature(object()) for _ in range(5)}) == 5


def test_results_may_change_their_shape_for_a_reason_that_no_signature_shows(on):
    a, pipeline = noise(), on.pipeline(lambda a: a[:, :columns])
    for columns in (2, 5, 2):
        assert_array_equal(pipeline(a), a[:, :columns])


# How a function can reach a module.
USES = {
    "closure": lambda module, use: (lambda a: use(module, a), {}),
    "keyword": lambda module, use: (lambda a, module: use(module, a), {"module": module}),
    "nested": lambda module, use: (lambda a, parts: use(parts[0], a), {"parts": [module]}),
    "method": lambda module, use: (use.__get__(module), {}),
}


@pytest.mark.parametrize("way", USES)
def test_a_modules_flags_and_buffers_are_watched(fake, way):
    torch = pytest.importorskip("torch")

    def use(module, a):
        module[0](torch.ones(4, 3))
        return a.cumsum(0 if module[1].training else 1)

    module = torch.nn.Sequential(torch.nn.LazyBatchNorm1d(), torch.nn.Dropout()).eval()
    function, keywords = USES[way](module, use)
    pipeline = fake.pipeline(function)
    pipeline(noise(), **keywords)
    module[1].train()
    with pytest.raises(fake.sl.NotRowWiseError):
        pipeline(noise(), **keywords)
    module.train()[1].eval()
    with pytest.raises(fake.sl.NotRowWiseError, match=r"buffer 0\.running_mean.* is undone"):
        pipeline(noise(), **keywords)
    assert (module[0].num_batches_tracked, module[0].running_mean.any()) == (0, False)


def test_a_version_counter_stops_a_later_call_at_the_first_change(fake):
    def counting(a, counts):
        if counts_now:
            counts[0] += 1
        return a * 2

    counts, counts_now = [pytest.importorskip("torch").zeros(()), "on the host"], False
    pipeline = fake.pipeline(counting)
    pipeline(noise(), counts=counts)
    counts_now = True
    with pytest.raises(fake.sl.NotRowWiseError, match=r"counts\[0\].* could not be undone"):
        pipeline(noise(), counts=counts)
    assert counts[0] == 1


@pytest.mark.parametrize("compiled", [False, True])
def test_a_module_that_is_switched_to_training_is_refused_untouched(with_torch, compiled):
    torch, a = with_torch.like, np.sort(noise(), 0)
    norm = torch.nn.BatchNorm1d(8).cuda().eval()
    pipeline = with_torch.pipeline(torch.compile(norm, backend="aot_eager") if compiled else norm)
    assert_allclose(pipeline(a), a, rtol=1e-4)
    norm.train()
    with pytest.raises(with_torch.sl.NotRowWiseError, match=r"running_mean.* is undone"):
        pipeline(a)
    assert (norm.num_batches_tracked.item(), norm.running_mean.any().item()) == (0, False)
