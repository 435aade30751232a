import itertools
import signal
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import noise

# Small batches are copied at once if the GPU is idle, and large ones on another stream.
SIZES = [100, 100_000]


def numbered(size, count=6):
    return [np.arange(size, dtype="f4") + number for number in range(count)]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("ahead", [0, 1, 3])
@pytest.mark.parametrize("memory", ["list", "pageable", "pinned"])
def test_batches_outlive_the_sources_buffer_and_the_allocators_reuse(on, size, ahead, memory):
    arrays = numbered(size)

    def reusing(buffer):
        for number, array in enumerate(arrays):
            buffer["x"][...], buffer["number"] = array, number
            yield buffer
            buffer["x"][...] = -1

    source = [{"x": x, "number": number} for number, x in enumerate(arrays)]
    if memory != "list":
        source = reusing({"x": on.pinned(arrays[0]) if memory == "pinned" else arrays[0] * 0})
    results = {}
    with on.side_stream():
        for batch in on.sl.prefetch(source, like=on.like, ahead=ahead):
            on.delay()
            results[batch["number"]] = batch["x"] * 2 + 1
        assert_array_equal(list(on.download(results).values()), np.array(arrays) * 2 + 1)


@pytest.mark.parametrize("ahead", [0, 1, 3])
def test_no_more_is_taken_or_kept_than_is_ahead(on, ahead):
    counter = itertools.count()
    source = (np.full(100_000, number) for number in counter)
    loop = iter(on.sl.prefetch(source, like=on.like, ahead=ahead))
    used = [weakref.ref(next(loop)) for _ in range(5)]
    assert next(counter) == 5 + ahead
    assert [batch() is None for batch in used] == [True] * 5


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("fault", ["source", "type", "value"])
def test_an_exception_comes_in_its_batchs_place(on, size, fault):
    planted = OSError("no such file")

    def source():
        yield from (np.full(size, number) for number in range(3))
        if fault == "source":
            raise planted
        yield "text" if fault == "type" else np.full(size, 1 << 40)
        yield np.full(size, 9)

    seen, loop = [], on.sl.prefetch(source(), like=on.like, dtype="int32", ahead=2)
    with pytest.raises(
        {"source": OSError, "type": TypeError, "value": ValueError}[fault]
    ) as raised:
        seen.extend(on.download(batch)[-1] for batch in loop)
    assert seen == [0, 1, 2]
    assert raised.value is planted or "batch 3" in str(raised.value)


@pytest.mark.parametrize("leaving", ["break", "interrupt"])
def test_leaving_early_lets_go_of_the_source_and_leaves_no_thread(on, leaving):
    threads, made, closed = threading.enumerate(), [], []

    def source():
        try:
            for number in itertools.count():
                if number == 3 and leaving == "interrupt":
                    signal.raise_signal(signal.SIGINT)
                made.append(weakref.ref(array := noise(100_000)))
                yield array
        finally:
            closed.append(True)

    seen = 0
    try:
        for _ in on.sl.prefetch(source(), like=on.like, ahead=2):
            seen += 1
            if leaving == "break":
                break
    except KeyboardInterrupt:
        pass
    assert (seen, closed, threading.enumerate()) == (1, [True], threads)
    assert [array() is None for array in made] == [True] * 3


def test_a_prefetcher_serves_as_many_epochs_as_its_source(on):
    loader = on.sl.prefetch(numbered(10), like=on.like)
    assert len(loader) == 6
    for _ in range(2):
        assert_array_equal(on.download(list(loader)), numbered(10))
    assert list(on.sl.prefetch(iter([]), like=on.like)) == []


@pytest.mark.parametrize(
    ("size", "drop_last"), [(7, False), (1000, True), (3001, True), (9999, False)]
)
@pytest.mark.parametrize("shuffle", [False, True])
def test_each_epoch_has_every_row_once(on, size, drop_last, shuffle):
    x, y = noise(40, 3001).T, np.arange(3001)
    options = {"size": size, "shuffle": shuffle, "drop_last": drop_last, "seed": 5}
    loader = on.sl.batches({"x": x}, y, like=on.like, dtype=("f8", None), **options)
    random, used = np.random.default_rng(5), 3001 // size * size if drop_last else 3001
    for _ in range(2):
        order = (random.permutation(3001) if shuffle else y)[:used]
        epoch = on.download([(batch["x"] * 2, labels) for batch, labels in loader])
        assert len(epoch) == len(loader) == -(-used // size)
        assert {len(labels) for _, labels in epoch[:-1]} <= {size}
        doubled, labels = map(np.concatenate, zip(*epoch, strict=True))
        assert_array_equal(labels, order)
        assert_array_equal(doubled, x[order].astype("f8") * 2, strict=True)


def test_a_bad_value_comes_in_its_own_batchs_place(on):
    seen, loader = [], on.sl.batches(np.arange(200), size=10, like=on.like, dtype="int8")
    with pytest.raises(ValueError, match=r"batch 12.*\[8\]"):
        seen.extend(on.download(batch)[0] for batch in loader)
    assert seen == list(range(0, 120, 10))


def test_bad_arguments_are_refused_before_the_loop(fake):
    a, batches, prefetch = noise(), fake.sl.batches, fake.sl.prefetch
    for function, arguments, options, error, words in [
        (batches, (a, a[1:]), {"size": 4}, ValueError, r"arrays\[1\] has 3000 rows"),
        (batches, (a, [1, 2]), {"size": 4}, TypeError, r"arrays\[1\]\[0\] is of type int"),
        (batches, (np.array(1),), {"size": 4}, ValueError, "no rows"),
        (batches, (), {"size": 4}, TypeError, "at least one array"),
        (batches, (a,), {"size": 0}, ValueError, "size has to be at least 1"),
        (batches, (a,), {"size": 0.5}, TypeError, "size has to be an integer"),
        (prefetch, (5,), {}, TypeError, "iterable"),
        (prefetch, ([a],), {"ahead": -1}, ValueError, "ahead"),
    ]:
        with pytest.raises(error, match=words):
            function(*arguments, like=fake.like, **options)
    assert list(batches(a[:0], size=4, like=fake.like)) == []


def test_a_data_loader_is_prefetched(on):
    torch = pytest.importorskip("torch")
    x, y = torch.from_numpy(noise(100, 3000)), torch.arange(100)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, y), 32, shuffle=True)
    seen = on.download(list(on.sl.prefetch(loader, like=on.like)))
    values, rows = map(np.concatenate, zip(*seen, strict=True))
    assert sorted(rows) == list(range(100))
    assert_array_equal(values, x.numpy()[rows])
