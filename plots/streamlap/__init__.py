"""Compare, report and explain CUDA stream overlap measurements."""

# The whole project's: CMakeLists.txt and both pyproject.toml read this line.
__version__ = "0.2.0"
