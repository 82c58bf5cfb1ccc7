"""Takes back an agent whose probes never went in, so that the process can be attached to again."""

import os

from instrumenter.agent.layout import FIELD_BYTES, SHARED
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import Agent, Process
from instrumenter.hosts.runtime import set_process_fields

_SCRATCH = SHARED.offset("mail_result")  # the agent never reads it


def shares_arena(process: Process, agent: Agent) -> bool:
    """Whether the process holds this very agent. Its address proves nothing: a sibling's may be the same."""
    agent.arena[_SCRATCH : _SCRATCH + FIELD_BYTES] = token = os.urandom(4).ljust(FIELD_BYTES, b"\0")
    try:
        return process.read(agent.arena_address + _SCRATCH, FIELD_BYTES) == token
    except (OSError, InstrumenterError):
        return False


def withdraw(process: Process, agent: Agent) -> None:
    if shares_arena(process, agent):
        agent.arena[SHARED.offset("abandoned")] = 1
        set_process_fields(process, agent.process_address, modules=0, removed=True)
