"""Profiling a process that is already running, and cleaning up after a profiler that was killed."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from instrumenter.agent.layout import SHARED
from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import AttachedProgram, Process
from instrumenter.hosts.programs import attach, reading_files_for
from instrumenter.hosts.runtime import ResidentAgent, resident_agents
from instrumenter.interrupts import deferring_interrupts
from instrumenter.options import Options
from instrumenter.recorder.collecting import Collecting
from instrumenter.recorder.equipment import EXIT_SHOWS_WITHIN_S, equip
from instrumenter.recorder.modules import Modules
from instrumenter.recorder.removing import remove_probes
from instrumenter.recorder.signals import noting_signals
from instrumenter.recorder.ticks import Ticks
from instrumenter.store.output import ProfileFile
from instrumenter.symbols.loading import check_profilable, open_image
from instrumenter.symbols.model import Image

_HEARTBEAT_WITHIN_S = 0.5


@contextmanager
def _explaining_exit(program: AttachedProgram) -> Iterator[None]:
    try:
        yield
    except (OSError, InstrumenterError) as error:
        if program.wait(EXIT_SHOWS_WITHIN_S) is None:
            raise
        raise InstrumenterError(
            f"process {program.pid} exited during the attach; to profile a short run, start it with: "
            "instrument PROGRAM"
        ) from error


def _is_recording(process: Process, agent: ResidentAgent) -> bool:
    def heartbeat() -> int:
        return SHARED.unpack(process.read(agent.arena_address, SHARED.size), "heartbeat")

    before = heartbeat()
    time.sleep(_HEARTBEAT_WITHIN_S)
    return heartbeat() != before


def _left_behind(program: AttachedProgram) -> list[ResidentAgent]:
    with suppress(ProcessLookupError, FileNotFoundError), program.view() as process:
        agents = [agent for agent in resident_agents(process) if agent.has_probes]
        if any(_is_recording(process, agent) for agent in agents):
            raise InstrumenterError(
                f"another profiler is recording process {program.pid}. End that one first."
            )
        return agents
    return []  # it has ended


def _children(program: AttachedProgram) -> Iterator[AttachedProgram]:
    """Its workers: the descendants that run the same executable."""
    for pid in program.descendants():
        with suppress(InstrumenterError, OSError):
            if (child := attach(pid)).executable.path == program.executable.path:
                yield child


def _select(programs: Sequence[AttachedProgram], image: Image, options: Options) -> Modules:
    check_profilable(image)
    for program in programs:
        if _left_behind(program):
            raise InstrumenterError(
                f"process {program.pid} still has an earlier profiler's probes. "
                f"Remove them with: instrument detach {program.pid}"
            )
    modules = Modules(options, image, programs[0].executable.readable)
    with programs[0].view() as process:
        modules.offer(process.images())
    if modules.is_empty:
        raise InstrumenterError(modules.selector.explain_empty())
    return modules


def record_attached(
    pid: int, options: Options, output: Path, *, children: bool, say: Callable[[str], None]
) -> None:
    """However far it gets, every process is left without probes."""
    with noting_signals() as signals, ExitStack() as stack:
        with signals.interrupting():
            stack.enter_context(reading_files_for(pid, options))
            ticks, program = Ticks(options.clock), attach(pid)
            if not options.sample:
                program.check_rewritable()
            profile = ProfileFile(output)
            with _explaining_exit(program):
                image = open_image(program.executable.readable, program.executable.path)
                programs = [program, *(_children(program) if children and not options.sample else ())]
                for each in programs:
                    stack.enter_context(closing(each))
                modules = None if options.sample else _select(programs, image, options)
                collectors = equip(programs, image.path, modules, options, ticks, say, children=children)
            ticks.calibrate()
        writer = profile.create(program.argv, program.directory, options, system=image.system, attached=True)
        with closing(writer):
            if options.duration is None:
                say(f"attached to process {pid}; Ctrl-C ends the recording")
            collecting = Collecting(collectors, writer, ticks)
            with _explaining_exit(program):
                ending = collecting.run(signals, options.duration)
            if ending.status == "detached" and program.wait(0):
                writer.notice("The process ended during the recording; only its parent knows how.")
            if modules:
                modules.report(writer.notice)
    if collecting.failures:
        raise InstrumenterError("\n".join(map(str, collecting.failures)))
    for collector in collectors:
        collector.check_selection()


def detach(pid: int) -> int:
    """Returns the number of processes that had probes: this one and its forked children."""
    with noting_signals() as signals, signals.interrupting(), reading_files_for(pid, Options()):
        program, count = attach(pid), 0
        program.check_rewritable()
        for each in (program, *_children(program)):
            for agent in _left_behind(each):
                with suppress(ProcessLookupError), deferring_interrupts():
                    remove_probes(partial(each.hold, each.pid), agent.arena_address)
                    count += 1
    return count
