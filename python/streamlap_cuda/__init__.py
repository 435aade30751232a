"""NumPy arrays through a PyTorch or CuPy function, at the speed of the GPU's link."""

from ._native import CudaError, NoGpuError, __version__
from .benchmarks import Results, benchmark
from .checks import NotRowWiseError
from .copies import download, upload
from .feeds import batches, prefetch
from .frameworks import Framework
from .pipelines import Pipeline, pipeline

__all__ = [
    "CudaError",
    "Framework",
    "NoGpuError",
    "NotRowWiseError",
    "Pipeline",
    "Results",
    "__version__",
    "batches",
    "benchmark",
    "download",
    "pipeline",
    "prefetch",
    "upload",
]
