"""What to record. Stored in the profile as JSON, so that `rerun` and `diff` can read it back."""

from dataclasses import dataclass
from typing import Literal

Clock = Literal["auto", "tsc", "none", "sampled", "cpu", "monotonic"]


@dataclass(frozen=True)
class Options:
    """One field for each recording option of the command line. Patterns are kept as typed."""

    only: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    function: tuple[str, ...] = ()
    exclude_function: tuple[str, ...] = ()
    module: tuple[str, ...] = ()
    third_party: bool = False
    symbols: tuple[str, ...] = ()
    source_dir: tuple[str, ...] = ()
    lines: bool = False
    clock: Clock = "auto"
    sample: bool = False
    rate: int = 1000
    inside: tuple[str, ...] = ()
    events: str | None = None
    repeat: int = 1
    duration: float | None = None
    label: str | None = None
    phase: tuple[str, ...] = ()
    paused: bool = False

    @property
    def has_patterns(self) -> bool:
        """Whether any narrows the code that is measured."""
        return any((self.only, self.exclude, self.function, self.exclude_function, self.module))

    @property
    def is_timed(self) -> bool:
        """Whether probes read a clock."""
        return not self.sample and self.clock not in ("none", "sampled")

    @property
    def follows_source(self) -> bool:
        """Whether inlined functions and library calls are measured. Timers alone cannot do that."""
        return self.sample or self.clock in ("auto", "none", "sampled")

    @property
    def throttles(self) -> bool:
        """Whether timers that run too often rest, and samples take their place."""
        return not self.sample and self.clock == "auto"
