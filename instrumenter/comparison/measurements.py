"""One profile's side of a comparison."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Literal

from instrumenter.comparison.copies import merge_functions, merge_lines
from instrumenter.comparison.matching import Texts, is_numbered
from instrumenter.comparison.model import Side
from instrumenter.comparison.noise import Timing
from instrumenter.profile.database import query
from instrumenter.profile.figures import asleep_ns, busy_ns
from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.rows import Function, LibraryCall, Line, Repeat, added
from instrumenter.profile.sources import source_lines

Time = Literal["self", "cpu", "waiting"]

_TIMES: dict[Time, Callable[[Function | Repeat], int]] = {
    "self": lambda row: row.self_ns or 0,
    "cpu": busy_ns,
    "waiting": lambda row: asleep_ns(row) or 0,
}
_BUSY_SHARE = 0.1  # of the CPU time, spent ready to run
# Where the clock cannot tell readiness from sleep: the shares of a thread's life off the CPU that suggest it.
_LEAST_OFF_CPU, MOSTLY_ASLEEP = 0.2, 0.9


class Measurements:
    def __init__(self, profile: FrozenProfile, with_lines: bool) -> None:
        self.profile, recording = profile, profile.recording
        self.functions, self.ids = merge_functions(stored := profile.functions())
        self._runs: dict[int, dict[int, list[Repeat]]] = defaultdict(lambda: defaultdict(list))
        waits = {row.id: row.wait_ns for row in stored}
        for row in profile.repeats():
            if row.self_ns is not None:  # format 1 has only the stored run's waiting
                row = row._replace(wait_ns=waits.get(row.function_id)) if row.wait_ns is None else row
                self._runs[self.ids.get(row.function_id, row.function_id)][row.run].append(row)
        runs = len({row.run for row in profile.repeats()}) or 1
        self.side = Side(profile.path, profile.run, runs, profile.period.phase)
        self.sample_period_ns = 1e9 / max(1, recording.options.rate) if recording.from_samples else 0
        self.off_cpu_share = _off_cpu_ns(profile) / max(1, sum(row.wall_ns or 0 for row in profile.threads()))
        self.lines: dict[int, list[Line]] = defaultdict(list)
        for line in merge_lines(profile.lines(), self.ids) if with_lines else ():
            self.lines[line.function_id].append(line)

    def timing(self, row: Function | None, time: Time) -> Timing:
        if row is None:
            return Timing([0])
        runs = [sum(map(_TIMES[time], copies)) for copies in self._runs[row.id].values()]
        if time == "waiting":
            return Timing(runs or [_TIMES[time](row)])
        return Timing(runs or [_TIMES[time](row)], row.overhead_ns or 0, row.error_ns or 0)

    def total(self, *times: Time) -> Timing:
        """Of all functions."""
        sums = Counter[int]()
        for runs in self._runs.values():
            for run, copies in runs.items():
                sums[run] += sum(_TIMES[time](row) for row in copies for time in times)
        stored_ns = sum(_TIMES[time](row) for row in self.functions for time in times)
        return Timing([*sums.values()] or [stored_ns], sum(row.overhead_ns or 0 for row in self.functions))

    @cached_property
    def off_cpu_ns(self) -> int:
        """How much waiting its self times may include."""
        if self.profile.recording.clock == "cpu":
            return 0
        # Threads' times are of the stored run alone, and the fastest runs have shed some of its waiting.
        shed_ns = sum((row.self_ns or 0) - self.timing(row, "self").best for row in self.functions)
        return max(0, _off_cpu_ns(self.profile) - max(0, shed_ns))

    @cached_property
    def was_busy(self) -> bool:
        """Whether the program had to wait for processors. It then shared cores and caches too."""
        if self.profile.recording.clock == "auto":
            ready_ns = sum(row.ready_ns or 0 for row in self.functions)
        elif self.profile.recording.has_waits and self.profile.has_slices:
            ready_ns = sum(row.wait_ns for row in self.profile.waits() if row.kind == "cpu")
        else:
            return _LEAST_OFF_CPU < self.off_cpu_share < MOSTLY_ASLEEP
        return ready_ns > _BUSY_SHARE * sum(map(busy_ns, self.functions))

    @cached_property
    def build_ids(self) -> list[str]:
        """Of the user's own modules. One that has none gives an empty text."""
        return self.profile.database.texts(query("build_ids"))

    def closure_texts(self) -> Texts:
        by_file: dict[str, dict[int, int]] = defaultdict(dict)
        for row in self.functions:
            if row.file and row.line and is_numbered(row):
                by_file[row.file][row.id] = row.line
        texts: dict[int, str] = {}
        for file, lines in by_file.items():
            source = source_lines(self.profile.database, file, sorted(lines.values()))
            texts |= {id: source.get(line, "") for id, line in lines.items()}
        return texts

    @cached_property
    def library_calls(self) -> dict[int, dict[str, LibraryCall]]:
        """By the caller's id and the callee's name, summed over their sites."""
        sums: dict[int, dict[str, LibraryCall]] = defaultdict(dict)
        for row in self.profile.library_calls():
            known = sums[self.ids.get(row.caller_id, row.caller_id)]
            known[row.callee] = (
                added(row, known[row.callee], "calls", "self_ns") if row.callee in known else row
            )
        return sums

    @cached_property
    def phases_lacking_threads(self) -> list[str]:
        """Of those that are compared."""
        if not (covered := self.profile.coverage):
            return []
        lacking = self.profile.database.texts(query("phases_lacking_threads"))
        return [name for name in covered.phases if name in lacking]

    def beside_phases(self) -> set[int]:
        """The functions that took time in other threads, outside the calls that made the phases."""
        phases = self.profile.coverage.phases if self.profile.coverage else ()
        within, beside = set[int](), set[int]()
        for node in self.profile.call_tree():
            if node.parent_id in within or node.function in phases:
                within.add(node.id)
            elif node.self_ns:
                beside.add(self.ids.get(node.function_id, node.function_id))
        return beside

    def touched_by_inlining(self) -> set[int]:
        """The functions with inlined copies and their callers, which divide their time as no others do."""
        inlined = {row.id for row in self.profile.traits.values() if row.only_inlined or row.also_inlined}
        hosts = {edge.caller_id for edge in self.profile.callers_of(inlined) if edge.callee_id in inlined}
        return {self.ids.get(id, id) for id in inlined | hosts}


def _off_cpu_ns(profile: FrozenProfile) -> int:
    threads = profile.threads()
    return sum(max(0, row.wall_ns - row.cpu_ns) for row in threads if row.wall_ns and row.cpu_ns is not None)
