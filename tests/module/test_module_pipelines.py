import gc
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import ROWS, add, double, noise


def test_a_sum_goes_in_chunks_from_the_calling_thread(on):
    calls = []

    def recorded(a, b):
        calls.append((threading.get_ident(), a.shape[0]))
        return a + b

    a, b = noise(), noise(seed=1)
    out, pipeline = np.empty_like(a), on.pipeline(recorded)
    assert pipeline(a, b, out=out) is out
    assert_array_equal(out, a + b)
    assert {thread for thread, _ in calls} == {threading.get_ident()}
    assert pipeline.report.startswith("chose ")

    calls.clear()
    assert_array_equal(pipeline(b, b, out=out), b + b)
    assert len(calls) > 2
    assert ROWS <= sum(rows for _, rows in calls) < 1.5 * ROWS  # a check may have been due


def test_results_are_new_arrays_of_the_types_returned_at_any_length(on):
    pipeline = on.pipeline(lambda a: (a > 0, a[:, :3] * 2, a[:, 0]))
    for rows in (0, 1, 2, 500, 77, 6000):
        a = noise(rows, 8, dtype=np.float64)
        for found, wanted in zip(pipeline(a), (a > 0, a[:, :3] * 2, a[:, 0]), strict=True):
            assert_array_equal(found, wanted, strict=True)


def test_a_function_may_write_its_results(on):
    def into_out(a, out):
        out[0][...], out[1][...] = a * 2, a > 0
        return "a launch's handle"

    def into_argument(a):
        a *= 3

    a = noise()
    out = np.empty_like(a), np.empty(a.shape, bool)
    on.pipeline(into_out)(a, out=out)
    assert_array_equal(out[0], a * 2)
    assert_array_equal(out[1], a > 0)
    on.pipeline(into_argument)(a, out=a)
    assert_array_equal(a, noise() * 3)


def test_a_function_with_an_optional_out_may_return_its_result(on):
    a, pipeline = noise(), on.pipeline(lambda a, out=None: a * 2)
    assert_array_equal(pipeline(a), a * 2)
    assert_array_equal(pipeline(a, out=np.empty_like(a)), a * 2)


def test_arrays_live_anywhere_and_inputs_stay_as_they_were(on, tmp_path):
    def spoiling(a, b):
        a *= 2
        return a + b

    a = noise()
    np.save(tmp_path / "a.npy", a)
    mapped, on_gpu = np.load(tmp_path / "a.npy", mmap_mode="r"), on.upload(a)
    pipeline = on.pipeline(spoiling)
    assert_array_equal(pipeline(mapped, on.pinned(a)), a * 3)
    assert_array_equal(pipeline(on.pinned(a), on.pinned(a), out=on.pinned(a)), a * 3)
    assert_array_equal(pipeline(on_gpu, mapped), a * 3)
    assert_array_equal(on.download(on_gpu), a)
    assert_array_equal(on.download(pipeline(on_gpu, a, out=on_gpu)), a * 3)


def test_rows_may_have_gaps_between_them(on):
    wide, out = noise(2 * ROWS, 12), np.zeros((ROWS, 10), np.float32)
    on.pipeline(add)(wide[:ROWS, 2:10], wide[::2, :8], out=out[:, 1:9])
    assert_array_equal(out[:, 1:9], wide[:ROWS, 2:10] + wide[::2, :8])
    assert not out[:, ::9].any()


@pytest.mark.parametrize("writes", [False, True])
def test_a_halo_gives_what_the_whole_array_would(on, writes):
    def blur(a):
        result = a * 1
        result[2:-2] = a[:-4] + a[4:]
        return result

    def blur_into(a, out):
        out[...] = blur(a)

    a = noise()
    pipeline = on.pipeline(blur_into if writes else blur, halo=2)
    assert_array_equal(pipeline(a, out=np.empty_like(a)), blur(a))
    assert_array_equal(pipeline(on.upload(a), out=np.empty_like(a)), blur(a))
    with pytest.raises(on.sl.NotRowWiseError):
        on.pipeline(blur, halo=1)(a)
    with pytest.raises(ValueError, match="overlaps 'input', an input with a halo"):
        pipeline(a, out=a)


def test_keywords_reach_the_function_whole_and_afresh(on):
    a, pipeline = (
        noise(),
        on.pipeline(lambda a, weights, gain, keep: (a @ weights)[:, :keep] * gain),
    )
    for gain, keep, place in ((2.0, 5, np.asarray), (3.0, 5, np.asfortranarray), (1, 2, on.upload)):
        weights = noise(8, 5, seed=int(gain))
        found = pipeline(a, weights=place(weights), gain=gain, keep=keep)
        assert_allclose(found, (a @ weights)[:, :keep] * gain, atol=1e-4)


def test_temporaries_and_earlier_work_are_safe_on_a_side_stream(on):
    def slow(a, b):
        temporary = a * 2
        on.delay()
        return temporary + b

    a, pipeline = noise(), on.pipeline(slow)
    with on.side_stream():
        for factor in (2, 3, 4):
            b = on.upload(a)
            on.delay()
            assert_array_equal(pipeline(a, b * factor), a * 2 + a * factor)


def test_progress_rises_to_the_end(on, capsys):
    seen = []
    pipeline = on.pipeline(double, progress=lambda done, total: seen.append((done, total)))
    pipeline(noise())
    assert len(seen) > 2
    assert seen == sorted(set(seen))
    assert seen[-1] == (ROWS, ROWS)
    on.pipeline(double, progress=True)(noise())
    assert capsys.readouterr().err.endswith("\r3,001 of 3,001 rows (100%)\n")


def test_threads_share_a_pipeline(on):
    pipeline, results = on.pipeline(double), {}

    def work(seed):
        results[seed] = pipeline(noise(seed=seed))

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for seed in range(3):
        assert_array_equal(results[seed], noise(seed=seed) * 2)


def test_chunks_shrink_until_the_function_fits(fake):
    a = noise(20_000, 2)
    fake.like.largest_allocation = 200_000
    wide = np.ones((2, 16), np.float32)
    pipeline = fake.pipeline(lambda a, wide: (a @ wide)[:, 0], device_memory=None)
    assert_allclose(pipeline(a, wide=wide), a.sum(1), atol=1e-6)
    fake.like.largest_allocation = 1000
    with pytest.raises(MemoryError, match="stand-in"):
        pipeline(a, wide=wide)


def test_all_shapes_share_a_few_streams_which_go_with_the_pipeline(fake):
    from stand_in import _fake

    gc.collect()  # earlier tests leave pipelines in their tracebacks
    pipeline, before, held = fake.pipeline(double), _fake.live_streams(), []
    for width in range(1, 8):
        pipeline(noise(3001, width))
        held.append(_fake.live_streams() - before)
    assert 0 < max(held) <= 5
    del pipeline
    assert _fake.live_streams() == before
