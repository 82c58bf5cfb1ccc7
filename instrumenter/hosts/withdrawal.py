"""Takes back an agent whose probes never went in, so that the process can be attached to again."""

from instrumenter.agent.layout import SHARED
from instrumenter.hosts.model import Agent, Process
from instrumenter.hosts.runtime import set_process_fields


def withdraw(process: Process, agent: Agent) -> None:
    agent.arena[SHARED.offset("abandoned")] = 1
    set_process_fields(process, agent.process_address, modules=0, removed=True)
