"""What each clock measures, and by which probes."""

from instrumenter.options import Options
from instrumenter.rewriter.target import Probing


def is_timed(options: Options) -> bool:
    """Whether the probes read a clock."""
    return not options.sample and options.clock not in ("none", "sampled")


def probing_for(options: Options) -> Probing:
    # Only the shadow stack knows when a thread is inside a function.
    return Probing(frames=is_timed(options) or bool(options.inside), lines=options.lines)
