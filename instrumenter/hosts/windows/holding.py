"""Suspends every thread of a running Windows process, so that its code can be changed."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Protocol

from instrumenter.architecture import Architecture, Registers
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import Agent, HeldThread, Process
from instrumenter.hosts.waiting import Stopwatch
from instrumenter.hosts.windows.process import WindowsProcess
from instrumenter.hosts.windows.threads import TO_CHANGE, Context, WindowsThread, new_threads
from instrumenter.unwinding.rules import known

_ATTEMPTS = 50
_ALL_STOP_WITHIN_S = 10


class Proxy(Protocol):
    """A thread of ours in the process. It is not held, and acts for those that are."""

    tid: int

    def adopt(self, thread: WindowsThread, agent: Agent) -> None: ...


class _Thread(HeldThread):
    def __init__(
        self, thread: WindowsThread, context: Context, arch: Architecture, proxy: Proxy | None
    ) -> None:
        self.tid = thread.tid
        self._thread, self._registers, self._proxy = thread, context.registers, proxy
        self._pc = arch.pc

    def registers(self) -> Registers:
        return list(self._registers)

    def move(self, translate: Callable[[int], int]) -> None:
        """An address that an exception interrupted is moved by the agent, as its handler resumes."""
        pc = known(self._registers[self._pc])
        if (goal := translate(pc)) != pc:
            self._thread.set_pc(goal)
            self._registers[self._pc] = goal

    def adopt(self, agent: Agent) -> None:
        assert self._proxy
        self._proxy.adopt(self._thread, agent)


def _suspend(thread: WindowsThread, stack: ExitStack) -> Context | None:
    for _ in range(_ATTEMPTS):
        with ExitStack() as attempt:
            context = attempt.enter_context(thread.suspended())
            if context is None or context.is_settled:
                stack.push(attempt.pop_all())
                return context
        time.sleep(0.001)
    return stack.enter_context(thread.suspended())


@contextmanager
def holding(process: WindowsProcess, proxy: Proxy | None = None) -> Iterator[Process]:
    with ExitStack() as stack:
        seen = {proxy.tid} if proxy else set()
        held = []
        stopwatch = Stopwatch()
        while fresh := new_threads(process, TO_CHANGE, seen):  # a running thread may start another
            for thread in fresh:
                seen.add(stack.enter_context(closing(thread)).tid)
            if stopwatch.seconds() > _ALL_STOP_WITHIN_S:
                raise InstrumenterError(
                    f"process {process.pid} starts threads faster than they can be suspended. "
                    "Try again, or use --sample."
                )
            for thread in fresh:
                if context := _suspend(thread, stack):
                    held.append(_Thread(thread, context, process.arch, proxy))
        if not held:
            raise ProcessLookupError(process.pid)
        process.held_threads = held
        try:
            yield process
        finally:
            process.held_threads = ()
