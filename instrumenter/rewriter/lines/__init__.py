"""The second step: where the counters and timers of source lines go."""
