"""Tells work from waiting."""

from instrumenter.profile.rows import Function, Line


def busy_ns(row: Function | Line) -> int:
    """Self time, less whatever is known to have been spent waiting."""
    return max(0, (row.self_ns or 0) - (row.wait_ns or 0))
