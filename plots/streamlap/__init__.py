"""Compare, report and explain CUDA stream overlap measurements."""
