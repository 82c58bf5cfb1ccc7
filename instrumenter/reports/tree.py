"""`instrument tree`: the call tree."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from instrumenter.errors import ProfileError
from instrumenter.profile.busy_time import is_notable
from instrumenter.profile.names import find_functions
from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.rows import Function, TreeNode
from instrumenter.reports import advice, caveats, inlined, units
from instrumenter.reports.page import BLANK, Column, Page, Question, Share, Table, note

_ROWS = 50
_DEEPEST_INDENT = 16


@dataclass
class _Branch:
    """The nodes that one row stands for."""

    nodes: list[TreeNode]
    depth: int
    busy_ns: int = 0  # with all beneath it, and less the waiting
    children: list["_Branch"] = field(default_factory=list)
    hidden: int = 0  # children that did not fit

    def sum(self, figure: str) -> int:
        return sum(getattr(node, figure) or 0 for node in self.nodes)

    @property
    def function_id(self) -> int:
        return self.nodes[0].function_id

    @property
    def calls(self) -> int | None:
        return None if any(node.calls is None for node in self.nodes) else self.sum("calls")


def rows(profile: FrozenProfile, question: Question, depth: int | None = None) -> Sequence[TreeNode]:
    """Depth first, with each thread apart, as in the view."""
    top = _grow(profile, question, question.limit or 0, depth, merge=False)
    return [branch.nodes[0] for branch in _depth_first(top)]


def page(profile: FrozenProfile, question: Question, depth: int | None = None) -> Page:
    top = _grow(profile, question, _ROWS if question.limit is None else question.limit, depth, merge=True)
    branches = _depth_first(top)
    functions = {row.id: row for row in profile.functions(question.thread)}
    columns = _columns(profile, top, branches, functions)
    blocks: Page = [
        *caveats.status(profile),
        Table([*columns, Column("Function", partial(_label, _signatures(functions)), "name")], branches),
    ]
    notes = caveats.waiting(profile, question.thread)
    if question.target is not None:
        ids = find_functions(profile.database, question.target)
        notes += caveats.not_measured(profile, ids) + ([] if branches else caveats.not_selected(profile, ids))
    notes += inlined.doubts(functions.get(row.function_id) for row in branches if row.calls is not None)
    if top.hidden or any(branch.hidden for branch in branches):
        notes.append(note("Lighter branches are left out (+N); name a function, or use --limit 0."))
    if (threads := len({node.thread for node in top.nodes})) > 1:
        notes.append(note(f"{threads:,} threads are summed; --thread shows one."))
    return [*blocks, BLANK, *notes] if notes else blocks


def _columns(
    profile: FrozenProfile, top: _Branch, branches: Sequence[_Branch], functions: Mapping[int, Function]
) -> list[Column[_Branch]]:
    """Where threads have waited, the share is that of the CPU time."""
    precision, busy_ns = profile.precision, top.busy_ns
    has_waited = is_notable(top.sum("total_ns") - busy_ns, top.sum("total_ns"))

    def calls(row: _Branch) -> str:
        function = functions.get(row.function_id)
        return units.count(row.calls, function and function.inlined_calls_in_doubt)

    def error(row: _Branch, ns: int) -> float:
        return precision.of_total(functions.get(row.function_id), ns, row.calls)

    def total(row: _Branch) -> str:
        return units.duration(row.sum("total_ns"), error(row, row.sum("total_ns")))

    def own(row: _Branch) -> str:
        function, ns = functions.get(row.function_id), row.sum("self_ns")
        return units.duration(ns, precision.of_part(function, ns, row.calls))

    def share(row: _Branch) -> Share:
        ns, whole = (row.busy_ns, busy_ns) if has_waited else (row.sum("total_ns"), top.sum("total_ns"))
        return Share(units.share(ns, whole), error(row, ns) / max(whole, 1))

    def waiting(row: _Branch) -> str:
        return units.duration(ns := row.sum("total_ns") - row.busy_ns, precision.of_wait(ns))

    columns: list[Column[_Branch]] = [Column("Total", total), Column("", share, rank=2), Column("Self", own)]
    if has_waited:
        columns.insert(1, Column("CPU", lambda row: units.duration(row.busy_ns, error(row, row.busy_ns))))
        columns.insert(3, Column("Off CPU", waiting, rank=1))
    if any(node.calls is not None for branch in branches for node in branch.nodes):
        columns.append(Column("Calls", calls))
    return columns


def _require_stacks(profile: FrozenProfile) -> None:
    if not profile.recording.has_times:
        raise ProfileError(
            "--clock none records counts alone, without stacks or times; "
            f"record those with `{advice.recording_command(profile, '--clock', 'auto')}`"
        )


def _grow(
    profile: FrozenProfile, question: Question, limit: int, depth: int | None, *, merge: bool
) -> _Branch:
    """A branch above the roots, holding the `limit` rows of most CPU time."""
    _require_stacks(profile)
    nodes = profile.call_tree(question.thread)
    below = defaultdict(list)
    for node in nodes:
        below[node.parent_id].append(node)
    roots = below[None]
    if question.target is not None:
        roots = _outermost(nodes, find_functions(profile.database, question.target))
    busy_ns = Counter({node.id: (node.self_ns or 0) - (node.wait_ns or 0) for node in nodes})
    for node in reversed(nodes):  # children come after their parents
        busy_ns[node.parent_id or 0] += busy_ns[node.id]

    def branch_of(group: list[TreeNode], depth: int) -> _Branch:
        return _Branch(group, depth, sum(busy_ns[node.id] for node in group))

    top = branch_of(roots, -1)
    waiting: list[tuple[tuple[int, int], int, _Branch, _Branch]] = []
    order = count()

    def offer(parent: _Branch, children: Iterable[TreeNode]) -> None:
        groups = defaultdict(list)
        for child in children:
            groups[child.function_id if merge else child.id].append(child)
        parent.hidden = len(groups)
        if depth is None or parent.depth + 1 < depth:
            for group in groups.values():
                branch = branch_of(group, parent.depth + 1)
                heapq.heappush(
                    waiting, ((-branch.busy_ns, -branch.sum("total_ns")), next(order), branch, parent)
                )

    offer(top, roots)
    for _ in range(limit or len(nodes)):
        if not waiting:
            break
        *_, branch, parent = heapq.heappop(waiting)
        parent.children.append(branch)
        parent.hidden -= 1
        offer(branch, (child for node in branch.nodes for child in below[node.id]))
    return top


def _outermost(nodes: Iterable[TreeNode], function_ids: set[int]) -> list[TreeNode]:
    found = []
    covered: set[int | None] = set()
    for node in nodes:
        if node.parent_id in covered:
            covered.add(node.id)
        elif node.function_id in function_ids:
            covered.add(node.id)
            found.append(node)
    return found


def _depth_first(top: _Branch) -> list[_Branch]:
    branches = []
    stack = top.children[::-1]
    while stack:
        branches.append(stack.pop())
        stack += branches[-1].children[::-1]
    return branches


def _signatures(functions: Mapping[int, Function]) -> dict[int, str]:
    """Of those that share their name, as in `report`."""
    namesakes = Counter(row.name for row in functions.values())
    return {id: row.signature for id, row in functions.items() if namesakes[row.name] > 1}


def _label(signatures: Mapping[int, str], branch: _Branch) -> str:
    indent = "  " * min(branch.depth, _DEEPEST_INDENT)
    level = f"[{branch.depth}] " if branch.depth > _DEEPEST_INDENT else ""
    name = signatures.get(branch.function_id, branch.nodes[0].function)
    name = inlined.labelled(name, all(node.inlined for node in branch.nodes))
    return f"{indent}{level}{name}" + (f" (+{branch.hidden})" if branch.hidden else "")
