"""Turns timer ticks, waits and stops into samples, each with its share of the thread's time."""

import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from instrumenter.architecture import Registers
from instrumenter.hosts.linux import procfs
from instrumenter.hosts.linux.live_memory import read_memory
from instrumenter.hosts.linux.ptrace.stops import Inspect, Stopper
from instrumenter.hosts.linux.ptrace.transfers import remainder
from instrumenter.log import ignoring
from instrumenter.places.binaries import Binary
from instrumenter.sampler import critical_sections
from instrumenter.sampler.linux.address_spaces import AddressSpace
from instrumenter.sampler.linux.causes import Causes, is_futex
from instrumenter.sampler.linux.long_stacks import LongStack, Unfinished
from instrumenter.sampler.linux.perf_events import Tick
from instrumenter.sampler.linux.tasks import Halt, Task, Wait
from instrumenter.sampler.linux.waits import VISIT_INTERVAL_NS
from instrumenter.sampler.samples import CUT, KERNEL, Cause, Sample
from instrumenter.unwinding.code_map import CodeMap
from instrumenter.unwinding.memory import WINDOW, StackMemory
from instrumenter.unwinding.rules import known
from instrumenter.unwinding.stacks import Stack, StackEnd

# How much CPU time may wait for a stop to show its stack, before it is recorded without one.
_MOST_UNFINISHED_NS = 100_000_000
_MOST_KERNEL_NS = 50_000_000
_KERNEL_NS_PER_STOP = 3_000_000
_CAREFUL_STOPS = 100  # after one that found the thread in a system call
_PREEMPT_AFTER_S = 0.0002
# CPU time for which another tracer may have a thread, as a leak check does. The next stop stands for it.
_MOST_REFUSED_NS = 50_000_000
# A stop lasts somewhat longer than we can see. One that is long because we had no processor does not.
_MOST_UNSEEN_OF_STOP_NS = 150_000


