"""The public face of a stored profile."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

from instrumenter.profile import rows
from instrumenter.profile.database import Database, Parameters, query
from instrumenter.profile.labels import Labels
from instrumenter.profile.names import FOLDED, find_functions
from instrumenter.profile.period import Period, Slice, narrow
from instrumenter.profile.precision import Precision
from instrumenter.profile.recording import Recording, Traits, read_recording
from instrumenter.profile.slow_calls import slow_calls, without_gaps
from instrumenter.profile.sources import source_lines
from instrumenter.profile.threads import Threads, as_json, on_threads


class Profile:
    """The views of one profile, as typed rows. A `thread` is an id from `threads()`, or several; None is
    all."""

    def __init__(self, path: Path, period: Period | None = None) -> None:
        """With a period, the figures are those of that part of the run, as they stand now."""
        self.path, self.period = path, period or Period()
        self._database = Database(path)
        try:
            self._prepare()
            self.coverage = narrow(self._database, self.period) if self.period else None
        except BaseException:
            self.close()
            raise

    def _prepare(self) -> None:
        if self.period:
            self._database.freeze()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    @property
    def run(self) -> rows.Run:
        return self._database.row(rows.Run, query("run"))

    def functions(self, thread: Threads = None) -> list[rows.Function]:
        """By self time, then by calls."""
        found = list(self._database.rows(rows.Function, query("functions")))
        if thread is not None:
            parts = defaultdict(list)
            for part in self._database.rows(rows.ThreadFunction, query("thread_functions"), _filter(thread)):
                parts[part.function_id].append(part)
            found = [on_threads(row, parts[row.id]) for row in found]
        return sorted(found, key=lambda row: (-(row.self_ns or 0), -(row.all_calls or 0), row.name, row.id))

    def lines(self, thread: Threads = None) -> list[rows.Line]:
        """By file and line."""
        return list(self._database.rows(rows.Line, query("some_lines"), _filter(thread)))

    def callers(self, thread: Threads = None) -> list[rows.Caller]:
        return list(self._database.rows(rows.Caller, query("some_callers"), _filter(thread)))

    def library_calls(self, thread: Threads = None) -> list[rows.LibraryCall]:
        """By total time, then by calls."""
        return list(self._database.rows(rows.LibraryCall, query("some_library_calls"), _filter(thread)))

    def call_tree(self, thread: Threads = None) -> list[rows.TreeNode]:
        """Parents come before their children."""
        return list(self._database.rows(rows.TreeNode, query("call_tree"), _filter(thread)))

    def events(self) -> Iterator[rows.Event]:
        """In order of time."""
        return self._database.rows(rows.Event, query("events"))

    def calls(self) -> Iterator[rows.Call]:
        """In order of their start."""
        return self._database.rows(rows.Call, query("calls"))

    def slowest(
        self, function: str | None = None, *, thread: Threads = None, limit: int | None = 10
    ) -> list[rows.SlowCall]:
        """The longest single calls. Without `function`, those that span their thread are left out.

        A few are kept of each function on each thread. With a limit, a function's calls end where one that
        was not kept might come next.
        """
        ids = None if function is None else find_functions(self._database, function)
        ranges = self.coverage.ranges if self.coverage else None
        calls = slow_calls(self._database, ids, thread, ranges)
        return list(calls if limit is None else islice(without_gaps(calls), limit))

    def waits(self, thread: Threads = None) -> list[rows.Wait]:
        """The longest first, and idle ones last."""
        return list(self._database.rows(rows.Wait, query("waits"), _filter(thread)))

    def phases(self) -> list[rows.Phase]:
        return list(self._database.rows(rows.Phase, query("phases")))

    def threads(self) -> list[rows.Thread]:
        return list(self._database.rows(rows.Thread, query("threads")))

    def processes(self) -> list[rows.Process]:
        return list(self._database.rows(rows.Process, query("processes")))

    def skipped(self) -> list[rows.Skipped]:
        return list(self._database.rows(rows.Skipped, query("skipped")))

    def repeats(self) -> list[rows.Repeat]:
        return list(self._database.rows(rows.Repeat, query("repeats")))

    def notices(self) -> list[str]:
        return self._database.texts(query("notices"))

    def source(self, file: str) -> list[str]:
        """The stored lines of a file, given its full path; none if it was not found."""
        return list(source_lines(self._database, file).values())

    def sql(self, statement: str, parameters: Parameters = ()) -> list[tuple[Any, ...]]:
        """The rows of a read-only statement."""
        return list(self._database.execute(statement, parameters).rows)


class FrozenProfile(Profile):
    """A profile as the package's own readers see it: fixed at one moment, and with its private parts."""

    def __init__(self, path: Path, period: Period | None = None, thread_asked: str | None = None) -> None:
        """`thread_asked` is as the user gave --thread, for hints that keep to it."""
        super().__init__(path, period)
        self.thread_asked = thread_asked

    def _prepare(self) -> None:
        self.database = self._database
        self.database.freeze()

    def lines_of(self, function_ids: Iterable[int], thread: Threads = None) -> list[rows.Line]:
        return list(self.database.rows(rows.Line, query("some_lines"), _filter(thread, function_ids)))

    def hottest_line(self, thread: Threads = None) -> list[rows.Line]:
        """A row for each function that has code there."""
        return list(self.database.rows(rows.Line, query("hottest_line"), _filter(thread)))

    def waits_beneath(self, function_ids: Iterable[int], thread: Threads = None) -> list[rows.Wait]:
        """Those of the functions, and of all that they call."""
        return list(self._database.rows(rows.Wait, query("waits_beneath"), _filter(thread, function_ids)))

    def time_held_up_ns(self, thread: Threads = None) -> int:
        """In the whole run."""
        return next(self.database.rows(_Sum, query("time_held_up"), _filter(thread))).value

    def callers_of(self, function_ids: Iterable[int], thread: Threads = None) -> list[rows.Caller]:
        """The calls to these functions, and from them."""
        return list(self.database.rows(rows.Caller, query("some_callers"), _filter(thread, function_ids)))

    def library_calls_of(self, function_ids: Iterable[int], thread: Threads = None) -> list[rows.LibraryCall]:
        """Those to these functions, and from them."""
        wanted = _filter(thread, function_ids)
        return list(self.database.rows(rows.LibraryCall, query("some_library_calls"), wanted))

    @cached_property
    def recording(self) -> Recording:
        return read_recording(self.database)

    @cached_property
    def has_slices(self) -> bool:
        """Not if it is of format 1, or has collected nothing."""
        return any(self.database.rows(Slice, query("slices")))

    @cached_property
    def precision(self) -> Precision:
        return Precision(self.recording)

    @cached_property
    def traits(self) -> dict[int, Traits]:
        return _ById(self.database, self.database.rows(Traits, query("traits")))

    @cached_property
    def labels(self) -> Labels:
        measured = (row for row in self.traits.values() if row.measured)
        others = (row.name for row in self.traits.values() if not row.measured)
        return Labels(measured, self.database.texts(query("source_paths")), others)

    def label(self, function_id: int) -> str:
        traits = self.traits[function_id]
        label = self.labels.function(traits) if traits.measured else self.labels.short(traits.name)
        return (
            label if traits.own else label.partition(FOLDED)[0]
        )  # a library's other names are its own affair

    def title(self, function_id: int) -> str:
        """For a heading, which has room for its parameters."""
        row = self.traits[function_id]
        # A lambda in a name is spelled otherwise in the signature, which would lose what tells the instance.
        return (
            self.labels.with_parameters(row)
            if row.signature.startswith(row.name)
            else self.label(function_id)
        )

    def filename(self, function_id: int, filename: str | None) -> str | None:
        """That of a place in a function, with its folder if other files have the same name."""
        traits = self.traits.get(function_id)
        return (
            self.labels.file(traits.file)
            if traits and traits.file and traits.filename == filename
            else filename
        )

    @cached_property
    def unprobed(self) -> set[int]:
        """The ids of the functions that have a row, but that probes did not measure."""
        return {id for id, traits in self.traits.items() if traits.unprobed}

    @cached_property
    def estimated(self) -> set[int]:
        """The ids of the functions whose hits and instructions a phase leaves in doubt, like their calls."""
        return (
            {row.id for row in self.functions() if row.inlined_calls_in_doubt} if self.period.phase else set()
        )

    @cached_property
    def only_inlined(self) -> set[int]:
        """The ids of the functions that have no code of their own."""
        return {id for id, traits in self.traits.items() if traits.only_inlined}


class _Sum(NamedTuple):
    value: int


class _ById(dict[int, Traits]):
    def __init__(self, database: Database, functions: Iterable[Traits]) -> None:
        super().__init__((row.id, row) for row in functions)
        self._database = database

    def __missing__(self, id: int) -> Traits:
        raise self._database.damaged(f"function {id} is missing")


def _filter(thread: Threads, function_ids: Iterable[int] | None = None) -> Parameters:
    return {"threads": as_json(thread), "functions": as_json(function_ids)}
