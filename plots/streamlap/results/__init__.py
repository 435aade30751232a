"""Reading result files: ours, and stock Google Benchmark output."""
