"""What DLPack, PyTorch and CuPy promise about their arrays."""

import ctypes
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import DLPackOnly, double, noise


class Unversioned:
    """As PyArrow's immutable arrays were before version 1 of DLPack."""

    def __init__(self, array):
        self.array, self.__dlpack_device__ = array, array.__dlpack_device__

    def __dlpack__(self, *, stream=None):
        return self.array.__dlpack__(stream=stream)


class Copying:
    """Only the capsule owns what it exports. Freed memory is spoilt, so that a late read shows."""

    def __init__(self, array):
        self.array, self.exports = array, []

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, *, stream, max_version):
        self.exports.append(memory := self.array.copy())
        export = memory.view()
        weakref.finalize(export, memory.fill, np.nan)
        capsule = export.__dlpack__(max_version=max_version)
        header(capsule)[3] |= 2
        return capsule


def header(capsule):
    """A DLManagedTensorVersioned's version, context, deleter and flags."""
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    return (ctypes.c_uint64 * 4).from_address(address)


def read_only(array):
    array.flags.writeable = False
    return DLPackOnly(array)


@pytest.mark.parametrize(
    ("export", "words"),
    [(read_only, "is read-only"), (Unversioned, "may be read-only"), (Copying, "was copied")],
)
def test_what_cannot_be_written_is_an_input_and_no_output(on, export, words):
    a = noise()
    assert_array_equal(on.download(on.upload(export(a))), a)
    assert_array_equal(on.pipeline(double)(export(a)), a * 2)
    with pytest.raises(ValueError, match=f"out {words}"):
        on.pipeline(double)(noise(seed=1), out=export(a))
    with pytest.raises(ValueError, match=f"out {words}"):
        on.download(on.upload(noise(seed=1)), out=export(a))
    assert_array_equal(a, noise())


def test_a_capsule_is_let_go_when_the_call_ends(on):
    producer, pipeline = Copying(noise()), on.pipeline(double)
    pipeline(producer)
    on.upload(producer)
    assert [np.isnan(memory).all() for memory in producer.exports] == [True, True]


def test_a_keywords_capsule_outlasts_the_run(on):
    class Temporary:
        __dlpack_device__ = on.upload(noise()).__dlpack_device__

        def __dlpack__(self, *, stream, max_version):
            return on.upload(a[0]).__dlpack__(stream=stream, max_version=max_version)

    def shifted(a, row):
        first = a[0] * 0  # would take the row's memory, if that were free
        return a + row + first

    a = noise()
    assert_array_equal(on.pipeline(shifted)(a, row=Temporary()), a + a[0])


def test_a_frameworks_own_arrays_are_writable_under_the_old_protocol(fake, monkeypatch):
    from stand_in import Array

    export = Array.__dlpack__
    monkeypatch.setattr(Array, "__dlpack__", lambda self, *, stream: export(self, stream=stream))
    a = noise()
    assert_array_equal(fake.download(fake.pipeline(double)(a, out=fake.upload(a))), a * 2)


def test_a_producers_refusal_and_a_later_protocol_are_named(fake):
    class Producer(Copying):
        def __dlpack__(self, **options):
            asked.append(options)
            if len(asked) == 1:
                raise BufferError("it has nulls")
            header(capsule := super().__dlpack__(**options))[0] = 2
            return capsule

    asked = []
    for words in ("it has nulls", "its DLPack version is not 1"):
        with pytest.raises(TypeError, match=f"input cannot be shared by DLPack: {words}"):
            fake.pipeline(double)(Producer(noise()))
    assert [options["max_version"][0] for options in asked] == [1, 1]


def test_an_arrow_array_is_read_and_never_written(on):
    array = pytest.importorskip("pyarrow").array(noise(3001))[1:]
    assert_array_equal(on.pipeline(double)(array), noise(3001)[1:] * 2)
    with pytest.raises(ValueError, match=r"out .*read-only"):
        on.pipeline(double)(noise(3000), out=array)


def test_a_tensor_whose_memory_is_not_its_value_is_refused(on):
    torch = pytest.importorskip("torch")
    conjugate = torch.tensor([1 + 1j]).conj()
    for tensor, method in ((conjugate.imag, "resolve_neg"), (conjugate, "resolve_conj")):
        plain = getattr(tensor, method)().numpy()
        for use in (
            on.upload,
            on.pipeline(double),
            lambda tensor, plain=plain: on.pipeline(double)(plain, out=tensor),
            lambda tensor, plain=plain: on.pipeline(lambda a, b: a + b)(plain, b=tensor),
            lambda tensor, plain=plain: on.download(on.upload(plain), out=tensor),
        ):
            with pytest.raises(ValueError, match=method):
                use(tensor)


def require_backward_to_notice(torch, tensor, write):
    weight = torch.ones_like(tensor, requires_grad=True)
    loss = (weight * tensor).sum()
    write(tensor)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_autograd_notices_a_host_tensor_that_was_written(on):
    torch, a = pytest.importorskip("torch"), noise()
    for write in (
        lambda out: on.download(on.upload(a), out=out),
        lambda out: on.pipeline(double)(a, out=out),
    ):
        require_backward_to_notice(torch, torch.ones(a.shape), write)
        with torch.inference_mode():
            uncounted = torch.zeros(a.shape)
        assert write(uncounted).any()

    tensor = torch.ones(a.shape)
    on.upload(tensor)
    on.pipeline(double)(tensor)
    with pytest.raises(ValueError, match="a row for each"):
        on.pipeline(lambda a: a.sum(0))(a, out=tensor)
    assert tensor._version == 0


def test_autograd_notices_a_gpu_tensor_that_was_written(with_torch):
    torch, a = with_torch.like, noise()
    for write in (
        lambda out: with_torch.sl.upload(a, out=out),
        lambda out: with_torch.pipeline(double)(a, out=out),
    ):
        require_backward_to_notice(torch, torch.ones(a.shape, device="cuda"), write)


def test_managed_memory_is_handed_on_as_the_gpus(fake, monkeypatch):
    from stand_in import Array

    monkeypatch.setattr(Array, "__dlpack_device__", lambda self: (13, 0))
    with fake.like.side_stream():
        assert_array_equal(fake.download(DLPackOnly(fake.upload(noise()) * 2)), noise() * 2)


def test_managed_arrays_serve_everywhere(with_cupy):
    cupy, a = with_cupy.like, noise()
    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        managed, out, row = cupy.empty(a.shape, a.dtype), cupy.asarray(a), cupy.asarray(a[0])
    with_cupy.sl.upload(a, out=managed)
    with_cupy.delay()
    managed *= 2
    with_cupy.pipeline(lambda a, row: a + row)(managed, out=out, row=row)
    assert_array_equal(with_cupy.download(out), a * 2 + a[0])
