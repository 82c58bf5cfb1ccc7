"""Tells what the agent may have written from what it cannot have. Addresses are the arena's to check."""

from instrumenter.recorder.arena import DamagedArenaError
from instrumenter.rewriter.plan import Numbers

# Months of ticks, more calls than a thread can make in years, and above every address. Sums still fit.
MOST = 2**56
# Under recursion a node's inclusive time counts each level.
MOST_NESTED = 2**61


def check_range(what: str, values: Numbers, low: int, high: int) -> None:
    """`high` is the first value that is too large."""
    if values.size and not low <= values.min() <= values.max() < high:
        raise impossible(what)


def impossible(what: str) -> DamagedArenaError:
    return DamagedArenaError(f"it holds impossible {what}")
