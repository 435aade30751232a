"""Copies of nested structures, views, picked rows and columns, and conversion on the way."""

import itertools
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import noise

Pair = namedtuple("Pair", "x y")
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]


def same(found, wanted):
    assert_array_equal(found, wanted, strict=True)


def test_a_structure_goes_up_and_comes_down_whole(on):
    a, b, c = noise(), np.arange(5), noise(300, 1000).T
    on_gpu = on.upload({"pair": Pair(a, [b, "text"]), "c": c, "step": 7, "none": None})
    assert on_gpu["pair"].y[1] == "text"
    again = on.upload({**on_gpu, "host": b})
    assert again["c"] is on_gpu["c"]
    back = on.download({**again, "stays": b})
    assert list(back) == ["pair", "c", "step", "none", "host", "stays"]
    assert (back["step"], back["none"], back["stays"] is b) == (7, None, True)
    for found, wanted in (back["pair"].x, a), (back["pair"].y[0], b), (back["c"], c):
        same(found, wanted)


def test_out_is_matched_by_key(on):
    a, b = noise(), noise(seed=1)
    on_gpu, out = on.upload({"b": a, "a": b}), {"a": a * 0, "b": a * 0}
    assert on.sl.upload({"a": a, "b": b}, out=on_gpu) is on_gpu
    assert on.download(on_gpu, out=out) is out
    same(out["a"], a)
    same(out["b"], b)


def test_nothing_is_written_unless_all_of_out_fits(on):
    a = noise()
    out = [a * 0, a[1:].copy()]
    with pytest.raises(ValueError, match=r"the array\[1\] has the shape .*, and out\[1\]"):
        on.download(on.upload([a, a]), out=out)
    assert not out[0].any()


def random_view(random, array):
    steps = [slice(None, None, random.choice([1, 1, 2, -1, -3])) for _ in array.shape]
    return array[tuple(steps)].transpose(random.permutation(array.ndim))


