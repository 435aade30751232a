import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import DLPackOnly, InterfaceOnly, noise

DTYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64"


@pytest.mark.parametrize("shape", [(), (0, 3), (7, 3), (3 << 17,)])
def test_every_dtype_comes_back_as_it_went(on, shape):
    for dtype in [*DTYPES.split(), "complex64", "complex128"][:: 1 if shape != (3 << 17,) else 5]:
        array = np.asarray(np.random.default_rng(0).integers(0, 100, shape)).astype(dtype)
        assert_array_equal(on.download(on.upload(array)), array, strict=True)


def test_copies_into_given_arrays(on):
    array, on_gpu = noise(), on.upload(noise(seed=1))
    out = np.empty_like(array)
    assert on.sl.upload(DLPackOnly(array), out=on_gpu) is on_gpu
    assert on.download(on_gpu, out=out) is out
    assert_array_equal(out, array)


def test_copies_follow_the_work_on_the_current_stream(on):
    array = noise(1 << 19)
    with on.side_stream():
        on_gpu = on.upload(array)
        on.delay()
        doubled = on_gpu * 2
        on.sl.upload(array + 1, out=on_gpu)
        assert_array_equal(on.download(doubled), array * 2)
        on.delay()
        assert_array_equal(on.download(DLPackOnly(on_gpu * 2)), (array + 1) * 2)


def test_an_array_interface_and_a_stream_name_the_work_to_wait_for(fake):
    class Stream:
        def __cuda_stream__(self):
            return 0, fake.like.current

    array = noise()
    with fake.like.side_stream():
        for factor, names_its_stream in ((2, True), (3, False)):
            product = fake.upload(array) * factor
            interface = {
                "shape": array.shape,
                "typestr": "<f4",
                "data": (product.values.ctypes.data, False),
                "stream": fake.like.current if names_its_stream else None,
            }
            stream = None if names_its_stream else Stream()
            found = fake.download(InterfaceOnly(interface), stream=stream)
            assert_array_equal(found, array * factor)


def test_copies_refuse_what_does_not_match(on):
    array = noise()
    on_gpu, constant = on.upload(array), np.frombuffer(array.tobytes(), "f4").reshape(array.shape)
    for copy, error, words in [
        (lambda: on.sl.upload(array), TypeError, "needs like="),
        (lambda: on.sl.upload(array, like=np), TypeError, "torch or cupy"),
        (lambda: on.sl.upload(array, out=array), TypeError, "has to be on the GPU"),
        (lambda: on.upload(on_gpu), TypeError, "has to be in host memory"),
        (lambda: on.upload(array, stream="0"), TypeError, "__cuda_stream__"),
        (lambda: on.sl.upload(array[1:], out=on_gpu), ValueError, r"\(3001, 8\).*\(3000, 8\)"),
        (lambda: on.download(on_gpu, out=array.view("i4")), TypeError, "float32.*int32"),
        (lambda: on.download(on_gpu, out=constant), ValueError, "read-only"),
    ]:
        with pytest.raises(error, match=words):
            copy()
