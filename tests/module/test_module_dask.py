"""A pipeline in other processes."""

import copy
import importlib
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import double, noise


def total(a):
    return a.sum(0)


def test_a_copy_has_the_function_and_the_options(on):
    a = noise()
    used = on.pipeline(double, rows=100, halo=1, tolerance=0.5, check=False, progress=True)
    used(a)
    for again in (pickle.loads(pickle.dumps(used)), copy.copy(used)):
        assert again.report == ""
        assert_array_equal(again(a), a * 2)
        assert again.report.partition("\n")[0] == used.report.partition("\n")[0]
        assert (again.tolerance, again._function.rows, again._function.halo) == (0.5, 100, 1)
    summing = pickle.loads(pickle.dumps(on.pipeline(total, reduce="sum")))
    assert_allclose(summing(a), a.sum(0), atol=1e-3)


def test_the_dask_example_runs_on_a_local_cluster(fake, root, monkeypatch):
    distributed = pytest.importorskip("distributed")
    da = pytest.importorskip("dask.array")
    monkeypatch.syspath_prepend(root / "examples")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    example = importlib.import_module("dask_blocks")

    table, centres = noise(12_001, 8), noise(8, 3, seed=1)
    pipeline = fake.pipeline(example.similarity)
    scores = example.score(pipeline, da.from_array(table, chunks=(1000, 8)), centres)
    with example.worker_for_each_gpu(2, 1 << 30) as cluster, distributed.Client(cluster) as client:
        client.wait_for_workers(2)
        assert_allclose(scores.compute(), table @ centres, atol=1e-4)
        seen = client.run(lambda: importlib.import_module("os").environ["CUDA_VISIBLE_DEVICES"])
    assert sorted(seen.values()) == ["0", "1"]
    assert scores.dtype == np.float32
    assert pipeline.report == "", "it ran in this process"