@pytest.mark.parametrize("seed", range(12))
def test_any_view_with_any_rows_and_dtype_is_what_numpy_gives(on, seed):
    random = np.random.default_rng(seed)
    shape = [(70001,), (301, 257), (37, 5, 64, 9)][seed % 3]
    source, target = random.choice(INTEGERS + FLOATS), random.choice(FLOATS)
    base = random.integers(0, 100, shape).astype(source)
    view = random_view(random, base)
    rows = random.permutation(len(view))[: len(view) // 2 + 1] - seed % 2 * len(view)
    same(on.download(on.upload(view)), view)
    same(on.download(on.upload(view, indices=rows)), view[rows])
    same(on.download(on.upload(view, indices=rows, dtype=target)), view[rows].astype(target))

    written, wanted = (np.zeros(shape, target) for _ in range(2))
    out, same_view = (random_view(np.random.default_rng(seed), it) for it in (written, wanted))
    rows = random.permutation(len(out))[::2]
    same_view[rows] = values = random.integers(1, 100, out[rows].shape).astype(source)
    on.download(on.upload(values), out=out, indices=rows, dtype=target)
    same(written, wanted)


def test_indices_may_have_any_shape_and_integer_type(on):
    table = noise(100, 3)
    for rows in (
        [],
        7,
        [5, 5, -1],
        range(9, 0, -2),
        np.array([[1, 2], [3, 4]], "u1").T,
        np.array([3], ">i4"),
    ):
        same(on.download(on.upload(table, indices=rows)), table[np.asarray(rows, int)])
    same(on.download(on.upload(np.broadcast_to(table[0], (9, 3)))), np.tile(table[0], (9, 1)))


def test_one_dtype_for_a_structure_converts_only_its_own_kind(on):
    arrays = {"weight": noise(), "count": np.arange(3), "mask": np.array([True, False])}

    def kinds(dtype):
        return [it.dtype.name for it in on.download(on.upload(arrays, dtype=dtype)).values()]

    assert kinds(np.float16) == ["float16", "int64", "bool"]
    assert kinds("int16") == ["float32", "int16", "bool"]
    assert kinds({"count": "float32", "mask": "float32"}) == ["float32"] * 3
    same(on.download(on.upload(arrays["mask"], dtype="float32")), np.array([1, 0], "f4"))
    waves = (noise(dtype="f8") + 1j / 3).T
    same(on.download(on.upload(waves, dtype="complex64")), waves.astype("c8"))


def test_bad_values_and_requests_are_named(on):
    a, ids = noise(), np.arange(100_000).reshape(-1, 4)
    on_gpu = on.upload(a)
    for copy, error, words in [
        (
            lambda: on.upload({"a": ids[:9], "b": ids[:8193]}, dtype="int16"),
            ValueError,
            r"\['b'\].*\[8192, 0\]",
        ),
        (lambda: on.upload([ids, a], indices=[0, 3001]), IndexError, r"array\[1\].*3001"),
        (lambda: on.download(on_gpu[:2], out=a, indices=[1, 1]), ValueError, "both write row 1"),
        (lambda: on.download(on_gpu, out=a, indices=[1]), ValueError, r"out\[indices\] \(1, 8\)"),
        (lambda: on.download(on_gpu, indices=[1]), TypeError, "needs out="),
        (lambda: on.upload(a, indices=a[:, 0] > 0), TypeError, "flatnonzero"),
        (lambda: on.upload(a, indices=[0.5]), TypeError, "has to hold integers"),
        (lambda: on.upload(a, indices=on.upload(ids)), TypeError, "indices has to be in host"),
        (lambda: on.upload(np.array(1), indices=[0]), ValueError, "no rows"),
        (lambda: on.upload(a, dtype="int32"), TypeError, "float32, which .* to int32"),
        (lambda: on.upload(a, dtype="real"), TypeError, "dtype has to be a dtype"),
        (lambda: on.upload({"a": a}, dtype={"b": "f2"}), ValueError, "has the key 'b'"),
        (lambda: on.upload([a], dtype=["f2", "f2"]), ValueError, "structure of the arrays"),
        (lambda: on.sl.upload(a, out=on_gpu, dtype="f2"), TypeError, "float16.*float32"),
        (lambda: on.upload([1.0, 2.0]), TypeError, "list that holds no array"),
        (lambda: on.upload({"k": [a.astype(str)]}), TypeError, r"\['k'\]\[0\] has the dtype"),
    ]:
        with pytest.raises(error, match=words):
            copy()
    same(a, noise())


def test_a_strided_array_on_the_gpu_comes_down(on, monkeypatch):
    monkeypatch.setattr(
        on.sl.copies, "framework_of", lambda _: on.sl.frameworks.framework_like(on.like)
    )
    a = noise()
    with on.side_stream():
        same(on.download((on.upload(a) * 2)[::2, 3]), a[::2, 3] * 2)
        with pytest.raises(ValueError, match="out is not contiguous"):
            on.sl.upload(a[::2], out=on.upload(a)[::2])


def test_columns_and_tables(on):
    pandas, arrow = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    a = noise(100, 2)
    a[3] = np.nan
    columns = {"x": a[:, 0], "n": np.arange(100), "flag": a[:, 1] > 0}
    frame, table = pandas.DataFrame(columns), arrow.table(columns)
    for given, rows in (
        (frame[::2], slice(None, None, 2)),
        (frame.astype({"n": "Int64", "flag": "category"}), slice(None)),
        (table.to_batches()[0][3:], slice(3, None)),
        (arrow.concat_tables([table[:30], table[30:]]), slice(None)),
    ):
        for name, found in on.download(on.upload(given)).items():
            same(found, columns[name][rows])
    vectors = arrow.FixedSizeListArray.from_arrays(a.ravel(), 2)
    same(on.download(on.upload(vectors[5:])), a[5:])
    for missing in (pandas.Series([1, None], dtype="Int64"), arrow.array([1, None])):
        with pytest.raises(ValueError, match=r"\['k'\] has missing values"):
            on.upload({"k": missing})
    with pytest.raises(ValueError, match="read-only"):
        on.download(on.upload(columns["n"]), out=frame["n"])


def test_conversion_is_pytorchs_bit_for_bit(on):
    """PyTorch's own NaN has other bits on each processor, so any NaN will do for one."""
    torch, random = pytest.importorskip("torch"), np.random.default_rng(0)
    upper = np.arange(1 << 16, dtype="u4")[:, None] << 16
    ties = np.array([0, 1, 0xFFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001, 0xFFFF], "u4")
    singles = torch.from_numpy((upper | ties).ravel().view("f4"))
    halves = torch.arange(-(1 << 15), 1 << 15).short()
    any_bits = torch.from_numpy(random.integers(-(1 << 63), 1 << 63, 1 << 16))
    sources = [
        singles,
        torch.cat(
            [singles.double(), singles.double() * (1 + 2**-30), any_bits.view(torch.float64)]
        ),
        halves.view(torch.float16),
        halves.view(torch.bfloat16),
        any_bits >> (torch.arange(1 << 16) % 64),
        halves.view(torch.uint8),
    ]
    targets = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
    for source, target in itertools.product(sources, targets):
        if on.like is not torch and torch.bfloat16 in (source.dtype, target):
            continue
        # Some versions of PyTorch take float64 to 16 bits by way of float32, and some directly.
        step = torch.float32 if source.dtype == torch.float64 and target.itemsize == 2 else target
        wanted = [source.to(step).to(target)]
        if on.like is torch:
            wanted.append(source.cuda().to(step).to(target).cpu())
        up, down = (torch.empty_like(source, dtype=target) for _ in range(2))
        on.download(on.upload(source, dtype=target), out=up)
        on.download(on.upload(source), out=down, dtype=target)
        for found, right in itertools.product((up, down), wanted):
            assert torch.equal(found.isnan(), right.isnan()), (source.dtype, target)
            bits = [it[~right.isnan()].view(torch.uint8) for it in (found, right)]
            assert torch.equal(*bits), (source.dtype, target)


def test_a_state_dict_loads(with_torch):
    torch = with_torch.like
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.BatchNorm2d(8))
    state = model.to(memory_format=torch.channels_last).state_dict()
    on_gpu = with_torch.upload(state, dtype=torch.bfloat16)
    assert on_gpu._metadata == state._metadata
    for name, wanted in model.bfloat16().cuda().state_dict().items():
        torch.testing.assert_close(on_gpu[name], wanted, rtol=0, atol=0)
    model.load_state_dict(on_gpu)
    back = with_torch.download(dict(model.named_parameters()), dtype="float32")
    same(back["0.weight"], on_gpu["0.weight"].float().cpu().numpy())


def test_jax_gets_arrays_of_its_own_and_gives_them_back(real, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax, a = pytest.importorskip("jax"), noise(1 << 18)
    arrays = [a, a + 1, np.array(3.0), np.array(4.0), np.arange(7), a[:0]]
    on_gpu = real.upload(arrays, like=jax)
    for found, array in zip(on_gpu, arrays, strict=True):
        same(np.asarray(found), np.asarray(jax.device_put(array)))
    assert not jax.numpy.zeros(a.shape).any()
    same(real.download(on_gpu[0] * 2), a * 2)
    same(np.concatenate([x * 2 for x in real.batches(a, size=1 << 16, like=jax)]), a * 2)
    with pytest.raises(ValueError, match="read-only"):
        real.upload(a, out=on_gpu[0])
    with pytest.raises(ValueError, match="int32"):
        real.upload(np.array([1 << 40]), like=jax)
    with pytest.raises(TypeError, match="torch or cupy"):
        real.pipeline(abs, like=jax)
