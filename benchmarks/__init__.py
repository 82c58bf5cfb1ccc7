"""Measures the profiler beside the untouched program and its peers: `python -m benchmarks`."""
