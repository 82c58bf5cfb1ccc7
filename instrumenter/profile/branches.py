"""The call tree as reports show it: with threads and paths merged, from the top down or from the bottom
up."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from instrumenter.profile.rows import TreeNode

# A node that a row stands for, and the node whose figures it brings. Top-down, the two are the same.
_Member = tuple[TreeNode, TreeNode]


@dataclass
class Branch:
    """From the bottom up, its figures are those of the function at the top, when called along this path."""

    nodes: list[TreeNode]
    depth: int
    counted_id: int  # the function whose figures these are
    calls: int | None
    self_ns: int
    self_cpu_ns: int
    total_ns: int
    total_cpu_ns: int
    children: list["Branch"] = field(default_factory=list)
    hidden: int = 0  # children that did not fit

    @property
    def function_id(self) -> int:
        return self.nodes[0].function_id


class Forest:
    """Each way of growing it gives the `limit` heaviest rows, depth first, and how many roots it left out."""

    def __init__(self, nodes: Sequence[TreeNode]) -> None:
        self._nodes = {node.id: node for node in nodes}
        self._below: dict[int | None, list[TreeNode]] = defaultdict(list)
        self._cpu_ns = Counter({node.id: _own_cpu_ns(node) for node in nodes})
        for node in nodes:
            self._below[node.parent_id].append(node)
        for node in reversed(nodes):  # children come after their parents
            self._cpu_ns[node.parent_id or 0] += self._cpu_ns[node.id]

    def top_down(
        self, function_ids: set[int] | None, limit: int, depth: int | None, *, merge: bool
    ) -> tuple[list[Branch], int]:
        """From the roots, or from the outermost calls of these functions."""
        roots = self._below[None] if function_ids is None else self._outermost(self._of(function_ids))

        def callees(members: Iterable[_Member]) -> Iterable[_Member]:
            return ((child, child) for node, _ in members for child in self._below[node.id])

        return self._grow(roots, callees, lambda row: (row.total_cpu_ns, row.total_ns), limit, depth, merge)

    def bottom_up(
        self, function_ids: set[int] | None, limit: int, depth: int | None, calls: Mapping[int, int | None]
    ) -> tuple[list[Branch], int]:
        """Functions rank by their own time. A function's callers rank by all the time that they had it
        take. `calls` are by function id, for a function some of whose paths lack a count."""

        def callers(members: Iterable[_Member]) -> Iterable[_Member]:
            return ((self._nodes[node.parent_id], counted) for node, counted in members if node.parent_id)

        def weight(row: Branch) -> tuple[int, int]:
            return (row.total_cpu_ns, row.total_ns) if row.depth else (row.self_cpu_ns, row.total_cpu_ns)

        nodes = [*self._nodes.values()] if function_ids is None else self._of(function_ids)
        branches, hidden = self._grow(nodes, callers, weight, limit, depth, True)
        for row in branches:
            if row.calls is None and not row.depth:
                row.calls = calls.get(row.function_id)
        return branches, hidden

    def _of(self, function_ids: set[int]) -> list[TreeNode]:
        return [node for node in self._nodes.values() if node.function_id in function_ids]

    def _outermost(self, nodes: Sequence[TreeNode]) -> list[TreeNode]:
        """A function can lie beneath itself, and then the outer node's total holds the inner one's."""
        is_covered: dict[int | None, bool] = {None: False, **{node.id: True for node in nodes}}

        def lies_within(id: int | None) -> bool:
            path = []
            while id is not None and id not in is_covered:
                path.append(id)
                id = self._nodes[id].parent_id
            is_covered.update(dict.fromkeys(path, is_covered[id]))
            return is_covered[id]

        return [node for node in nodes if not lies_within(node.parent_id)] if nodes[1:] else [*nodes]

    def _branch(self, members: Sequence[_Member], depth: int) -> Branch:
        counted = [node for _, node in members]
        outermost = self._outermost(counted)
        return Branch(
            [node for node, _ in members],
            depth,
            counted[0].function_id,
            None if any(node.calls is None for node in counted) else sum(node.calls or 0 for node in counted),
            sum(node.self_ns or 0 for node in counted),
            sum(map(_own_cpu_ns, counted)),
            sum(node.total_ns or 0 for node in outermost),
            sum(self._cpu_ns[node.id] for node in outermost),
        )

    def _grow(
        self,
        roots: Sequence[TreeNode],
        step: Callable[[Sequence[_Member]], Iterable[_Member]],
        weight: Callable[[Branch], tuple[int, int]],
        limit: int,
        depth: int | None,
        merge: bool,
    ) -> tuple[list[Branch], int]:
        top, order = Branch([], -1, 0, None, 0, 0, 0, 0), count()
        offered: list[tuple[int, int, int, Branch, Branch, list[_Member]]] = []

        def offer(parent: Branch, members: Iterable[_Member], most: int | None) -> None:
            groups = defaultdict(list)
            for member in members:
                groups[member[0].function_id if merge else member[0].id].append(member)
            parent.hidden = len(groups)
            for group in groups.values() if depth is None or parent.depth + 1 < depth else ():
                first, second = weight(branch := self._branch(group, parent.depth + 1))
                # A caller's claim to a row is its part of the claim of the row above.
                claim = first if most is None else most * first // max(1, parent.total_cpu_ns)
                heapq.heappush(offered, (-claim, -second, next(order), branch, parent, group))

        offer(top, ((node, node) for node in roots), None)
        for _ in range(limit) if limit else count():
            if not offered:
                break
            claim, _, _, branch, parent, members = heapq.heappop(offered)
            parent.children.append(branch)
            parent.hidden -= 1
            offer(branch, step(members), -claim)
        return _depth_first(top), top.hidden


def _own_cpu_ns(node: TreeNode) -> int:
    return max(0, (node.self_ns or 0) - (node.wait_ns or 0))


def _depth_first(top: Branch) -> list[Branch]:
    branches = []
    stack = top.children[::-1]
    while stack:
        branches.append(stack.pop())
        stack += branches[-1].children[::-1]
    return branches
