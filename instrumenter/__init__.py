"""A function and line profiler for unmodified native programs."""