class Observer:
    def __init__(self) -> None:
        self.samples: list[Sample] = []
        self.stopper = Stopper()
        self.is_paused = False
        self._causes = Causes()
        self._was_granted = self._was_refused = self._was_long_refused = False
        self.ptrace_user: Binary | None = None  # one for whose sake a stop was left out
        self.busy_at_ns = 0  # when a thread was last found to have gone to sleep, or had to be stopped

    @property
    def stop_refused(self) -> bool:
        return self._was_long_refused or (self._was_refused and not self._was_granted)

    def tick(self, task: Task, space: AddressSpace, tick: Tick) -> None:
        """Records the time in `task.skipped_ns`."""
        cpu_ns, task.skipped_ns = task.skipped_ns, 0
        space.refresh(tick.tid)  # first, since after an exec it may find another architecture
        registers = tick.registers_of(space.arch)
        stack = space.unwind(registers, StackMemory(known(registers[space.arch.sp]), tick.stack))
        if stack and stack.ending is StackEnd.NO_MEMORY:
            short = _sample(task, space, stack, cpu_ns, tick.time_ns)
            task.unfinished.append(Unfinished(short, (0, *stack.slots)[-1]))
        elif stack:
            task.last_tick = _sample(task, space, stack, cpu_ns, tick.time_ns)
            self._record_running(task, task.last_tick)

    def visit(self, task: Task, space: AddressSpace, now_ns: int) -> bool:
        """Charges a waiting thread's time to its stack. Returns whether the thread is running instead."""
        usage, running = task.read_usage(), False
        if task.waits.current is None or usage != task.usage:
            task.note_usage(usage)
            sleeps = task.read_sleeps()  # first, so that it cannot count a sleep that is yet to be seen
            if sleeps != task.sleeps:
                task.waits.new_sleeps += sleeps - task.sleeps
                if sleeps > task.sleeps:
                    task.thread.note_sleep(task.waits.visited_ns, now_ns)
                task.sleeps, self.busy_at_ns = sleeps, time.monotonic_ns()
            if (wait := task.read_wait()) is None:
                running = True
                self.samples += task.delays.awake(sleeps, usage, now_ns)
            else:
                self.samples += task.delays.asleep(sleeps, usage, now_ns)
                if self.stopper.is_pending(task.thread.tid) and task.is_stopped_by_tracer():
                    task.waits.write_off(task.asleep_ns(usage, now_ns))  # it waits only for us
                else:
                    if task.last_stop and task.read_usage() == usage:  # or else the next visit does it
                        self._make_up_for_lateness(task, 1)
                    self._find_wait(task, space, wait)
        task.visit(now_ns)
        return running

    def sample_by_stop(self, task: Task, space: AddressSpace) -> None:
        """Without timers, a stop stands for all the CPU time since the last.

        Too many stops land in system calls. Those get no more than the kernel's account, and leave the rest
        to the next.
        """

        def inspect(registers: Registers, in_call: bool) -> None:
            stack = _unwind_live(task, space, registers)
            task.note_usage(task.read_usage())
            if in_call:
                cpu_ns = task.take_kernel_ns(task.run_ns - task.sampled_ns)
                task.sampled_ns += cpu_ns
                self._make_up_for_lateness(task, 1)
            else:
                self._make_up_for_lateness(task, 1 / 2)
                cpu_ns, task.sampled_ns = task.run_ns - task.sampled_ns, task.run_ns
            task.careful_stops = _CAREFUL_STOPS if in_call else max(0, task.careful_stops - 1)
            if stack and cpu_ns:
                self._record_running(task, _sample(task, space, stack, cpu_ns))
                task.last_stop = None if in_call else task.last_running

        with _preempting(task) if task.careful_stops and not space.ptrace_user else nullcontext():
            self._stop(task, space, inspect)

    def supplement(self, task: Task, space: AddressSpace, copy_size: int, kernel_ns: int) -> None:
        """Stops a running thread for what its timer cannot give: a long stack, or time in system calls.

        The time in question goes to the next stop that finds the thread in the same kind of place.
        """
        if not task.unfinished and kernel_ns < task.kernel_ns_at_stop + _KERNEL_NS_PER_STOP:
            task.kernel_ns_at_stop = min(task.kernel_ns_at_stop, max(kernel_ns, 0))
            return

        def inspect(registers: Registers, in_call: bool) -> None:
            stack = _unwind_live(task, space, registers)
            sp, share = known(registers[space.arch.sp]), 0
            if stack and any(slot and not sp <= slot < sp + copy_size - 8 for slot in stack.slots):
                self._finish(task, LongStack.of(_sample(task, space, stack, 0), stack.slots))
            if in_call and kernel_ns > 0:
                # Page faults are kernel time too: one stop may not stand for much more than its share.
                share = min(kernel_ns, (task.run_ns - task.run_at_stop_ns) * 3 // 2)
                task.sampled_ns += share
            task.run_at_stop_ns = task.run_ns
            task.kernel_ns_at_stop = max(0, kernel_ns - share)
            if stack and share:
                self.samples.append(_sample(task, space, stack, share))

        self._stop(task, space, inspect)

    def settle(self, task: Task, kernel_ns: int, last: bool) -> None:
        """Records the time for which no stop has found a stack."""
        # A thread with no CPU is slow to stop, and its ticks then wait for that.
        is_overdue = sum(sample.cpu_ns for sample, _ in task.unfinished) > _MOST_UNFINISHED_NS
        if last or (is_overdue and not self.stopper.is_pending(task.thread.tid)):
            self._finish(task, None)
        if last and task.last_tick and task.skipped_ns:
            self.samples.append(task.last_tick._replace(cpu_ns=task.skipped_ns, at_ns=task.seen_ns))
            task.skipped_ns = 0
        kernel_ns -= 0 if last else _MOST_KERNEL_NS
        if kernel_ns > _KERNEL_NS_PER_STOP:
            task.sampled_ns += kernel_ns
            self.samples.append(
                Sample(task.thread, CodeMap(()), (), KERNEL, kernel_ns, 0, at_ns=task.seen_ns)
            )

    def _make_up_for_lateness(self, task: Task, share: float) -> None:
        """A visit comes late while the recorder is busy. The CPU time of the delay lies as near to the last
        stop as to this one, and nearer to it than to one after a sleep."""
        last, task.last_stop = task.last_stop, None
        if self.is_paused or not last:
            return
        if (late_ns := task.run_ns - task.sampled_ns - last.cpu_ns) > last.cpu_ns // 2:
            cpu_ns = round(share * late_ns)
            task.sampled_ns += cpu_ns
            self.samples.append(last._replace(cpu_ns=cpu_ns, at_ns=last.at_ns + cpu_ns))

    def _record_running(self, task: Task, sample: Sample) -> None:
        self.samples.append(sample)
        task.last_running = sample
        task.delays.note_sample(sample)

    def _finish(self, task: Task, latest: LongStack | None) -> None:
        """A short copy goes on with the outer frames of the whole stack that came after it, or before.

        One that shares no frame with either gives its time to the later, which is a sample of the same kind.
        """
        wholes = [whole for whole in (latest, task.long_stack) if whole]
        for short in task.unfinished:
            otherwise = latest.sample._replace(cpu_ns=short.sample.cpu_ns) if latest else short.sample
            found = next(filter(None, (whole.complete(short) for whole in wholes)), otherwise)
            self.samples.append(found._replace(at_ns=short.sample.at_ns))
        task.unfinished.clear()
        task.long_stack = latest or task.long_stack

    def _find_wait(self, task: Task, space: AddressSpace, wait: Wait) -> None:
        self.busy_at_ns = time.monotonic_ns()
        # Copied first, since the first walk through a library may take longer than the wait.
        tid, copy = task.thread.tid, read_memory(task.thread.tid, wait.sp, WINDOW)
        has_gone_on = task.read_usage() != task.usage
        space.refresh(tid)
        cause = self._causes.of(task, space.arch, wait)  # while its descriptor still means the same file
        halt, registers = task.halt, wait.registers_of(space.arch)
        # Our own stop gave the thread a turn, and going back into the call another.
        if halt and (halt.wait.sp, halt.wait.pc) == (wait.sp, wait.pc) and task.usage.turns <= halt.turns + 2:
            registers = halt.registers
        memory = StackMemory(wait.sp, copy, partial(read_memory, tid))
        stack = space.unwind(registers, memory)
        if stack is None or ((stack.cut or memory.data is not copy) and task.read_usage() != task.usage):
            return
        # A disk's waits are over before a copy is made. One that shows a known stack has not been spoilt.
        if has_gone_on and stack.sites not in (
            task.last_wait_sites,
            task.last_running and task.last_running.sites,
        ):
            return
        task.waits.current, task.last_wait_sites = _waiting(task, space, cause, stack), stack.sites
        if stack.ending is StackEnd.NO_REGISTER and None in registers and self._may_stop(task, space, wait):

            def inspect(registers: Registers, in_call: bool) -> None:
                arch = space.arch
                if (registers[arch.sp], registers[arch.pc]) == (wait.sp, wait.pc):
                    task.halt = Halt(wait, task.read_usage().turns, registers)
                    stack = _unwind_live(task, space, registers)
                    task.waits.current = _waiting(task, space, cause, stack) if stack else None

            self._stop(task, space, inspect)

    def _may_stop(self, task: Task, space: AddressSpace, wait: Wait) -> bool:
        """A blocked transfer would have to be completed under our control, for however long it takes.

        And a stop begins some timeouts anew, which a program with probes is spared. A futex's goes on as it
        was, and Wine's locks have no stack without a stop.
        """
        tid, arch = task.thread.tid, space.arch
        if self.is_paused:
            return False
        if space.is_wine and is_futex(arch, wait):
            return True
        return wait.call < 0 or not (space.has_probes or remainder(tid, arch, wait.call, wait.arguments, 0))

    def _stop(self, task: Task, space: AddressSpace, inspect: Inspect) -> None:
        arch = space.arch

        def inspect_and_discount(registers: Registers, in_call: bool) -> None:
            if task.thread.ended:  # the stop was long in coming
                return
            task.stops += 1
            space.refresh(task.thread.tid)
            if space.arch is arch:  # or else an exec has changed it, and these are not its registers
                inspect(registers, in_call)
            if task.waits.current is None:
                asleep_ns = task.waits.write_off(
                    task.asleep_ns(task.read_usage(), now_ns := time.monotonic_ns())
                )
                seen_ns = min(asleep_ns, now_ns - asked_ns)
                task.thread.held_ns += seen_ns + min(seen_ns // 2, _MOST_UNSEEN_OF_STOP_NS)

        if space.ptrace_user:
            self.ptrace_user = space.ptrace_user
            return
        self.busy_at_ns = asked_ns = time.monotonic_ns()
        try:
            self.stopper.stop(task.thread.tid, arch, inspect_and_discount)
        except PermissionError:
            if procfs.is_traced_by_us(task.thread.tid):  # a follower has it, on its way to another program
                return
            if task.run_at_refusal_ns is None:
                task.run_at_refusal_ns = task.run_ns
            self._was_refused = True
            self._was_long_refused |= task.run_ns - task.run_at_refusal_ns > _MOST_REFUSED_NS
        else:
            self._was_granted, task.run_at_refusal_ns = True, None


@contextmanager
def _preempting(task: Task) -> Iterator[None]:
    """Takes the thread's processor from it by a timer's interrupt, which favours no instruction.

    A request to stop takes microseconds to reach another processor, and any system call notices it sooner.
    If we have to wait for the processor, we tend to get it at certain calls, so the timer is set further off.
    """
    usual = os.sched_getaffinity(0)
    try:
        with ignoring(OSError, doing="moving to a sampled thread's processor"):
            began = time.monotonic()
            os.sched_setaffinity(0, [task.read_processor()])
            waited_s = min(time.monotonic() - began, VISIT_INTERVAL_NS / 1e9)
            time.sleep(_PREEMPT_AFTER_S + random.uniform(0, waited_s))
        yield
    finally:
        os.sched_setaffinity(0, usual)


def _waiting(task: Task, space: AddressSpace, cause: Cause, stack: Stack) -> Sample:
    """Wine waits for nearly everything by reading from its server, so there only a file's name counts."""
    if space.is_wine and not (cause.name or "").startswith("/"):
        cause = Cause("other", is_guess=True)
        if section := critical_sections.waited_for(
            space.code_map, stack, partial(read_memory, task.thread.tid)
        ):
            cause = Cause("lock", address=section[0], section_word_size=section[1])
    return _sample(task, space, stack, 0)._replace(cause=cause)


def _unwind_live(task: Task, space: AddressSpace, registers: Registers) -> Stack | None:
    return space.unwind(registers, StackMemory(0, b"", partial(read_memory, task.thread.tid)))


def _sample(task: Task, space: AddressSpace, stack: Stack, cpu_ns: int, at_ns: int = 0) -> Sample:
    if stack.slots and not stack.cut:
        task.outer_slot = stack.slots[-1]
    root, at_ns = CUT if stack.cut else None, at_ns or time.monotonic_ns()
    return Sample(task.thread, space.code_map, stack.sites, root, cpu_ns, 0, stack.in_probe, at_ns=at_ns)
