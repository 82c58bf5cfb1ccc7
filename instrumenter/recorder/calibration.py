"""Has the agent time its own probes, and tells it what to take off."""

from typing import NamedTuple

import numpy as np

from instrumenter.agent.layout import CALIBRATION, CONSTANTS
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import Injection
from instrumenter.recorder.arena import Fields

_BATCHES = CONSTANTS["CALIBRATION_BATCHES"]


class ProbeCosts(NamedTuple):
    """In ticks. The names are those of the agent's fields."""

    enter_cost: int
    exit_cost: int
    line_cost: int
    return_cost: int
    detour_enter_cost: int
    detour_exit_cost: int


def calibrate(injection: Injection, shared: Fields) -> ProbeCosts:
    injection.call(injection.agent.services["calibrate"])
    if not shared["overflow"]:
        raise InstrumenterError("the agent has no memory for its tables. Raise `ulimit -v`, or select less.")
    batches = shared.array("calibration", _BATCHES * CALIBRATION.words)
    turns = (
        np.sort(batches.reshape(-1, CALIBRATION.words), axis=0)[_BATCHES // 2]
        / CONSTANTS["CALIBRATION_TURNS"]
    )
    turn = {name: float(turns[position]) for name, position in CALIBRATION.positions.items()}
    measured = (
        turn["within_calls"],
        turn["calls"] - turn["within_calls"] - turn["bare"],
        turn["lines"] / CONSTANTS["CALIBRATION_LINES"],
        turn["returns"] / CONSTANTS["CALIBRATION_LINES"],
        turn["within_detours"],
        turn["detours"] - turn["within_detours"] - turn["bare"],
    )
    costs = ProbeCosts(*(max(0, round(cost)) for cost in measured))
    for field, cost in costs._asdict().items():
        shared[field] = cost
    return costs
