"""What the probes cost, as the agent has measured it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from instrumenter.agent.layout import COSTS
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import Injection
from instrumenter.recorder.arena import Fields

NO_MEMORY = "the agent has no memory for its tables. Raise `ulimit -v`, or select less."


def calibrate(injection: Injection, shared: Fields) -> None:
    """Gives threads the costs to begin with."""
    injection.call(injection.agent.services["calibrate"])
    if not shared["overflow"]:
        raise InstrumenterError(NO_MEMORY)


@dataclass(frozen=True)
class ProbeCosts:
    sums: NDArray[np.int64]  # a COSTS
    calibrations: int

    @classmethod
    def of_block(cls, block: Fields) -> "ProbeCosts":
        return cls(block.array("cost_sums", COSTS.words).copy(), block["calibrations"])

    @classmethod
    def merge(cls, *parts: "ProbeCosts") -> "ProbeCosts":
        sums = sum((part.sums for part in parts), np.zeros(COSTS.words, np.int64))
        return cls(sums, sum(part.calibrations for part in parts))

    def mean(self, kind: str) -> float:
        """In ticks."""
        return float(self.sums[COSTS[kind]]) / max(1, self.calibrations)
