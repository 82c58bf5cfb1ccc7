"""The rows of the views. Times are nanoseconds; None means not measured."""

from typing import Any, NamedTuple, TypeVar


class Run(NamedTuple):
    command: str
    options: str
    label: str | None
    started_at: str | None
    clock: str
    tsc_hz: int | None
    wall_ns: int | None
    exit_code: int | None
    events_dropped: int
    events_complete_until_ns: int | None
    status: str


class Function(NamedTuple):
    id: int
    name: str
    signature: str
    module: str | None
    file: str | None
    filename: str | None
    line: int | None
    calls: int | None
    self_ns: int | None
    total_ns: int | None
    wait_ns: int | None
    overhead_ns: int | None
    min_ns: int | None
    p50_ns: int | None
    p99_ns: int | None
    max_ns: int | None
    timed_calls: int | None
    error_ns: int | None
    ready_ns: int | None
    inlined_calls: int | None
    library_ns: int | None
    inlined_calls_in_doubt: int | None
    idle_ns: int | None
    instructions: int | None

    @property
    def all_calls(self) -> int | None:
        """The real calls and the runs of inlined copies: the calls that the source makes."""
        return None if self.calls is None else self.calls + (self.inlined_calls or 0)

    @property
    def has_run(self) -> bool:
        return bool(self.all_calls or self.total_ns or self.self_ns or self.instructions)


class ThreadFunction(NamedTuple):
    """A Function's figures on one thread."""

    thread: int
    function_id: int
    calls: int | None
    self_ns: int | None
    total_ns: int | None
    wait_ns: int | None
    overhead_ns: int | None
    min_ns: int | None
    p50_ns: int | None
    p99_ns: int | None
    max_ns: int | None
    timed_calls: int | None
    error_ns: int | None
    ready_ns: int | None
    inlined_calls: int | None
    library_ns: int | None
    inlined_calls_in_doubt: int | None
    idle_ns: int | None
    instructions: int | None


class Line(NamedTuple):
    file: str
    filename: str
    line: int
    function: str
    hits: int | None
    self_ns: int | None
    total_ns: int | None
    overhead_ns: int | None
    source: str | None
    wait_ns: int | None
    function_id: int
    error_ns: int | None
    library_ns: int | None
    instructions: int | None


class Caller(NamedTuple):
    caller: str
    callee: str
    filename: str | None
    line: int | None
    calls: int | None
    total_ns: int | None
    caller_id: int
    callee_id: int


class LibraryCall(NamedTuple):
    caller: str
    callee: str
    module: str | None
    filename: str | None
    line: int | None
    calls: int | None
    total_ns: int | None
    caller_id: int
    self_ns: int | None
    file: str | None
    callee_id: int


class TreeNode(NamedTuple):
    id: int
    parent_id: int | None
    thread: int
    depth: int
    function: str
    calls: int | None
    self_ns: int | None
    total_ns: int | None
    wait_ns: int | None
    function_id: int
    inlined: int


class Event(NamedTuple):
    thread: int
    tsc: int | None
    time_ns: int | None
    kind: str
    function: str
    line: int | None
    function_id: int


class Call(NamedTuple):
    thread: int
    function: str
    depth: int
    start_ns: int | None
    duration_ns: int
    function_id: int
    finished: int


class Thread(NamedTuple):
    id: int
    pid: int | None
    name: str | None
    wall_ns: int | None
    cpu_ns: int | None
    tid: int | None


class Process(NamedTuple):
    pid: int
    parent_pid: int | None
    command: str | None
    exit_code: int | None


class Skipped(NamedTuple):
    name: str
    file: str | None
    reason: str


class Repeat(NamedTuple):
    run: int
    wall_ns: int | None
    function: str
    calls: int | None
    self_ns: int | None
    total_ns: int | None
    function_id: int
    inlined_calls: int | None
    wait_ns: int | None
    ready_ns: int | None
    idle_ns: int | None
    instructions: int | None


class SlowCall(NamedTuple):
    thread: int
    function: str
    start_ns: int | None
    duration_ns: int
    started_at: str | None  # ISO 8601, UTC
    stack: tuple[str, ...]  # outermost first, ending in the function itself; empty if it was not stored
    function_id: int
    is_stretch: bool = False  # samples found the function on the stack for so long, perhaps in several calls
    node_id: int | None = None  # in the call tree


class CallPart(NamedTuple):
    """Some of one slow call's time."""

    part: str  # callee, line or wait. Each kind divides the same time in its own way.
    function: str
    time_ns: int
    usual_ns: int | None
    depth: int  # of a callee, whose time holds that of the deeper rows after it
    filename: str | None = None
    line: int | None = None
    callee: str | None = None  # a library's function
    kind: str | None = None  # these three as in Wait
    object: str | None = None
    holder: str | None = None

    @property
    def extra_ns(self) -> int:
        return self.time_ns - (self.usual_ns or 0)


class Wait(NamedTuple):
    thread: int
    function: str
    filename: str | None
    line: int | None
    kind: str
    object: str | None
    holder: str | None
    wait_ns: int
    function_id: int
    holder_id: int | None


class Phase(NamedTuple):
    id: int
    name: str
    start_ns: int
    end_ns: int


_Summable = TypeVar("_Summable", Function, Line, LibraryCall)


def added(row: _Summable, other: _Summable, *figures: str) -> _Summable:
    """The row, with these figures of the other added to its own. With a part unknown, so is the sum."""
    parts = {name: (getattr(row, name), getattr(other, name)) for name in figures}
    sums: dict[str, Any] = {name: None if None in pair else sum(pair) for name, pair in parts.items()}
    return row._replace(**sums)
